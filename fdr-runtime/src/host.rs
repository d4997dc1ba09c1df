//! Does the library's own work on a thread of the program, which must not notice.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use fdr_ring::os::{self, with_signals_blocked};
use fdr_writer::internal::hooks;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// Runs `work` with signals and cancellation blocked, and with no events from what it calls.
/// It leaves `errno` as it was. A panic ends here, and gives `None`.
pub fn transparently<T>(work: impl FnOnce() -> T) -> Option<T> {
    with_signals_blocked(|| {
        let mut before = 0;
        // SAFETY: the call writes only `before`.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
        let result = hooks::suspended(|| catch_unwind(AssertUnwindSafe(work)).ok());
        // SAFETY: the call writes only `before`.
        unsafe { pthread_setcancelstate(before, &mut before) };
        result
    })
}

/// How many threads are in [`without_forks`].
static WORKERS: AtomicUsize = AtomicUsize::new(0);
/// The thread that is forking, or 0.
static FORKER: AtomicUsize = AtomicUsize::new(0);

pub fn this_thread() -> usize {
    // SAFETY: pthread_self has no arguments and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// Gives up after a second or two, since the other side may be waiting for a lock that this thread holds.
pub fn wait_until(mut is_ready: impl FnMut() -> bool) -> bool {
    (0..10_000).any(|_| {
        is_ready() || {
            os::pause();
            false
        }
    })
}

/// Delays other threads' forks until `work` is done. A child would inherit its locks held, and its code half patched.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    struct Worker;
    impl Worker {
        fn new() -> Self {
            WORKERS.fetch_add(1, SeqCst);
            Self
        }
    }
    impl Drop for Worker {
        fn drop(&mut self) {
            WORKERS.fetch_sub(1, SeqCst);
        }
    }

    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, SeqCst) {
        // SAFETY: the handlers may run on any thread at any time.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    let mut worker = None;
    wait_until(|| {
        worker = Some(Worker::new()).filter(|_| [0, this_thread()].contains(&FORKER.load(SeqCst)));
        worker.is_some()
    });
    work()
}

extern "C" fn before_fork() {
    wait_until(|| {
        FORKER
            .compare_exchange(0, this_thread(), SeqCst, SeqCst)
            .is_ok()
    });
    wait_until(|| WORKERS.load(SeqCst) == 0);
}

extern "C" fn in_parent() {
    let _ = FORKER.compare_exchange(this_thread(), 0, SeqCst, SeqCst);
}

extern "C" fn in_child() {
    FORKER.store(0, SeqCst);
    WORKERS.store(0, SeqCst);
}
