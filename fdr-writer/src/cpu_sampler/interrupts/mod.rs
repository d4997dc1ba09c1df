//! Interrupts each registered thread as it uses CPU time, and calls a callback there. It knows nothing of profiles.
//!
//! A thread has a [`timer`] and, where that is allowed, a [perf event](perf). Both send one [`signal`], and
//! [`accounting`] decides how many periods each interruption counts for. A thread sets up and takes down only its own.

mod accounting;
mod emulated_mask;
pub mod emulation;
mod sampled_thread;
mod schedule;
mod signal;
mod thread_register;
mod timer;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::{io, mem, ptr};

use fdr_ring::os;
use fdr_ring::settings::Source;
use fdr_supervisor::perf;

use crate::sys::side_stack;
use sampled_thread::{Cause, SampledThread, THREAD};
use schedule::Schedule;

pub use signal::SIGNAL;

/// Some CPU time that the current thread has used.
#[derive(Clone, Copy)]
pub struct Interruption {
    /// How many periods it stands for; never 0.
    pub periods: u64,
    /// The nanoseconds in a period.
    pub period: u64,
    /// Where the thread was. It is null for the time that is left over when the thread leaves.
    pub context: *const libc::ucontext_t,
}

/// Runs with all signals blocked, mostly in a signal handler.
pub type Callback = fn(Interruption);

static CALLBACK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
/// Leads to a registered thread's [`SampledThread`]. In a handler, a shared library's thread-local may allocate.
static KEY: OnceLock<Result<libc::pthread_key_t, i32>> = OnceLock::new();
/// The process in which our handler has taken the place of the program's, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Calls `callback` for every `period` nanoseconds of each registered thread. Gives false if it is on already.
pub fn start(period: u32, source: Source, callback: Callback) -> io::Result<bool> {
    prepare()?;
    if !Schedule::new(period, source).begin() {
        return Ok(false);
    }
    CALLBACK.store(callback as *mut (), SeqCst);
    os::keeping_errno(timer::switch_all_on);
    with_own_thread(SampledThread::follow_schedule);
    Ok(true)
}

/// The other threads take their sources down when they are next interrupted. All stay registered.
pub fn stop() {
    flush();
    Schedule::end();
    with_own_thread(SampledThread::follow_schedule);
}

/// Reports the calling thread's time since its last interruption. It is async-signal-safe.
pub extern "C" fn flush() {
    with_own_thread(SampledThread::flush);
}

/// Whether registered threads are being interrupted.
pub fn is_on() -> bool {
    Schedule::current() != Schedule::OFF
}

/// Has the calling thread interrupted whenever sampling is on, until it unregisters or ends.
pub fn register() -> io::Result<()> {
    let key = prepare()?;
    os::with_signals_blocked(|| match registered_thread() {
        Some(_) => Ok(()),
        None => THREAD.with(|thread| {
            thread.join()?;
            // SAFETY: the key exists, and `THREAD` lasts as long as this thread.
            let code = unsafe { libc::pthread_setspecific(key, ptr::from_ref(thread).cast()) };
            (code == 0).then_some(()).ok_or_else(|| {
                thread.leave();
                io::Error::from_raw_os_error(code)
            })
        }),
    })
}

/// Does nothing if the calling thread is not registered.
pub fn unregister() {
    if let (Some(thread), Some(&Ok(key))) = (registered_thread(), KEY.get()) {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(key, ptr::null()) };
        leave(thread);
    }
}

fn leave(thread: &SampledThread) {
    if thread.is_own() {
        os::with_signals_blocked(|| thread.leave());
        if emulated_mask::unless_stale(thread.mask.replace(None), &emulation::real_mask()).is_some()
        {
            signal::block(true);
        }
    }
}

fn prepare() -> io::Result<libc::pthread_key_t> {
    let once = || {
        let mut key = 0;
        let check = |code| if code == 0 { Ok(()) } else { Err(code) };
        // SAFETY: the handlers may run on any thread at any time.
        unsafe {
            check(libc::pthread_key_create(&mut key, Some(at_thread_end)))?;
            check(libc::pthread_atfork(None, None, Some(in_forked_child)))?;
            libc::atexit(flush);
        }
        thread_register::prepare();
        signal::install_handler().map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL))?;
        OWNER.store(std::process::id(), SeqCst);
        Ok(key)
    };
    KEY.get_or_init(once).map_err(io::Error::from_raw_os_error)
}

/// The calling thread, if it is registered. The reference cannot leave the thread.
fn registered_thread() -> Option<&'static SampledThread> {
    let key = KEY.get()?.ok()?;
    // SAFETY: the key's value is null or points to this thread's `THREAD`.
    unsafe {
        libc::pthread_getspecific(key)
            .cast::<SampledThread>()
            .as_ref()
    }
}

fn with_own_thread(work: fn(&SampledThread)) {
    if let Some(thread) = registered_thread().filter(|thread| thread.is_own()) {
        os::with_signals_blocked(|| work(thread));
    }
}

fn call_back(interruption: Interruption) {
    // SAFETY: the pointer is null or comes from a callback.
    let callback = unsafe { mem::transmute::<*mut (), Option<Callback>>(CALLBACK.load(SeqCst)) };
    if let Some(callback) = callback.filter(|_| interruption.periods > 0) {
        callback(interruption);
    }
}

extern "C" fn at_thread_end(_: *mut c_void) {
    THREAD.with(leave);
}

/// The sampler's fork handler. It is async-signal-safe.
pub extern "C" fn in_forked_child() {
    if !KEY.get().is_some_and(Result::is_ok) {
        return;
    }
    OWNER.store(std::process::id(), SeqCst);
    signal::unlock();
    timer::forget_all();
    if let Some(thread) = registered_thread() {
        os::with_signals_blocked(|| {
            thread.forget_sources();
            _ = thread.join();
        });
    }
}

/// The program's handler may unwind, or jump out.
unsafe extern "C-unwind" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let context = context.cast::<libc::ucontext_t>();
    // Nothing here may touch thread-local storage or `errno` until the thread register is known to be the usual one.
    let thread = timer::has_usual_thread_register()
        .then(registered_thread)
        .flatten();
    // SAFETY: the kernel gives both, and they last until we return.
    let cause = match unsafe { &*info } {
        info if timer::has_sent(info) => Cause::Tick,
        info if perf::is_overflow_signal(info) => Cause::Overflow,
        // SAFETY: these are the handler's own arguments, and it returns at once.
        _ => return unsafe { emulation::receive(thread, info, context) },
    };
    if let Some(thread) = thread {
        // The thread may be on a fiber's stack, or on a small signal stack.
        side_stack::run(|| {
            thread.interrupted(cause, context);
            Some(())
        });
    }
}
