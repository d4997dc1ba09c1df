//! The supervisor's threads, which in an embedded recorder run inside the program.

use std::ffi::CStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fdr_ring::os;

const BEGIN_TIMEOUT: Duration = Duration::from_millis(50);
const OPEN_TIMEOUT: Duration = Duration::from_secs(1);

static RUNNING: AtomicU64 = AtomicU64::new(0);
/// Their tids, and zeros.
static TIDS: [AtomicU32; 16] = [const { AtomicU32::new(0) }; _];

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
        struct Counted(Option<&'static AtomicU32>);
        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.inspect(|place| place.store(0, SeqCst));
                RUNNING.fetch_sub(1, SeqCst);
            }
        }
        let (begins, has_begun) = mpsc::channel::<()>();
        let body = move || {
            let (mut work, mut begins, mut result) = (Some(work), Some(begins), T::default());
            (self.run)(&mut || {
                RUNNING.fetch_add(1, SeqCst);
                let tid = os::tid() as u32;
                let claim =
                    |place: &&AtomicU32| place.compare_exchange(0, tid, SeqCst, SeqCst).is_ok();
                let _counted = Counted(TIDS.iter().find(claim));
                begins = None;
                let _ = rustix::thread::set_name(name);
                os::unblock_bus_errors();
                result = work.take().map(|work| work()).unwrap_or_default();
            });
            result
        };
        let thread = os::with_signals_blocked(|| thread::Builder::new().spawn(body))?;
        if self.is_program {
            // The thread may need the loader's lock, which our caller may hold.
            let _ = has_begun.recv_timeout(BEGIN_TIMEOUT);
        }
        Ok(thread)
    }

    /// Starts a thread that runs `open` and then `work`. Returns how the former went. A thread that has not begun by
    /// the timeout is left to it: it may need the loader's lock, which our caller may hold.
    pub(crate) fn spawn_opened<O, T: Default + Send + 'static>(
        self,
        name: &'static CStr,
        open: impl FnOnce() -> io::Result<O> + Send + 'static,
        work: impl FnOnce(O) -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (report, reported) = mpsc::channel();
        let thread = self.spawn(name, move || match open() {
            Ok(opened) => {
                drop(report);
                work(opened)
            }
            Err(cause) => {
                let _ = report.send(cause);
                T::default()
            }
        })?;
        let timeout = if self.is_program {
            OPEN_TIMEOUT
        } else {
            Duration::MAX
        };
        let Ok(cause) = reported.recv_timeout(timeout) else {
            return Ok(thread);
        };
        let _ = thread.join();
        Err(cause)
    }

    /// The program may count on the numbers of its descriptors. So a thread of ours that opens files all the time gets
    /// an empty table of its own, and must then share no file with another thread, and give no warning. The
    /// supervisor's main thread outlasts it, since the last one flushes the program's streams.
    pub(crate) fn unshare_descriptors(self) -> io::Result<()> {
        // SAFETY: the thread gets its own table first, so no other thread's descriptor is closed.
        unsafe {
            let flags = libc::CLOSE_RANGE_UNSHARE;
            if !self.is_program || libc::syscall(libc::SYS_close_range, 0, u32::MAX, flags) == 0 {
                return Ok(());
            }
            // Before Linux 5.9. A filter may kill for `unshare`.
            if crate::perf::has_seccomp_filter() {
                return Err(io::Error::last_os_error());
            }
            crate::perf::checked(libc::unshare(libc::CLONE_FILES))?;
            let copies: Vec<i32> = crate::procfs::numbered("/proc/thread-self/fd").collect();
            copies
                .into_iter()
                .for_each(|copy| _ = libc::syscall(libc::SYS_close, copy));
        }
        Ok(())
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

/// Whether this thread of this process is a supervisor's.
pub(crate) fn is_ours(tid: u32) -> bool {
    TIDS.iter().any(|place| place.load(SeqCst) == tid)
}

/// glibc gives each thread a list of robust mutexes, which the kernel forgets at the thread's end.
fn has_main_thread_ended() -> bool {
    let (pid, mut list, mut size) = (std::process::id(), 0usize, 0usize);
    // SAFETY: the call writes only those two words.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, pid, &raw mut list, &raw mut size) };
    cfg!(target_env = "gnu") && result == 0 && list == 0
}
