//! The recorder's system calls. All are async-signal-safe and allocate nothing.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

use crate::atomic::Word;

/// A thread's ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    pub pid: u32,
    pub tid: u32,
    /// The pid namespace in which the two numbers hold.
    pub namespace: u64,
}

/// A name, followed by zeros.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadName(pub [u8; 32]);

impl ThreadName {
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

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

/// The first bytes of a file, or none if it cannot be read. It passes by the program's own `open` and `read`.
#[cfg(target_arch = "x86_64")]
pub fn read_start<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let flags = libc::O_RDONLY | libc::O_CLOEXEC;
    // SAFETY: the path is terminated, `read` writes only within `buffer`, and the descriptor is ours to close.
    let length = keeping_errno(|| unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        if file < 0 {
            return 0;
        }
        let length = libc::syscall(libc::SYS_read, file, buffer.as_mut_ptr(), buffer.len());
        libc::syscall(libc::SYS_close, file);
        length
    });
    &buffer[..usize::try_from(length).unwrap_or(0)]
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
    sleep_on(&0, 0, Duration::from_micros(50));
    Duration::from_nanos(
        nanoseconds(libc::CLOCK_MONOTONIC)
            .saturating_sub(before)
            .min(10_000_000),
    )
}

/// Sleeps while the low half of a shared word is that of `value`, but no longer than `limit`.
pub fn wait(word: &Word, value: u64, limit: Duration) {
    if !sleep_on(ptr::from_ref(word).cast(), value as u32, limit) {
        // A sandbox that refuses the call must not make the caller spin.
        std::thread::sleep(limit.min(Duration::from_millis(10)));
    }
}

/// Says whether the kernel has taken the call. It leaves `errno` alone, and is no cancellation point.
fn sleep_on(word: *const u32, value: u32, limit: Duration) -> bool {
    // SAFETY: zeros are a valid timespec. The call only reads that and the word, and reports a bad address.
    keeping_errno(|| unsafe {
        let mut time: libc::timespec = zeroed();
        (time.tv_sec, time.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
        libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, value, &time) == 0
            || [libc::EAGAIN, libc::ETIMEDOUT, libc::EINTR].contains(&*libc::__errno_location())
    })
}

/// Wakes all who [`wait`] on the word, in any process.
pub fn wake(word: &Word) {
    let word = ptr::from_ref(word);
    // SAFETY: the call touches no memory.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, i32::MAX) });
}

pub fn page_size() -> usize {
    // SAFETY: getauxval only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// New zeroed memory, of which only the pages that are touched cost anything. It is a bare system call, since
/// the program may have an `mmap` of its own.
pub fn map_private(bytes: usize) -> Option<ptr::NonNull<u8>> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let [access, flags, file] =
        [libc::PROT_READ | libc::PROT_WRITE, flags, -1].map(libc::c_long::from);
    // SAFETY: without MAP_FIXED, nothing is replaced.
    let start =
        unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, file, 0usize) };
    ptr::NonNull::new(ptr::with_exposed_provenance_mut(start as usize)).filter(|_| start != -1)
}

pub fn tid() -> libc::pid_t {
    // SAFETY: gettid has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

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

pub fn thread_name() -> ThreadName {
    let mut name = ThreadName::default();
    // SAFETY: PR_GET_NAME writes at most 16 bytes, and the name has 32.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.0.as_mut_ptr()) };
    name
}

pub fn set_thread_name(name: &CStr) {
    // SAFETY: PR_SET_NAME only reads the terminated name.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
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

/// Gives the file that `existing` leads to the name `new`.
pub fn link(existing: &CStr, new: &CStr) -> io::Result<()> {
    let here = libc::AT_FDCWD;
    // SAFETY: it only reads the two terminated names.
    match unsafe {
        libc::linkat(
            here,
            existing.as_ptr(),
            here,
            new.as_ptr(),
            libc::AT_SYMLINK_FOLLOW,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
