//! Timers on the CPU time of threads. Everything here is async-signal-safe.
//!
//! The kernel looks at them only at its ticks, and sends the signal as the thread returns to its own code.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::{io, mem, ptr};

use fdr_supervisor::perf::checked;

use super::signal::SIGNAL;
use super::thread_register;

/// So short that the timer fires at every tick.
const INTERVAL_NANOSECONDS: i32 = 10_000;
const FREE: c_int = 0;
const MAX_TIMERS: usize = 1 << 14;

/// Each timer's id plus 1, so that one thread can wake the others without breaking into their system calls.
static TIMERS: [AtomicI32; MAX_TIMERS] = [const { AtomicI32::new(FREE) }; _];
/// The thread register of each timer's thread, or 0.
static THREAD_REGISTERS: [AtomicUsize; MAX_TIMERS] = [const { AtomicUsize::new(0) }; _];
/// How many of them have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A thread's timer. A forked child does not get it, and must forget this without dropping it.
pub struct Timer {
    id: c_int,
    index: Option<usize>,
}

impl Timer {
    /// Makes one for the calling thread, which is `tid`.
    pub fn new(tid: libc::pid_t) -> io::Result<Self> {
        let mut id: c_int = 0;
        // SAFETY: zeros are a valid sigevent, which the call only reads; it writes only `id`.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_notify_thread_id) = (libc::SIGEV_THREAD_ID, tid);
            (event.sigev_signo, event.sigev_value.sival_ptr) = (SIGNAL, mark());
            let clock = libc::CLOCK_THREAD_CPUTIME_ID;
            checked(libc::syscall(
                libc::SYS_timer_create,
                clock,
                &event,
                &mut id,
            ))?;
        }
        let take = |place: &AtomicI32| {
            let taken = id.wrapping_add(1);
            place.load(SeqCst) == FREE
                && place.compare_exchange(FREE, taken, SeqCst, SeqCst).is_ok()
        };
        let index = TIMERS.iter().position(take);
        let timer = Self { id, index };
        let index = index.ok_or(io::Error::from_raw_os_error(libc::EAGAIN))?;
        USED.fetch_max(index + 1, SeqCst);
        THREAD_REGISTERS[index].store(thread_register::read(), SeqCst);
        Ok(timer)
    }

    pub fn switch(&self, is_on: bool) {
        set(self.id, if is_on { INTERVAL_NANOSECONDS } else { 0 });
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.index.into_iter().for_each(free);
        // SAFETY: the call touches no memory.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}

fn free(index: usize) {
    THREAD_REGISTERS[index].store(0, SeqCst);
    TIMERS[index].store(FREE, SeqCst);
}

/// Whether the thread register is as it was when a timer was made, so that thread-local storage may be used.
pub fn has_usual_thread_register() -> bool {
    let (own, known) = (
        thread_register::read(),
        &THREAD_REGISTERS[..USED.load(SeqCst)],
    );
    own != 0 && known.iter().any(|known| known.load(SeqCst) == own)
}

fn places() -> &'static [AtomicI32] {
    &TIMERS[..USED.load(SeqCst)]
}

/// The kernel counts ids upward, so that of a timer that has just been deleted is nobody else's.
pub fn switch_all_on() {
    let taken = places().iter().map(|place| place.load(SeqCst));
    taken
        .filter(|&taken| taken != FREE)
        .for_each(|taken| set(taken.wrapping_sub(1), INTERVAL_NANOSECONDS));
}

/// For a forked child, whose own timers will get the same ids.
pub fn forget_all() {
    (0..USED.load(SeqCst)).for_each(free);
}

/// Whether one of these timers sent the signal.
pub fn has_sent(info: &libc::siginfo_t) -> bool {
    // SAFETY: a timer's signal carries a value.
    info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr == mark()
}

fn mark() -> *mut c_void {
    USED.as_ptr().cast()
}

fn set(id: c_int, nanoseconds: i32) {
    // SAFETY: zeros are a valid itimerspec, which the call only reads.
    unsafe {
        let mut times: libc::itimerspec = mem::zeroed();
        times.it_value.tv_nsec = nanoseconds.into();
        times.it_interval = times.it_value;
        libc::syscall(
            libc::SYS_timer_settime,
            id,
            0,
            &times,
            ptr::null_mut::<c_void>(),
        );
    }
}
