//! Why a query has no answer.

#![allow(
    missing_docs,
    reason = "the messages describe the variants and their fields"
)]

use std::io;
use std::path::PathBuf;

use fdr_analysis::diff::MIN_CALLS;
use fdr_symbols::LookupError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query has no answer. A field `log` is the log's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Usage(#[from] Usage),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Read(#[from] fdr_indexer::Error),
    #[error(transparent)]
    Analysis(#[from] fdr_analysis::Error),
    #[error("{log}: {cause}")]
    AnalysisOf {
        log: String,
        cause: fdr_analysis::Error,
    },
    #[error("{}: {cause}", path.display())]
    Path { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Map {
        path: PathBuf,
        cause: fdr_symbols::Error,
    },
    #[error("{paths}: there is no log that can be read")]
    NoReadableLog { paths: String },
    #[error("{log}: {cause}")]
    Function { log: String, cause: LookupError },
    #[error("{log}: {cause}; --function takes a traced function, and --root any in the stacks")]
    FunctionOfStacks { log: String, cause: LookupError },
    #[error("{log}: no call of `{function}` was traced")]
    NotTraced { log: String, function: String },
    #[error("{log}: there is no thread {tid}; the log has {known}")]
    NoThread {
        log: String,
        tid: u32,
        known: String,
    },
    #[error("there is no thread {tid}; the logs have {known}")]
    NoThreadInAny { tid: u32, known: String },
    #[error("{log}: there is no call to explain")]
    NoCalls { log: String },
    #[error(
        "{log}: no complete call of {function}{within} is the chosen one; `fdr slowest` lists them"
    )]
    NoSuchCall {
        log: String,
        function: String,
        within: String,
    },
    #[error("{log}: no span of {function} is the chosen one; `fdr slowest` lists them")]
    NoSuchSpan { log: String, function: String },
    #[error(
        "--fail-above has nothing to judge: no function has {MIN_CALLS} complete calls in both runs"
    )]
    NothingCompared,
    #[error("calls take more than {percent}% longer: {}", worst.join(", "))]
    Regressions { percent: f64, worst: Vec<String> },
}

/// A query that is wrong or incomplete. The messages name the command's flags.
#[derive(Debug, thiserror::Error)]
pub enum Usage {
    #[error("name a log")]
    NoLog,
    #[error("--from is later than --to; both count from the log's start")]
    FromAfterTo,
    #[error(
        "name the function to explain after the log ({why}); `fdr slowest LOG` shows the slow ones"
    )]
    NoFunction { why: String },
    #[error(
        "--class, --root, --lines and --keep-allocator are for samples and allocs; \
         --function narrows a tree of calls"
    )]
    StackOptionsForCalls,
}
