//! Interposes the functions by which the program could take the sampler's signal away, or block it.
//!
//! They change nothing until the sampler is first used, and then only for that signal.

use std::ffi::c_int;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fdr_writer::internal::cpu_sampler::{SIGNAL_NUMBER, emulation, is_on};
use libc::{SIG_ERR, sighandler_t, sigset_t};

use crate::loader::next::{Next, next};

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
/// It may let in a signal whose handler unwinds.
type SetMask = unsafe extern "C-unwind" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

next! {
    SIGACTION: c"sigaction" as SetAction;
    SIGNAL: c"signal" as SetHandler;
    SYSV_SIGNAL: c"__sysv_signal" as SetHandler;
    PTHREAD_SIGMASK: c"pthread_sigmask" as SetMask;
    SIGPROCMASK: c"sigprocmask" as SetMask;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        match emulation::exchange_action(number, new.as_ref()) {
            Some(_) if old.is_null() => 0,
            Some(before) => {
                old.write(before);
                0
            }
            None => set_other_action(number, new, old),
        }
    }
}

/// A handler that runs once, for a fatal signal, reports a crash. It may test the memory, ours too, so it is not sampled.
///
/// # Safety
/// As for `sigaction`.
unsafe fn set_other_action(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    const FATAL: [c_int; 5] = [
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGABRT,
    ];
    /// For each of them, whether we have added to its mask.
    static IS_CHANGED: [AtomicBool; 5] = [const { AtomicBool::new(false) }; _];

    let next = SIGACTION.get().unwrap_or(emulation::real_sigaction);
    // SAFETY: the pointers are null or valid, and the sets are whole.
    unsafe {
        let Some(is_changed) = FATAL
            .iter()
            .position(|&it| it == number)
            .map(|at| &IS_CHANGED[at])
        else {
            return next(number, new, old);
        };
        let reports = |action: &libc::sigaction| {
            is_on()
                && action.sa_flags & libc::SA_RESETHAND != 0
                && libc::sigismember(&action.sa_mask, SIGNAL_NUMBER) == 0
        };
        let mut changed = new.as_ref().copied().filter(reports);
        let given = changed.as_mut().map_or(new, |action| {
            libc::sigaddset(&mut action.sa_mask, SIGNAL_NUMBER);
            action
        });
        let result = next(number, given, old);
        if let Some(old) = old
            .as_mut()
            .filter(|_| result == 0 && is_changed.load(Relaxed))
        {
            libc::sigdelset(&mut old.sa_mask, SIGNAL_NUMBER);
        }
        if result == 0 && !new.is_null() {
            is_changed.store(changed.is_some(), Relaxed);
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { set_handler(&SIGNAL, number, handler, libc::SA_RESTART) }
}

/// What `signal` means under `-std=c99`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    let flags = libc::SA_RESETHAND | libc::SA_NODEFER;
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { set_handler(&SYSV_SIGNAL, number, handler, flags) }
}

unsafe fn set_handler(
    next: &Next<SetHandler>,
    number: c_int,
    handler: sighandler_t,
    flags: c_int,
) -> sighandler_t {
    // SAFETY: zeros are a valid action, and the rest is the program's own call.
    unsafe {
        let mut new: libc::sigaction = mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, flags);
        match (handler != SIG_ERR).then(|| emulation::exchange_action(number, Some(&new))) {
            Some(Some(before)) => before.sa_sigaction,
            _ => next.get().map_or(SIG_ERR, |next| next(number, handler)),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_sigmask(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { set_mask(&PTHREAD_SIGMASK, how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigprocmask(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { set_mask(&SIGPROCMASK, how, set, old) }
}

unsafe fn set_mask(
    next: &Next<SetMask>,
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    let Some(next) = next.get() else {
        return libc::ENOSYS;
    };
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { emulation::change_mask(how, set, old, |set, old| next(how, set, old)) }
}
