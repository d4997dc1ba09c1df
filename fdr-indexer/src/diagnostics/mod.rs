//! What every layer reports: errors, warnings and progress.

mod error;
mod input_error;
mod progress;
mod warning;
mod warning_set;

pub use error::{Error, MAX_DEPTH};
pub use input_error::InputError;
pub use progress::Progress;
pub use warning::{Warning, WarningKind};
pub(crate) use warning_set::WarningSet;
