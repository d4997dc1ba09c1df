//! Internal: the names that a C++ or Rust symbol goes by.
//!
//! [`demangle`] gives a symbol's full name, in LLVM's spelling, and [`shorten`] its shorter forms. The recorder matches
//! patterns against a symbol's [`Spellings`], and readers rank a function's [`Fit`] to a query by the same forms. This
//! is a crate of its own because the recorder cannot carry the dependencies of `fdr-symbols`.

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod abridge;
mod brackets;
mod concepts;
mod declarations;
mod demangle;
mod llvm_spelling;
mod prefilter;
mod requires;
mod short;
mod spellings;
mod suffixes;

pub use abridge::abridge;
pub use demangle::{demangle, is_mangled, is_rust_symbol};
pub use prefilter::required_words;
pub use short::{short_forms, shorten};
pub use spellings::{Fit, Spellings};
pub use suffixes::original_of_clone;
