//! Interrupts each registered thread as it uses CPU time, and calls a callback there. It knows nothing of profiles.
//!
//! A thread has a [`timer`] and, where that is allowed, a [perf event](perf). Both send one [`signal`], and
//! the [`ledger`] says what each is worth. A thread sets up and takes down only its own.

mod ledger;
mod member;
mod plan;
pub mod program;
mod seeming;
mod signal;
mod thread_register;
mod timer;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::{io, mem, ptr};

use crate::sampling::Source;
use crate::side_stack;
use fdr_ring::os;
use fdr_supervisor::perf;
use member::{Cause, MEMBER, Member};
use plan::Plan;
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

/// Runs with all signals held back, mostly in a signal handler.
pub type Callback = fn(Interruption);

static CALLBACK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
/// Leads to a registered thread's [`Member`]. In a handler, a shared library's thread-local may allocate.
static KEY: OnceLock<Result<libc::pthread_key_t, i32>> = OnceLock::new();
/// The process in which our handler has taken the place of the program's, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Calls `callback` for every `period` nanoseconds of each registered thread. Gives false if it is on already.
pub fn start(period: u32, source: Source, callback: Callback) -> io::Result<bool> {
    prepare()?;
    if !Plan::new(period, source).begin() {
        return Ok(false);
    }
    CALLBACK.store(callback as *mut (), SeqCst);
    os::keeping_errno(timer::switch_all_on);
    with_own_member(Member::follow_plan);
    Ok(true)
}

/// The other threads take their sources down when they are next interrupted. All stay registered.
pub fn stop() {
    settle();
    Plan::end();
    with_own_member(Member::follow_plan);
}

/// Reports the calling thread's time since its last interruption. It is async-signal-safe.
pub extern "C" fn settle() {
    with_own_member(Member::settle);
}

/// Whether registered threads are being interrupted.
pub fn is_on() -> bool {
    Plan::current() != Plan::OFF
}

/// Has the calling thread interrupted whenever the interrupter is on, until it unregisters or ends.
pub fn register() -> io::Result<()> {
    let key = prepare()?;
    os::with_signals_blocked(|| match member() {
        Some(_) => Ok(()),
        None => MEMBER.with(|member| {
            member.join()?;
            // SAFETY: the key exists, and the member lasts as long as the thread.
            let code = unsafe { libc::pthread_setspecific(key, ptr::from_ref(member).cast()) };
            (code == 0).then_some(()).ok_or_else(|| {
                member.leave();
                io::Error::from_raw_os_error(code)
            })
        }),
    })
}

/// Does nothing if the calling thread is not registered.
pub fn unregister() {
    if let (Some(member), Some(&Ok(key))) = (member(), KEY.get()) {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(key, ptr::null()) };
        leave(member);
    }
}

fn leave(member: &Member) {
    if member.is_own() {
        os::with_signals_blocked(|| member.leave());
        if seeming::still(member.block.replace(None), &program::real_mask()).is_some() {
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
            libc::atexit(settle);
        }
        thread_register::prepare();
        signal::take_over().map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL))?;
        OWNER.store(std::process::id(), SeqCst);
        Ok(key)
    };
    KEY.get_or_init(once).map_err(io::Error::from_raw_os_error)
}

/// The calling thread, if it is registered. The reference cannot leave the thread.
fn member() -> Option<&'static Member> {
    let key = KEY.get()?.ok()?;
    // SAFETY: the key's value is null or this thread's member.
    unsafe { libc::pthread_getspecific(key).cast::<Member>().as_ref() }
}

fn with_own_member(work: fn(&Member)) {
    if let Some(member) = member().filter(|member| member.is_own()) {
        os::with_signals_blocked(|| work(member));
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
    MEMBER.with(leave);
}

/// The sampler's fork handler. It is async-signal-safe.
pub extern "C" fn in_forked_child() {
    if !KEY.get().is_some_and(Result::is_ok) {
        return;
    }
    OWNER.store(std::process::id(), SeqCst);
    signal::unlock();
    timer::forget_all();
    if let Some(member) = member() {
        os::with_signals_blocked(|| {
            member.forget_sources();
            _ = member.join();
        });
    }
}

/// The program's handler may unwind, or jump out.
unsafe extern "C-unwind" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let context = context.cast::<libc::ucontext_t>();
    // Nothing here may touch thread-local storage or `errno` until this has vouched for them.
    let member = timer::has_usual_thread_register().then(member).flatten();
    // SAFETY: the kernel gives both, and they last until we return.
    let cause = match unsafe { &*info } {
        info if timer::has_sent(info) => Cause::Tick,
        info if perf::is_overflow_signal(info) => Cause::Overflow,
        // SAFETY: as above.
        _ => return unsafe { program::receive(member, info, context) },
    };
    if let Some(member) = member {
        // The thread may be on a fiber's stack, or on a small signal stack.
        side_stack::undisturbed(|| {
            member.interrupted(cause, context);
            Some(())
        });
    }
}
