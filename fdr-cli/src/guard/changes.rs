//! Keeps a log that changes under a command from giving a result, a crash or a misleading error.

use std::panic;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fdr_indexer::{Error, Log, Watch};

use super::pending::Pending;
use crate::diagnostics::say;

/// The logs that a command's result depends on.
#[derive(Clone, Default)]
pub struct Watches(Arc<Mutex<Vec<Watch>>>);

impl Watches {
    fn lock(&self) -> MutexGuard<'_, Vec<Watch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Includes `log` in every later [`Self::check`].
    pub(super) fn add(&self, log: &Log) {
        self.lock().push(log.watch());
    }

    /// Fails if a log was cut short or written over since it was opened.
    pub fn check(&self) -> Result<(), Error> {
        self.lock().iter().try_for_each(Watch::check)
    }

    /// Two readings of the same bytes may differ after a change, and a reader may panic at that.
    pub(super) fn catch_panics(&self, output: Pending) {
        fdr_indexer::catch_bus_errors();
        let (logs, report, reporting) = (self.clone(), panic::take_hook(), Mutex::new(()));
        panic::set_hook(Box::new(move |panic| {
            // Held until the process ends, so that only one thread reports the change.
            let _only_thread = reporting.lock();
            let Err(error) = logs.check() else {
                return report(panic);
            };
            say("error", error);
            output.abandon();
            std::process::exit(1)
        }));
    }
}
