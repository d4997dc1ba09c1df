//! Why an analysis gives no result.

/// A log that cannot be analysed within the limits.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be read.
    #[error(transparent)]
    Read(#[from] fdr_indexer::Error),
    /// The log has more of something than fits the analysis's memory.
    #[error(
        "there are more than {limit} {what}, which is the limit; narrow the log by thread, time or function"
    )]
    TooMany {
        /// What there is too much of.
        what: &'static str,
        /// How many there may be.
        limit: usize,
    },
}
