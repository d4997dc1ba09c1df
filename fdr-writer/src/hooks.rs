//! Snapshots at the process's exit and at a panic.

use std::path::Path;
use std::sync::Once;

use crate::error::warn;
use crate::recorder::{self, Recorder};

/// Installs the hooks that `recorder` needs. They stay, and serve whichever recorder is the latest.
pub fn install(recorder: &Recorder) {
    static AT_EXIT: Once = Once::new();
    static ON_PANIC: Once = Once::new();
    if recorder.at_exit.is_some() {
        AT_EXIT.call_once(|| {
            // SAFETY: the handler may run on any thread at any time.
            if unsafe { libc::atexit(at_exit) } != 0 {
                warn(format_args!(
                    "there will be no snapshot at exit: atexit failed"
                ));
            }
        });
    }
    // Changing the hook during a panic would abort.
    if recorder.on_panic.is_some() && !std::thread::panicking() {
        ON_PANIC.call_once(|| {
            let previous = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                // First, because the other hook may be slow, or may end the process.
                if let Some(path) = recorder::latest().and_then(|latest| latest.on_panic.as_ref()) {
                    save(path, &panic.to_string().replace('\n', " "));
                }
                previous(panic);
            }));
        });
    }
}

extern "C" fn at_exit() {
    // A forked child inherits the handler, but must not replace its parent's log.
    if let Some(Recorder {
        at_exit: Some(path),
        pid,
        ..
    }) = recorder::latest()
        && *pid == std::process::id()
    {
        save(path, "exit");
    }
}

fn save(path: &Path, reason: &str) {
    if let Err(error) = recorder::snapshot(path, reason) {
        warn(format_args!("{error}"));
    }
}
