//! Internal: reads build ids, symbols and sleds from ELF files, for the recorder and the readers alike.
//!
//! [`Elf`] is a parsed file. It gives a [`SymbolTable`], the [`Sled`]s, and the [`HookedFunctions`]. The recorded
//! program and the supervisor both list a module's functions with this code, so they agree on ids without exchanging
//! names. [`DebugFiles`] finds the symbols of a stripped file, and a [`Stamp`] identifies a file without a build id.
//!
//! Addresses are those in the file, unless a function says otherwise. The preloaded library links this crate, so its
//! dependencies stay small.

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod build_id;
mod debug_file;
mod file;
mod hooks;
mod sleds;
mod stamp;
mod symbols;

pub use build_id::{build_id, hex};
pub use debug_file::DebugFiles;
pub use file::{Elf, FileHeader, Segment};
pub use hooks::HookedFunctions;
pub use sleds::{Kind, MAP_SECTION, MapEntry, Sled};
pub use stamp::Stamp;
pub use symbols::{Function, SymbolTable};

/// The section that marks a module which embeds `fdr-writer`.
pub const WRITER_SECTION: &str = "fdr_writer";
