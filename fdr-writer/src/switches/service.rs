//! The switchboard's threads inside a program, and how they sleep.

use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, ptr};

use crate::allocations::unobserved;
use crate::os;
use crate::ring::Word;
use crate::thread::hooks;

/// What a new thread runs.
pub type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
/// Starts a thread with a routine and its argument, and returns 0 or an error number.
pub type Spawn = unsafe fn(&mut libc::pthread_t, Routine, *mut c_void) -> c_int;

/// The pid in the high half, and in the low how many of these threads that process has.
static RUNNING: AtomicU64 = AtomicU64::new(0);

struct Launch {
    name: &'static CStr,
    round: Box<dyn FnMut() -> bool + Send>,
}

/// `pthread_create` with the default attributes.
///
/// # Safety
/// `routine` must accept `argument`.
pub unsafe fn spawn_plainly(
    thread: &mut libc::pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_create(thread, ptr::null(), routine, argument) }
}

/// Runs `round` on a new thread for as long as it returns true, and the program has a thread of its own.
///
/// Unlike the standard library's, this takes no lock that a forked child could find held.
pub fn start(
    name: &'static CStr,
    spawn: Spawn,
    round: impl FnMut() -> bool + Send + 'static,
) -> io::Result<()> {
    let (round, mut thread) = (Box::new(round), 0);
    let launch = Box::into_raw(Box::new(Launch { name, round }));
    // SAFETY: the thread takes over the box. It inherits the blocked signals.
    unsafe {
        match os::undisturbed(|| spawn(&mut thread, run, launch.cast())) {
            0 => _ = libc::pthread_detach(thread),
            code => {
                drop(Box::from_raw(launch));
                return Err(io::Error::from_raw_os_error(code));
            }
        }
    }
    Ok(())
}

extern "C" fn run(launch: *mut c_void) -> *mut c_void {
    let serve = || {
        // SAFETY: the box is this thread's.
        let Launch { name, mut round } = *unsafe { Box::from_raw(launch.cast()) };
        os::set_thread_name(name);
        let pid = u64::from(std::process::id()) << 32;
        let count = |before: u64| {
            Some(if before >> 32 == pid >> 32 {
                before + 1
            } else {
                pid + 1
            })
        };
        let _ = RUNNING.fetch_update(Relaxed, Relaxed, count);
        let _ = catch_unwind(AssertUnwindSafe(|| while round() && !is_left_alone() {}));
        RUNNING.fetch_sub(1, Relaxed);
    };
    hooks::suspended(|| unobserved(serve));
    ptr::null_mut()
}

/// A program whose main thread has called `pthread_exit` ends with its last thread, which must not be ours.
/// This opens nothing, since the program may count on the numbers of its descriptors.
fn is_left_alone() -> bool {
    use std::os::unix::fs::MetadataExt;
    // Two links, the ended main thread, and ours.
    let alone = 3 + (RUNNING.load(Relaxed) & u64::from(u32::MAX));
    std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == alone)
        && std::fs::read_link("/proc/self/exe")
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Sleeps while the low half of a shared word is that of `value`, but no longer than `limit`.
pub fn wait(word: &Word, value: u64, limit: Duration) {
    // SAFETY: zeros are a valid timespec. The call only reads that and the word.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (time.tv_sec, time.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
        let result = libc::syscall(
            libc::SYS_futex,
            ptr::from_ref(word),
            libc::FUTEX_WAIT,
            value as u32,
            &time,
        );
        // A sandbox that refuses the call must not make the caller spin.
        if result != 0 && !matches!(*libc::__errno_location(), libc::EAGAIN | libc::ETIMEDOUT) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Wakes all who [`wait`] on the word, in any process.
pub fn wake(word: &Word) {
    // SAFETY: the call touches no memory.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            ptr::from_ref(word),
            libc::FUTEX_WAKE,
            c_int::MAX,
        )
    };
}
