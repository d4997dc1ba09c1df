//! Keeps a command that is interrupted, or whose log changes, from leaving a result.
//!
//! The input tells the [`Guard`] of each log, and the output of each file that is under way. A signal or a
//! panic can then end the process from any thread, and say what became of the output.

mod changes;
#[cfg(target_os = "linux")]
mod interrupt;
mod pending;

use std::io::{self, IsTerminal};

use fdr_indexer::Log;
use fdr_report::input::Observer;

use crate::progress;

/// What one command has open. Its clones share that state.
#[derive(Clone, Default)]
pub struct Guard {
    pub logs: changes::Watches,
    pub output: pending::Pending,
    #[cfg(target_os = "linux")]
    signal: interrupt::Received,
}

impl Guard {
    /// From now on, a panic after a change to a log is reported as that change.
    pub fn catch_changes(&self) {
        self.logs.catch_panics(self.output.clone());
    }

    /// From now on, `SIGINT`, `SIGTERM` and `SIGHUP` end the command. If that fails, they keep their usual effect.
    #[cfg(target_os = "linux")]
    pub fn catch_signals(&self) {
        let _ = self.signal.listen(self.output.clone());
    }

    /// Does not return if a signal has come.
    pub fn exit_if_interrupted(&self) {
        #[cfg(target_os = "linux")]
        self.signal.exit_if_set(&self.output);
    }
}

impl Observer for Guard {
    fn check_stdin(&self) -> io::Result<()> {
        if io::stdin().is_terminal() {
            let message = "standard input is a terminal; pipe a log into it, or name a file";
            return Err(io::Error::other(message));
        }
        Ok(())
    }

    fn opened(&self, log: &Log) {
        progress::watch(log.progress());
    }

    fn kept(&self, log: &Log) {
        self.logs.add(log);
    }
}
