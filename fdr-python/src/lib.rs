//! Internal: `fdr_trace._native`, on which the package in `python/` builds its interface.
//!
//! A [`log::Log`] answers `fdr-report`'s queries with their JSON, and gives [`stream::Table`]s, which export
//! Arrow streams. Whatever reads a log does so without the GIL.

#![forbid(unsafe_code)]

mod arguments;
mod errors;
mod log;
mod pool;
mod stream;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::arguments::{Cut, parse_time};
    #[pymodule_export]
    use crate::log::{Log, shares};
    #[pymodule_export]
    use crate::stream::{Table, schema};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The `fdr` command, for a process that does nothing else.
    #[pyo3::pyfunction]
    fn main(words: Vec<std::ffi::OsString>) -> u8 {
        fdr_cli::run(words)
    }
}
