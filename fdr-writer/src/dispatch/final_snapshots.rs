//! Snapshots at the process's exit and at a panic.

use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::snapshot::snapshot;
use crate::Error;
use crate::allocation_sampler::unsampled;
use crate::warning::warn;

/// What the latest start has asked for. It is never freed: a hook may be using it.
static LATEST: AtomicPtr<FinalSnapshots> = AtomicPtr::new(ptr::null_mut());

/// Where the snapshots at exit and at a panic go.
pub struct FinalSnapshots {
    pid: u32,
    at_exit: Option<PathBuf>,
    on_panic: Option<PathBuf>,
}

impl FinalSnapshots {
    pub fn new(at_exit: Option<&Path>, on_panic: Option<&Path>) -> Result<Self, Error> {
        // The program may change its directory later.
        let anchor = |path: &Path| {
            path::absolute(path).map_err(|cause| Error::File {
                action: "find",
                path: path.into(),
                cause,
            })
        };
        Ok(Self {
            pid: std::process::id(),
            at_exit: at_exit.map(anchor).transpose()?,
            on_panic: on_panic.map(anchor).transpose()?,
        })
    }

    /// Installs the hooks that these need. They stay, and serve whichever start is the latest.
    pub fn install(self) {
        static AT_EXIT: Once = Once::new();
        static ON_PANIC: Once = Once::new();
        if self.at_exit.is_some() {
            AT_EXIT.call_once(|| {
                // SAFETY: the handler may run on any thread at any time.
                if unsafe { libc::atexit(at_exit) } != 0 {
                    warn(format_args!(
                        "there will be no snapshot at exit: atexit failed"
                    ));
                }
            });
        }
        if let Some(path) = &self.on_panic {
            let max_bytes = fdr_ring::Settings::default().snapshots.bytes_limit();
            unsampled(|| fdr_supervisor::previous_runs::set_aside_crash_log(path, max_bytes));
        }
        // Changing the hook during a panic would abort.
        if self.on_panic.is_some() && !std::thread::panicking() {
            ON_PANIC.call_once(|| {
                let previous = std::panic::take_hook();
                std::panic::set_hook(Box::new(move |panic| {
                    // First, because the other hook may be slow, or may end the process.
                    if let Some(path) = latest().and_then(|latest| latest.on_panic.as_ref()) {
                        unsampled(|| save(path, &panic.to_string().replace('\n', " ")));
                    }
                    previous(panic);
                }));
            });
        }
        LATEST.store(Box::into_raw(Box::new(self)), Release);
    }
}

fn latest() -> Option<&'static FinalSnapshots> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { LATEST.load(Acquire).as_ref() }
}

extern "C" fn at_exit() {
    // A forked child inherits the handler, but must not replace its parent's log.
    if let Some(FinalSnapshots {
        at_exit: Some(path),
        pid,
        ..
    }) = latest()
        && *pid == std::process::id()
    {
        save(path, "exit");
    }
}

fn save(path: &Path, reason: &str) {
    if let Err(error) = snapshot(path, reason) {
        warn(format_args!("{error}"));
    }
}
