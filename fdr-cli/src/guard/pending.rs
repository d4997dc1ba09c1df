//! The output that is under way, for a thread that has to end the process without unwinding.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub struct Pending(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// What to tell the user if the process ends now.
    pub outcome: Option<String>,
    /// What to remove if the process ends now.
    pub hidden_file: Option<PathBuf>,
    is_abandoned: bool,
}

impl Pending {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds off [`Self::abandon`], for a step that makes or names a file. Never returns once that has run.
    pub fn hold(&self) -> MutexGuard<'_, State> {
        let state = self.lock();
        if state.is_abandoned {
            drop(state);
            loop {
                std::thread::park();
            }
        }
        state
    }

    /// Sees to it that no file is left or appears later, and tells what has become of the output.
    pub(super) fn abandon(&self) -> Option<String> {
        let mut state = self.lock();
        state.is_abandoned = true;
        if let Some(path) = state.hidden_file.take() {
            let _ = std::fs::remove_file(path);
        }
        state.outcome.take()
    }
}
