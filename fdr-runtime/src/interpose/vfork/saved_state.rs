//! Records what the child of a `vfork` does before its `exec` under the child's own pid.

use std::ptr;

use fdr_ring::os::{block_signals, change_signal_mask};
use fdr_writer::internal::{SavedThread, active_recorder};

/// What the parent needs back. It is on the heap, because the child writes over the stack.
pub struct SavedState {
    thread: SavedThread,
    signals: libc::sigset_t,
}

/// Gives null if nothing is being recorded.
pub extern "C" fn before() -> *mut SavedState {
    if active_recorder().is_none() {
        return ptr::null_mut();
    }
    let signals = block_signals();
    Box::into_raw(Box::new(SavedState {
        thread: SavedThread::before_vfork(),
        signals,
    }))
}

/// Runs in the child and then in the parent, with the system call's result.
///
/// # Safety
/// `saved` must be what [`before`] gave just before the system call.
pub unsafe extern "C" fn after(result: isize, saved: *mut SavedState) -> libc::pid_t {
    // SAFETY: only the parent frees the state, and it runs last. errno's location is valid on this thread.
    unsafe {
        if let Some(signals) = saved.as_ref().map(|saved| saved.signals) {
            if result != 0 {
                Box::from_raw(saved).thread.restore();
            }
            change_signal_mask(libc::SIG_SETMASK, Some(&signals));
        }
        if result < 0 {
            *libc::__errno_location() = -result as i32;
        }
    }
    result.max(-1) as libc::pid_t
}
