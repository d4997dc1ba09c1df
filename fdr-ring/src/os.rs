//! The recorder's system calls. All are async-signal-safe and allocate nothing.
//!
//! Most go through `rustix`, which calls the kernel directly: it leaves `errno` alone, is no cancellation point, and
//! bypasses functions that the program may have replaced. The rest stay with `libc`, because `rustix` lacks them,
//! would allocate, or would make other system calls than those that sandboxes are told to allow. For example, it
//! reads `/proc` or calls `prctl` to find the vDSO and the page size, and has `readlinkat` for `readlink`.

use std::mem::zeroed;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::thread::futex;

use crate::atomic::Word;

/// A thread's ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    /// Its process.
    pub pid: u32,
    /// The thread itself.
    pub tid: u32,
    /// The pid namespace in which the two numbers hold.
    pub namespace: u64,
}

/// A name, followed by zeros.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadName(pub [u8; 32]);

impl ThreadName {
    /// The name, without the zeros.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Reads a clock. It gives 0 if there is no such clock.
pub fn nanoseconds(clock: libc::clockid_t) -> u64 {
    // SAFETY: zeros are a valid timespec, and clock_gettime writes only that.
    let time = unsafe {
        let mut time: libc::timespec = zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    (time.tv_sec as u64)
        .wrapping_mul(1_000_000_000)
        .wrapping_add(time.tv_nsec as u64)
}

/// The first bytes of a file, or none if it cannot be read.
#[cfg(target_arch = "x86_64")]
pub(crate) fn read_start<'a>(path: &std::ffi::CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    use std::os::fd::IntoRawFd;

    use rustix::fs::{CWD, Mode, OFlags, openat};

    let Ok(file) = openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) else {
        return &[];
    };
    let length = rustix::io::read(&file, &mut *buffer).unwrap_or(0);
    // SAFETY: the descriptor is open, and has no other owner. Dropping it would call the C library's `close`.
    unsafe { rustix::io::close(file.into_raw_fd()) };
    &buffer[..length]
}

/// The CPU time of all threads that a process has ever had, in nanoseconds. It opens nothing.
pub fn process_cpu_time(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: the call writes only `clock`.
    let is_there = pid != 0 && unsafe { libc::clock_getcpuclockid(pid as _, &mut clock) } == 0;
    is_there.then(|| nanoseconds(clock))
}

/// Sleeps briefly, and returns for how long, but without any time in which the process was stopped.
/// It uses a futex, which sandboxes allow.
pub fn pause() -> Duration {
    let before = nanoseconds(libc::CLOCK_MONOTONIC);
    sleep_on(&AtomicU32::new(0), 0, Duration::from_micros(50));
    Duration::from_nanos(
        nanoseconds(libc::CLOCK_MONOTONIC)
            .saturating_sub(before)
            .min(10_000_000),
    )
}

/// Sleeps while the low half of a shared word is that of `value`, but no longer than `limit`.
pub fn wait(word: &Word, value: u64, limit: Duration) {
    if !sleep_on(futex_of(word), value as u32, limit) {
        // A sandbox that refuses the call must not make the caller spin.
        std::thread::sleep(limit.min(Duration::from_millis(10)));
    }
}

/// Says whether the kernel has accepted the call.
fn sleep_on(word: &AtomicU32, value: u32, limit: Duration) -> bool {
    let limit = futex::Timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos() as _,
    };
    matches!(
        futex::wait(word, futex::Flags::empty(), value, Some(&limit)),
        Ok(()) | Err(Errno::AGAIN | Errno::TIMEDOUT | Errno::INTR)
    )
}

/// Wakes all who [`wait`] on the word, in any process.
pub fn wake(word: &Word) {
    let _ = futex::wake(futex_of(word), futex::Flags::empty(), i32::MAX as u32);
}

fn futex_of(word: &Word) -> &AtomicU32 {
    // SAFETY: the word's first half is aligned, and lives as long. Only the kernel accesses it at this size.
    unsafe { &*ptr::from_ref(word).cast() }
}

/// In bytes.
pub fn page_size() -> usize {
    // SAFETY: getauxval only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// New zeroed memory, of which only the pages that are touched cost anything.
pub fn map_private(bytes: usize) -> Option<ptr::NonNull<u8>> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: without `MapFlags::FIXED`, no existing mapping is replaced.
    let start = unsafe { mmap_anonymous(ptr::null_mut(), bytes, access, flags) };
    ptr::NonNull::new(start.ok()?.cast())
}

/// The calling thread's id.
pub fn tid() -> libc::pid_t {
    rustix::thread::gettid().as_raw_pid()
}

/// A resource's soft limit, unless a sandbox refuses the call. rustix assumes that it cannot fail.
pub fn soft_limit(resource: libc::c_int) -> Option<u64> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call writes only `limit`.
    (unsafe { libc::getrlimit(resource as _, &mut limit) } == 0).then_some(limit.rlim_cur as _)
}

/// The calling thread's ids.
pub fn identity() -> Identity {
    Identity {
        pid: std::process::id(),
        tid: tid() as u32,
        namespace: pid_namespace(),
    }
}

