//! Why a ring could not be made.

use std::io;
use std::path::PathBuf;

/// `fdr_writer::Error` documents the variants.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{setting} is {value}, but must be from {min} to {max}")]
    OutOfRange {
        setting: &'static str,
        value: u64,
        min: u64,
        max: u64,
    },
    #[error("the pattern {pattern:?} cannot match a function's name")]
    Pattern { pattern: String },
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("cannot {action}: {cause}")]
    Io {
        action: &'static str,
        cause: io::Error,
    },
}

impl Error {
    /// Gives `value` back if it is from `min` to `max`.
    pub fn check_range(setting: &'static str, value: u64, min: u64, max: u64) -> Result<u64, Self> {
        if (min..=max).contains(&value) {
            return Ok(value);
        }
        Err(Self::OutOfRange {
            setting,
            value,
            min,
            max,
        })
    }
}
