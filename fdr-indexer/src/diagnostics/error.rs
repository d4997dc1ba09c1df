//! Why a log gives no result.

use std::io;

use super::input_error::InputError;

/// How many calls a thread may have open at once. It bounds the readers' memory.
pub const MAX_DEPTH: usize = 1 << 21;

/// A log that cannot be read at all, or not within the limits.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "the messages describe the variants and their fields"
)]
pub enum Error {
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    Input { name: String, cause: InputError },
    #[error(
        "{name}: at byte {offset}, thread {tid} has more than {MAX_DEPTH} open calls, which is the limit; \
         leave out that thread, or read a shorter time"
    )]
    #[non_exhaustive]
    TooDeep { name: String, offset: u64, tid: u32 },
    #[error(
        "{name}: cannot hold the selected part in a temporary file: {cause}; make room, or set TMPDIR"
    )]
    #[non_exhaustive]
    Spool { name: String, cause: io::Error },
    #[error("{name}: it changed while it was being read ({cause}); try again, or read a copy")]
    #[non_exhaustive]
    Changed { name: String, cause: String },
    #[error("a log of the archive was left out, so the analysis has to start again")]
    LeftOut,
}
