//! Why a ring could not be made.

use std::io;
use std::path::PathBuf;

/// `fdr_writer::Error` documents the variants.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting is outside its range.
    #[error("{setting} is {value}, but must be from {min} to {max}")]
    OutOfRange {
        /// Its name, in words.
        setting: &'static str,
        /// What was given.
        value: u64,
        /// The least that is allowed.
        min: u64,
        /// The most that is allowed.
        max: u64,
    },
    /// A pattern is empty, too long, or has a control character.
    #[error("the pattern {pattern:?} cannot match a function's name")]
    Pattern {
        /// Its text.
        pattern: String,
    },
    /// Something failed on a file that the user named.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// What was tried, as in "create the ring".
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// Something else failed.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried, as in "create the ring".
        action: &'static str,
        /// The system's error.
        cause: io::Error,
    },
}

impl Error {
    /// Gives `value` back if it is from `min` to `max`.
    pub(crate) fn check_range(
        setting: &'static str,
        value: u64,
        min: u64,
        max: u64,
    ) -> Result<u64, Self> {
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
