//! What a recording thread needs to know of its process.
//!
//! A sandbox may kill the program for a system call that it does not make itself. So the kernel is asked
//! at the start, and the interposers of the preloaded library report later changes.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use fdr_ring::{Identity, ThreadName, os};

use super::lookup;

static IS_INTERPOSED: AtomicBool = AtomicBool::new(false);
static CHILDREN_MAY_MOVE: AtomicBool = AtomicBool::new(false);
/// The pid namespace, and the process in which that was looked up.
static NAMESPACE: (AtomicU64, AtomicU32) = (AtomicU64::new(0), AtomicU32::new(0));
/// The last process in which a thread joined a ring.
static JOINED: AtomicU32 = AtomicU32::new(0);
static NAME: OnceLock<ThreadName> = OnceLock::new();
static STACK_LIMIT: AtomicUsize = AtomicUsize::new(0);
/// `clock_gettime`, from the vdso if there is one: that touches no vector register, and is never traced.
pub static CLOCK_GETTIME: AtomicUsize = AtomicUsize::new(0);
/// The kernel's clock that is used in place of the CPU's counter. It is set before a fast path is enabled for it.
pub static CLOCK_ID: AtomicI32 = AtomicI32::new(libc::CLOCK_MONOTONIC_RAW);

pub fn prepare() {
    if CLOCK_GETTIME.load(Relaxed) == 0 {
        stack_limit();
        let vdso = lookup::find(c"__vdso_clock_gettime")
            .or_else(|| lookup::find(c"__kernel_clock_gettime"));
        CLOCK_GETTIME.store(
            vdso.unwrap_or(libc::clock_gettime as *const () as usize),
            Relaxed,
        );
        look_up_namespace(std::process::id());
    }
}

/// Says that the program's calls which name a thread, set a signal stack or change namespaces are passed on to us.
pub fn rely_on_interposers() {
    IS_INTERPOSED.store(true, Relaxed);
}

pub fn is_interposed() -> bool {
    IS_INTERPOSED.load(Relaxed)
}

/// Says that later children may be in another pid namespace.
pub fn children_may_move() {
    CHILDREN_MAY_MOVE.store(true, Relaxed);
}

fn look_up_namespace(pid: u32) {
    NAMESPACE.0.store(os::pid_namespace(), Relaxed);
    NAMESPACE.1.store(pid, Relaxed);
}

/// The pid, tid and pid namespace of the calling thread.
pub fn identity() -> Identity {
    let pid = std::process::id();
    let may_have_moved = pid == 1 || !is_interposed() || CHILDREN_MAY_MOVE.load(Relaxed);
    if may_have_moved && pid != NAMESPACE.1.load(Relaxed) {
        look_up_namespace(pid);
    }
    let (tid, namespace) = (os::tid() as u32, NAMESPACE.0.load(Relaxed));
    Identity {
        pid,
        tid,
        namespace,
    }
}

pub fn note_joined(pid: u32) {
    JOINED.store(pid, Relaxed);
}

/// The pid namespace of this process, if one of its threads has joined a ring.
pub fn namespace_if_joined(pid: u32) -> Option<u64> {
    (JOINED.load(Relaxed) == pid).then(|| NAMESPACE.0.load(Relaxed))
}

/// The name of every thread that has not been given another. The first call must come from such a thread.
pub fn name() -> ThreadName {
    *NAME.get_or_init(os::thread_name)
}

/// How far the main thread's stack may grow. Only the first call asks the kernel.
pub fn stack_limit() -> usize {
    if STACK_LIMIT.load(Relaxed) == 0 {
        let limit = os::soft_limit(libc::RLIMIT_STACK as _).unwrap_or(0);
        STACK_LIMIT.store((limit as usize).max(1), Relaxed);
    }
    STACK_LIMIT.load(Relaxed)
}

/// The clock [`CLOCK_ID`], in nanoseconds. It is 0 before [`prepare`].
#[inline(always)]
pub fn monotonic() -> u64 {
    type Clock = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int;
    // SAFETY: the address is 0 or that of `clock_gettime`, which writes only `time`. Zeros are a valid timespec.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        let clock = std::mem::transmute::<usize, Option<Clock>>(CLOCK_GETTIME.load(Relaxed));
        clock.map(|clock| clock(CLOCK_ID.load(Relaxed), &mut time));
        time
    };
    ((time.tv_sec as u64).wrapping_mul(1_000_000_000)).wrapping_add(time.tv_nsec as u64)
}
