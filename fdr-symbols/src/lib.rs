//! Names for the function ids in XRay logs.
//!
//! A log identifies functions by number. [`Symbols`] gives each number a [`Symbol`]: a name, demangled when
//! first asked for, and perhaps a [`Location`]. The names come from the log itself or from an
//! [`InstrumentationMap`], which lists the [`Sled`]s of an instrumented binary. For the addresses in
//! a stack, a [`CodeFile`] gives functions, lines and inlined frames. [`StrippedNames`] names the functions of a
//! program that was stripped when it was recorded.
//!
//! ```
//! use fdr_symbols::{Symbol, Symbols};
//!
//! let mut symbols = Symbols::default();
//! symbols.insert(7, Symbol::new("_ZN3app5parseEi"));
//! assert_eq!(symbols.name(7), "app::parse(int)");
//! assert_eq!(symbols.name(8), "#8");
//! assert_eq!(symbols.find("parse"), Ok(7));
//! ```

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod code;
mod code_file;
mod elf;
mod error;
mod lookup;
mod map;
mod sled;
mod stamped_file;
mod stripped;
mod symbol;
mod symbols;
mod yaml_map;

pub use code::{Code, Line, Scope};
pub use code_file::CodeFile;
pub use error::Error;
pub use lookup::LookupError;
pub use map::InstrumentationMap;
pub use sled::{Sled, SledKind};
pub use stripped::StrippedNames;
pub use symbol::{Location, Symbol};
pub use symbols::Symbols;
