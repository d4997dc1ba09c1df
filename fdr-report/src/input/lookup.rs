//! Finds the function that a user means.

use fdr_indexer::LogSet;
use fdr_symbols::Symbols;

use super::contents::has_only_side_records;
use crate::{Error, Result};

/// The id of the function that `query`, a name or an id, stands for in the log named `log`.
pub fn find_function(symbols: &Symbols, log: &str, query: &str) -> Result<u32> {
    symbols.find(query).map_err(|cause| Error::Function {
        log: log.into(),
        cause,
    })
}

/// [`find_function`] for the function that a query is about.
pub fn find_target(logs: &LogSet, query: &str) -> Result<u32> {
    let log = logs.logs()[0].name();
    match find_function(logs.symbols(), log, query) {
        Err(_) if has_only_side_records(logs) => Err(Error::NotTraced {
            log: log.into(),
            function: query.into(),
        }),
        found => found,
    }
}
