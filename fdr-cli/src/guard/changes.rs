//! Keeps a log that changes under a command from giving a result, a crash or a misleading error.

use std::panic;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fdr_indexer::{Error, Log, Watch};

use crate::diagnostics::say;

static WATCHED: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

fn watched() -> MutexGuard<'static, Vec<Watch>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Begins to watch. Two readings of the same bytes may differ after a change, and a reader may panic at that.
pub fn begin() {
    fdr_indexer::catch_bus_errors();
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // Held to the end, so that one thread speaks.
        static SPEAKING: Mutex<()> = Mutex::new(());
        let _turn = SPEAKING.lock();
        let Err(error) = check() else {
            return report(panic);
        };
        say("error", error);
        crate::output::abandon();
        std::process::exit(1)
    }));
}

/// Includes `log` in every later [`check`].
pub fn watch(log: &Log) {
    watched().push(log.watch());
}

/// Fails if a log was cut short or written over since it was opened.
pub fn check() -> Result<(), Error> {
    watched().iter().try_for_each(Watch::check)
}
