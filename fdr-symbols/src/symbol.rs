//! One function's name and place in the source.

use std::fmt;
use std::sync::OnceLock;

use fdr_demangle::demangle;

/// A function's name and, where known, its place in the source.
#[derive(Clone, Debug)]
pub struct Symbol {
    raw_name: Box<str>,
    /// Holds `None` once the name has turned out not to be mangled.
    demangled: OnceLock<Option<Box<str>>>,
    location: Option<Box<Location>>,
    build_id: Box<[u8]>,
}

impl Symbol {
    /// A symbol with this name, which may be mangled.
    pub fn new(raw_name: impl Into<String>) -> Self {
        Self {
            raw_name: raw_name.into().into_boxed_str(),
            demangled: OnceLock::new(),
            location: None,
            build_id: Box::default(),
        }
    }

    /// What stands for a function of which only the address is known, as in `llvm-xray`.
    pub(crate) fn unnamed(address: u64) -> Self {
        Self::new(format!("@({address:x})"))
    }

    /// Adds the place where the function starts. An unknown line or column is 0.
    #[must_use]
    pub fn with_location(mut self, file: impl Into<String>, line: u32, column: u32) -> Self {
        let file = file.into();
        self.location = Some(Box::new(Location { file, line, column }));
        self
    }

    /// Adds the build id of the module of a function that is known only as `app+0x11d0`.
    #[must_use]
    pub fn with_build_id(mut self, build_id: &[u8]) -> Self {
        self.build_id = build_id.into();
        self
    }

    /// The build id of its module, if it was stripped and has no name yet. Otherwise empty.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    /// The name as it was given.
    pub fn raw_name(&self) -> &str {
        &self.raw_name
    }

    /// The name, demangled if it is a C++ or Rust symbol. Rust's hashes are left out.
    pub fn name(&self) -> &str {
        self.demangled
            .get_or_init(|| demangle(&self.raw_name).map(String::into_boxed_str))
            .as_deref()
            .unwrap_or(&self.raw_name)
    }

    /// Where the function starts in the source.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_deref()
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Self) -> bool {
        self.raw_name == other.raw_name
            && self.location == other.location
            && self.build_id == other.build_id
    }
}

impl Eq for Symbol {}

/// A place in a source file. It displays as in `llvm-xray account`: `main.c:12:0`, without the folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file's path.
    pub file: String,
    /// The line, counted from 1, or 0 if unknown.
    pub line: u32,
    /// The column, counted from 1, or 0 if unknown.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        write!(f, "{name}:{}:{}", self.line, self.column)
    }
}
