//! Why recording could not start, or a snapshot could not be taken.

use std::io;
use std::path::PathBuf;

/// Why recording could not start, or a snapshot could not be taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The `record` feature is off, or the system is not Linux.
    #[error("the recorder is compiled out: it needs Linux and fdr-writer's `record` feature")]
    CompiledOut,
    /// Recording has started before, and has not stopped.
    #[error("recording has already started")]
    AlreadyStarted,
    /// There is no ring to take a snapshot of.
    #[error("recording has not started")]
    NotStarted,
    /// A setting is out of range.
    #[error("{setting} is {value}, but must be from {min} to {max}")]
    #[non_exhaustive]
    OutOfRange {
        /// Which setting.
        setting: &'static str,
        /// What it was set to.
        value: u64,
        /// The least it may be.
        min: u64,
        /// The most it may be.
        max: u64,
    },
    /// A pattern is empty, or holds a control character.
    #[error("the pattern {pattern:?} cannot match a function's name")]
    #[non_exhaustive]
    Pattern {
        /// The pattern.
        pattern: String,
    },
    /// A file could not be created, read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// What was tried.
        action: &'static str,
        /// Which file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The system refused something else, or the log's destination did.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

impl From<fdr_ring::Error> for Error {
    fn from(error: fdr_ring::Error) -> Self {
        use fdr_ring::Error::{File, Io, OutOfRange, Pattern};
        match error {
            OutOfRange {
                setting,
                value,
                min,
                max,
            } => Self::OutOfRange {
                setting,
                value,
                min,
                max,
            },
            Pattern { pattern } => Self::Pattern { pattern },
            File {
                action,
                path,
                cause,
            } => Self::File {
                action,
                path,
                cause,
            },
            Io { action, cause } => Self::Io { action, cause },
        }
    }
}
