//! Joins the ring of `fdr record`.

use fdr_writer::internal::connection;

/// Starts recording into that ring, unless the process has tried before.
pub fn join() {
    // The program's calls reach our interposers if there is a definition behind them.
    #[cfg(not(fdr_archive))]
    if crate::loader::link_map::find_next(c"sigaltstack").is_some() {
        fdr_writer::internal::process::rely_on_interposers();
    }
    connection::join();
}
