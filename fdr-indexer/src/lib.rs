//! Opens XRay logs and reads their blocks, events and calls.

mod warning;

pub use warning::{Warning, WarningKind};
