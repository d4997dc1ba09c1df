//! Whether a wrapper may make a system call of its own. A seccomp filter may answer one by killing the program.
//!
//! A filter that the recording began under, such as Docker's or systemd's, is taken to allow the few common calls that
//! we need. One that the program or a recorded ancestor has installed is taken to allow none.

use std::ffi::{CString, c_long};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use fdr_ring::os;

use crate::state::recorder::Recorder;

static HAS_OWN_FILTER: AtomicBool = AtomicBool::new(false);
/// A service's filter may forbid all calls on sockets, though its output is one.
static MAY_LACK_SOCKETS: AtomicBool = AtomicBool::new(false);
/// How many threads are in [`ask`]. A filter may be installed for all threads at once.
static ASKING: AtomicU32 = AtomicU32::new(0);

/// Finds out about the filters that the process has already.
pub fn prepare(recorder: &Recorder) {
    let Some(stamps) = recorder.ring_with_samples().stamps() else {
        return;
    };
    let count = || os::seccomp_filters(c"/proc/thread-self/status");
    let filters = ask(count).unwrap_or(0);
    if filters > 0 {
        // `fdr record` has made a socket under that filter.
        MAY_LACK_SOCKETS.store(!recorder.is_under_fdr_record(), Relaxed);
        let inherited = match recorder.is_under_fdr_record() {
            true => stamps.seccomp_filters(),
            false => parents_filters().unwrap_or(filters),
        };
        HAS_OWN_FILTER.fetch_or(filters > inherited, SeqCst);
    }
}

/// `None` if the parent is out of sight, or is a service manager, which gives its children filters that it has not.
fn parents_filters() -> Option<u64> {
    let parent = os::number_in_file(c"/proc/self/status", b"PPid:").filter(|&pid| pid > 1)?;
    let path = |file| CString::new(format!("/proc/{parent}/{file}")).ok();
    let mut name = [0; 16];
    let (flags, mode) = (rustix::fs::OFlags::CLOEXEC, rustix::fs::Mode::empty());
    let file = rustix::fs::open(&*path("comm")?, flags, mode).ok()?;
    let length = rustix::io::read(file, &mut name).ok()?;
    (&name[..length] != b"systemd\n").then(|| os::seccomp_filters(&path("status")?))?
}

/// Runs `work`, which makes system calls, unless that may be punished.
#[inline(always)]
pub fn ask<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    ASKING.fetch_add(1, SeqCst);
    let answer = (!HAS_OWN_FILTER.load(SeqCst)).then(work);
    ASKING.fetch_sub(1, SeqCst);
    answer.flatten()
}

#[inline(always)]
pub fn has_own_filter() -> bool {
    HAS_OWN_FILTER.load(Relaxed)
}

pub fn may_lack_sockets() -> bool {
    MAY_LACK_SOCKETS.load(Relaxed)
}

/// Says that the program has survived a call on a socket.
pub fn sockets_are_allowed() {
    if may_lack_sockets() {
        MAY_LACK_SOCKETS.store(false, Relaxed);
    }
}

/// Whether a system call with these first arguments installs a filter. libseccomp makes invalid ones, to probe the kernel.
#[inline(always)]
pub fn installs_filter(number: c_long, [first, second, third]: [usize; 3]) -> bool {
    match (number, first as u32) {
        (libc::SYS_prctl, option) => option == libc::PR_SET_SECCOMP as u32,
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) => second as u32 == 0,
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => third != 0,
        _ => false,
    }
}

/// Ends all asking, and waits for those who are at it. Not for ever: in a forked child they are gone.
pub fn before_filter() {
    if !HAS_OWN_FILTER.swap(true, SeqCst) {
        for _ in (0..200).take_while(|_| ASKING.load(SeqCst) != 0) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
