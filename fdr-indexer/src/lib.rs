//! Opens XRay logs and reads their blocks, events and calls.

#[allow(dead_code, unused_imports)]
mod input;
mod warning;

pub use input::{InputError, SourceFormat};
pub use warning::{Warning, WarningKind};
