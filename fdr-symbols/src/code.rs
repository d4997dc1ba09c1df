//! What a binary says about an address.

use std::sync::Arc;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Line {
    /// The file's path.
    pub file: Arc<str>,
    /// Counted from 1, or 0 if unknown.
    pub number: u32,
}

/// One of the functions that an address lies in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// Perhaps mangled.
    pub name: Option<String>,
    /// The line of the address or, in an outer function, of the inlined call.
    pub line: Option<Line>,
    /// Where the function is defined, which tells it from others of its name.
    pub definition: Option<Line>,
}

/// What a binary says about an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Code {
    /// The ELF symbol that covers it.
    pub symbol: Option<String>,
    /// From DWARF, innermost first: each was inlined into the next.
    pub scopes: Vec<Scope>,
}
