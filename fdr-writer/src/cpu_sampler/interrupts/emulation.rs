//! What the program sees of the signal: its own action and its own mask, as if we were not there.
//!
//! `libfdr_runtime` brings the program's calls of `sigaction` and `pthread_sigmask` here. All is async-signal-safe.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;

use fdr_ring::os;
use fdr_supervisor::perf;
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigaction, siginfo_t, sigset_t, ucontext_t};

use super::emulated_mask::{self, bits};
use super::sampled_thread::SampledThread;
use super::signal::{self, SIGNAL};
use super::{OWNER, registered_thread, timer};

pub use super::signal::real_sigaction;

/// Does the work of `sigaction` and gives the action before, if `signal` is the one that we share.
pub fn exchange_action(signal: c_int, new: Option<&sigaction>) -> Option<sigaction> {
    let owner = OWNER.load(SeqCst);
    if signal != SIGNAL || owner == 0 {
        return None;
    }
    if owner == std::process::id() {
        return Some(signal::exchange_action(new.copied()));
    }
    // The child of a `vfork` has actions of its own, but our memory is its parent's.
    if let Some(new) = new {
        // SAFETY: the call only reads the action, which is a valid reference.
        unsafe { real_sigaction(signal, new, ptr::null_mut()) };
    }
    Some(signal::exchange_action(None))
}

/// Does the work of `pthread_sigmask` through `real`, but keeps the signal unblocked on a registered thread.
///
/// # Safety
/// Each pointer must be null or valid.
pub unsafe fn change_mask(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
    real: impl FnOnce(*const sigset_t, *mut sigset_t) -> c_int,
) -> c_int {
    let Some(thread) =
        registered_thread().filter(|_| [SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK].contains(&how))
    else {
        return real(set, old);
    };
    // SAFETY: `set` is null or valid, and zeros are the empty set.
    let (mut new, mut before) = unsafe { (set.as_ref().copied(), std::mem::zeroed()) };
    let wants_blocked = new.and_then(|new| match (how, signal::is_in(&new)) {
        (SIG_SETMASK, is_named) => Some(is_named),
        (_, is_named) => is_named.then_some(how == SIG_BLOCK),
    });
    if wants_blocked.is_some_and(|wanted| wanted != thread.mask.is_set()) && !thread.is_own() {
        return real(set, old);
    }
    // First, since the change may let a pending signal in.
    let emulated = thread
        .mask
        .replace(wants_blocked.unwrap_or(thread.mask.is_set()).then_some(0));
    if let Some(new) = new.as_mut().filter(|_| how != SIG_UNBLOCK) {
        signal::include(new, false);
    }
    let result = real(
        new.as_ref().map_or(ptr::null(), ptr::from_ref),
        &raw mut before,
    );
    let was_blocked = emulated_mask::unless_stale(emulated, &before).is_some();
    let mut is_blocked_by_program = wants_blocked.unwrap_or(was_blocked);
    match wants_blocked {
        // In a handler whose mask has the signal, and which the kernel will undo.
        Some(true) if signal::is_in(&before) && !was_blocked => {
            signal::block(true);
            is_blocked_by_program = false;
        }
        Some(false) => thread.unpark(),
        _ => {}
    }
    let others = match (how, new.as_ref().map(bits)) {
        (SIG_SETMASK, Some(new)) => new,
        (SIG_UNBLOCK, Some(new)) => bits(&before) & !new,
        (_, new) => bits(&before) | new.unwrap_or(0),
    };
    thread.mask.replace(is_blocked_by_program.then_some(others));
    if was_blocked {
        signal::include(&mut before, true);
    }
    if !old.is_null() {
        // SAFETY: `old` is valid for the bytes that the kernel would write. Some callers have no room for more.
        unsafe {
            old.cast::<u8>()
                .copy_from((&raw const before).cast(), os::SIGNAL_SET_BYTES)
        };
    }
    result
}

/// Whether the program has blocked the signal on this thread, though the kernel has not.
pub fn is_blocked_by_program() -> bool {
    registered_thread()
        .is_some_and(|thread| thread.mask.is_set() && thread.mask.holds_under(&real_mask()))
}

pub(super) fn real_mask() -> sigset_t {
    os::change_signal_mask(SIG_BLOCK, None)
}

/// Unblocks the signal on a registered thread, and keeps the block in its emulated mask. The argument is the emulated
/// mask that the thread has inherited.
pub fn unblock_for_sampler(is_blocked_by_program: bool) {
    let Some(thread) = registered_thread() else {
        if is_blocked_by_program {
            signal::block(true);
        }
        return;
    };
    let mut mask = real_mask();
    if is_blocked_by_program || signal::is_in(&mask) {
        signal::include(&mut mask, false);
        thread.mask.replace(Some(bits(&mask)));
        signal::block(false);
    }
}

/// Takes a signal that neither of our sources has sent.
///
/// # Safety
/// The arguments must be those of our handler, which must return right after this.
pub(super) unsafe fn receive(
    thread: Option<&SampledThread>,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
) {
    // SAFETY: `info` and `context` are the kernel's, and are valid until the handler returns.
    unsafe {
        let mask = &mut (*context).uc_sigmask;
        // If it came in spite of that mask, the program has let it in with `sigsuspend` or the like.
        match thread.filter(|thread| !signal::is_in(mask) && thread.mask.holds_under(mask)) {
            Some(thread) => {
                if thread.is_own() {
                    os::keeping_errno(|| thread.park());
                    // A source may have fired since this handler began, and the program would get that signal.
                    if let Some(other) = signal::take_pending()
                        && !timer::has_sent(&other)
                        && !perf::is_overflow_signal(&other)
                    {
                        signal::requeue(&other, mask);
                    }
                }
                signal::requeue(&*info, mask);
            }
            None => signal::call_program_handler(info, context),
        }
    }
}