/// Names the namespace in which this process's pids have their meaning; 0 without `/proc`.
pub fn pid_namespace() -> u64 {
    let (path, mut link) = (c"/proc/self/ns/pid".as_ptr(), [0u8; 32]);
    // SAFETY: the path is terminated, and the call writes only `link`.
    keeping_errno(|| unsafe { libc::readlink(path, link.as_mut_ptr().cast(), link.len()) });
    // It reads `pid:[4026531836]`.
    let digits = link.into_iter().filter(u8::is_ascii_digit);
    digits.fold(0, |sum, digit| {
        sum.wrapping_mul(10).wrapping_add((digit - b'0').into())
    })
}

/// Whether the kernel says that there is no such thread.
pub fn is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is never delivered, and errno's location is valid on this thread.
    unsafe {
        libc::syscall(libc::SYS_tgkill, pid, tid, 0) != 0
            && *libc::__errno_location() == libc::ESRCH
    }
}

/// The calling thread's name.
pub fn thread_name() -> ThreadName {
    let mut name = ThreadName::default();
    // SAFETY: PR_GET_NAME writes at most 16 bytes, and the name has 32.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.0.as_mut_ptr()) };
    name
}

/// Runs `work`, and leaves `errno` as it was.
#[inline(always)]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: errno's location is valid on this thread.
    let errno = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: errno's location is valid on this thread.
    unsafe { *libc::__errno_location() = errno };
    result
}

/// How much of a `sigset_t` the kernel uses.
pub const SIGNAL_SET_BYTES: usize = 8;

/// Like `pthread_sigmask`, but bypasses the interposer by which `libfdr_runtime` keeps the sampler's signal
/// unblocked.
pub fn change_signal_mask(how: libc::c_int, set: Option<&libc::sigset_t>) -> libc::sigset_t {
    let set = set.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: zeros are the empty set. The call only reads `set`, and writes only `before`.
    unsafe {
        let mut before: libc::sigset_t = zeroed();
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            how,
            set,
            &mut before,
            SIGNAL_SET_BYTES,
        );
        before
    }
}

/// Every signal, including the two that `sigfillset` leaves out: those by which the C library cancels a thread or
/// changes its user.
pub fn full_signal_set() -> libc::sigset_t {
    // SAFETY: `sigset_t` is an array of integers, so any bytes are a valid one.
    unsafe { std::mem::transmute([u8::MAX; size_of::<libc::sigset_t>()]) }
}

/// Blocks all signals but the C library's own, and returns the mask before.
pub fn block_signals() -> libc::sigset_t {
    // SAFETY: zeros are a valid set, and the call writes only that.
    let all = unsafe {
        let mut all = zeroed();
        libc::sigfillset(&mut all);
        all
    };
    change_signal_mask(libc::SIG_BLOCK, Some(&all))
}

/// Unblocks `SIGBUS`. A ring file may be truncated under its reader, and a blocked `SIGBUS` kills the process without
/// running the handler.
pub fn unblock_bus_errors() {
    // SAFETY: zeros are the empty set, and the call writes only that.
    let only = unsafe {
        let mut only = zeroed();
        libc::sigaddset(&mut only, libc::SIGBUS);
        only
    };
    change_signal_mask(libc::SIG_UNBLOCK, Some(&only));
}

/// Runs `work` with signals blocked, and leaves `errno` as it was.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = block_signals();
    let result = keeping_errno(work);
    change_signal_mask(libc::SIG_SETMASK, Some(&before));
    result
}

/// The addresses of this thread's signal stack, if it has one.
pub fn signal_stack() -> Range<usize> {
    // SAFETY: zeros are a valid stack_t, and the call writes only that.
    let stack = unsafe {
        let mut stack: libc::stack_t = zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        stack
    };
    stack.ss_sp.addr()..stack.ss_sp.addr().saturating_add(stack.ss_size)
}

/// Has the kernel compare the four bytes at any `address` with `value`. `None` if it cannot read them.
pub fn compare_memory(address: usize, value: u32) -> Option<bool> {
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: a futex call that wakes and moves no waiter only reads, and reports a bad address.
    unsafe {
        if libc::syscall(
            libc::SYS_futex,
            address,
            operation,
            0usize,
            0usize,
            address,
            value,
        ) == 0
        {
            Some(true)
        } else {
            (*libc::__errno_location() == libc::EAGAIN).then_some(false)
        }
    }
}

/// The number after `label` in a file of `/proc`. It makes no system call but `open`, `read` and `close`, and does not allocate.
pub fn number_in_file(path: &std::ffi::CStr, label: &[u8]) -> Option<u64> {
    use rustix::fs::{Mode, OFlags};
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut buffer = [0; 4096];
    let length = rustix::io::read(&file, &mut buffer).ok()?;
    let mut lines = buffer[..length].split(|&byte| byte == b'\n');
    let rest = lines.find_map(|line| line.strip_prefix(label))?;
    str::from_utf8(rest).ok()?.trim().parse().ok()
}

/// How many seccomp filters the process with this `status` file has. Before Linux 5.9, several count as one.
pub fn seccomp_filters(status: &std::ffi::CStr) -> Option<u64> {
    let any = || Some(number_in_file(status, b"Seccomp:")?.min(1));
    number_in_file(status, b"Seccomp_filters:").or_else(any)
}

/// Has `free` give large blocks back to the system. By default glibc learns to keep them, and with them the room for
/// the largest snapshot so far. It is for a process of our own, not for a program's.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes no pointer, and locks the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
