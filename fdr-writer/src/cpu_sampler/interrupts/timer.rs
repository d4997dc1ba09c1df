//! Timers on the CPU time of threads. Everything here is async-signal-safe.
//!
//! The kernel looks at them only at its ticks, and sends the signal as the thread returns to its own code.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{io, mem, ptr};

use fdr_supervisor::perf::checked;

use super::signal::SIGNAL;
use super::thread_register;
use crate::sys::table::Table;

/// So short that the timer fires at every tick.
const INTERVAL_NANOSECONDS: i32 = 10_000;
const FREE: u64 = 0;
const MAX_TIMERS: usize = 1 << 14;

/// Two words for each timer. One is its id plus 1, so that one thread can wake the others without breaking into their
/// system calls. The other is its thread's thread register, or 0.
static TIMERS: Table<{ 2 * MAX_TIMERS }> = Table::new();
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
        let take = |[place, _]: &[AtomicU64; 2]| {
            let taken = u64::from(id as u32) + 1;
            place.load(SeqCst) == FREE
                && place.compare_exchange(FREE, taken, SeqCst, SeqCst).is_ok()
        };
        let index = TIMERS
            .map()
            .and_then(|it| it.as_chunks().0.iter().position(take));
        let timer = Self { id, index };
        let index = index.ok_or(io::Error::from_raw_os_error(libc::EAGAIN))?;
        USED.fetch_max(index + 1, SeqCst);
        places()[index][1].store(thread_register::read() as u64, SeqCst);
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
    let [id, register] = &places()[index];
    register.store(0, SeqCst);
    id.store(FREE, SeqCst);
}

/// Whether the thread register is as it was when a timer was made, so that thread-local storage may be used.
pub fn has_usual_thread_register() -> bool {
    let own = thread_register::read() as u64;
    own != 0 && places().iter().any(|[_, known]| known.load(SeqCst) == own)
}

fn places() -> &'static [[AtomicU64; 2]] {
    let used = USED.load(SeqCst);
    TIMERS.words().map_or(&[], |it| &it.as_chunks().0[..used])
}

/// The kernel counts ids upward, so that of a timer that has just been deleted is nobody else's.
pub fn switch_all_on() {
    let taken = places().iter().map(|[place, _]| place.load(SeqCst));
    taken
        .filter(|&taken| taken != FREE)
        .for_each(|taken| set((taken - 1) as c_int, INTERVAL_NANOSECONDS));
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
