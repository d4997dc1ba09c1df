//! The output that is under way, for a thread that has to end the process without unwinding.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) struct Pending {
    /// What to tell the user if the process ends now.
    pub fate: Option<String>,
    pub hidden_file: Option<PathBuf>,
    is_abandoned: bool,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending {
    fate: None,
    hidden_file: None,
    is_abandoned: false,
});

fn lock() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds off [`abandon`], for a step that makes or names a file. After that, it waits for the end of the process.
pub(super) fn hold() -> MutexGuard<'static, Pending> {
    let pending = lock();
    if pending.is_abandoned {
        drop(pending);
        loop {
            std::thread::park();
        }
    }
    pending
}

/// Sees to it that no file is left or appears later, and tells what has become of the output.
pub fn abandon() -> Option<String> {
    let mut pending = lock();
    pending.is_abandoned = true;
    if let Some(path) = pending.hidden_file.take() {
        let _ = std::fs::remove_file(path);
    }
    pending.fate.take()
}
