//! The supervisor's threads, which in an embedded recorder run inside the program.

use std::ffi::CStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use fdr_ring::os;

static RUNNING: AtomicU64 = AtomicU64::new(0);

/// The process in which a supervisor runs.
#[derive(Clone, Copy)]
pub struct Host {
    /// Gives the user a warning.
    pub warn: fn(&str),
    /// Runs all of a thread's work. A program keeps that out of its recording.
    pub run: fn(&mut dyn FnMut()),
    /// Whether it is the recorded program.
    pub is_program: bool,
}

impl Host {
    /// The `fdr` command.
    pub fn command(warn: fn(&str)) -> Self {
        Self {
            warn,
            run: |work| work(),
            is_program: false,
        }
    }

    /// Starts a thread that takes no signal. It names itself, since the standard library would copy
    /// the name before [`Self::run`] begins.
    pub(crate) fn spawn<T: Default + Send + 'static>(
        self,
        name: &'static CStr,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        struct Counted;
        impl Drop for Counted {
            fn drop(&mut self) {
                RUNNING.fetch_sub(1, SeqCst);
            }
        }
        let body = move || {
            let (mut work, mut result) = (Some(work), T::default());
            (self.run)(&mut || {
                RUNNING.fetch_add(1, SeqCst);
                let _counted = Counted;
                let _ = rustix::thread::set_name(name);
                os::unblock_bus_errors();
                result = work.take().map(|work| work()).unwrap_or_default();
            });
            result
        };
        os::with_signals_blocked(|| thread::Builder::new().spawn(body))
    }

    /// A program whose main thread has called `pthread_exit` ends with its last thread, so ours must end then.
    /// This opens nothing, since the program may count on the numbers of its descriptors.
    pub(crate) fn has_only_our_threads(self) -> bool {
        let is_missing = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
        if !self.is_program || !std::fs::read_link("/proc/self/exe").is_err_and(is_missing) {
            return false;
        }
        match std::fs::metadata("/proc/self/task") {
            // Two links, and one for each thread. The ended main thread is still listed.
            Ok(tasks) => tasks.nlink() == 3 + RUNNING.load(SeqCst),
            Err(_) => has_main_thread_ended(),
        }
    }
}

/// glibc gives each thread a list of robust mutexes, which the kernel forgets at the thread's end.
fn has_main_thread_ended() -> bool {
    let (pid, mut list, mut size) = (std::process::id(), 0usize, 0usize);
    // SAFETY: the call writes only those two words.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, pid, &raw mut list, &raw mut size) };
    cfg!(target_env = "gnu") && result == 0 && list == 0
}
