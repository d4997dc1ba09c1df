//! Shares one signal with the program, whose own action for it is kept here and carried out by our handler.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, mem, ptr};

use fdr_ring::os;
use fdr_supervisor::perf::checked;
use libc::{sigaction as Action, siginfo_t, sigset_t, ucontext_t};
use rustix::thread::{Timespec, nanosleep};

use super::emulated_mask::bits;

/// Few programs use it, and it is ignored by default, so one that strays past an `exec` or a reset does no harm.
pub const SIGNAL: c_int = libc::SIGURG;

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

unsafe extern "C" {
    /// `sigaction`, under a name that `libfdr_runtime` does not interpose.
    #[cfg_attr(target_env = "gnu", link_name = "__sigaction")]
    #[cfg_attr(not(target_env = "gnu"), link_name = "sigaction")]
    pub fn real_sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
}

/// The program's action. The lock is only taken with all signals blocked, so a handler can wait for it.
struct SavedAction {
    is_locked: AtomicBool,
    action: UnsafeCell<Action>,
}

// SAFETY: the lock guards the action.
unsafe impl Sync for SavedAction {}

static SAVED_ACTION: SavedAction = SavedAction {
    is_locked: AtomicBool::new(false),
    // SAFETY: zeros are the default action.
    action: UnsafeCell::new(unsafe { mem::zeroed() }),
};

fn with_saved_action<T>(work: impl FnOnce(&mut Action) -> T) -> T {
    os::with_signals_blocked(|| with_lock(work))
}

/// Signals must be blocked.
fn with_lock<T>(work: impl FnOnce(&mut Action) -> T) -> T {
    while SAVED_ACTION.is_locked.swap(true, Acquire) {
        pause();
    }
    // SAFETY: we hold the lock.
    let result = work(unsafe { &mut *SAVED_ACTION.action.get() });
    SAVED_ACTION.is_locked.store(false, Release);
    result
}

/// Sleeps briefly, without touching `errno`.
fn pause() {
    let _ = nanosleep(&Timespec {
        tv_sec: 0,
        tv_nsec: 50_000,
    });
}

/// For a forked child: the thread that held the lock is not there.
pub fn unlock() {
    SAVED_ACTION.is_locked.store(false, Relaxed);
}

fn has_handler(action: &Action) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

/// Puts our handler in the place of the program's action. Call it once.
pub fn install_handler() -> io::Result<()> {
    with_saved_action(|saved| {
        // SAFETY: the call writes only `saved`.
        checked(unsafe { real_sigaction(SIGNAL, ptr::null(), saved) })?;
        install_beside(saved)
    })
}

fn install_beside(program: &Action) -> io::Result<()> {
    // Only the program's own signals break into system calls, so it decides whether those go on.
    let restart = if has_handler(program) {
        program.sa_flags & libc::SA_RESTART
    } else {
        libc::SA_RESTART
    };
    // SAFETY: zeros are a valid action, and the handler has the signature that the flags say.
    unsafe {
        let mut ours: Action = mem::zeroed();
        ours.sa_sigaction = super::on_signal as Handler as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | restart;
        // A cancellation cannot unwind our frames.
        ours.sa_mask = os::full_signal_set();
        checked(real_sigaction(SIGNAL, &ours, ptr::null_mut())).map(drop)
    }
}

/// Returns the program's action, and replaces it if there is a `new` one.
pub fn exchange_action(new: Option<Action>) -> Action {
    with_saved_action(|saved| match new {
        Some(new) => {
            _ = install_beside(&new);
            mem::replace(saved, new)
        }
        None => *saved,
    })
}

/// Does what the kernel would have done with a signal that is the program's. It uses no thread-local storage.
///
/// # Safety
/// The arguments must be those of our handler, which must return right after this.
pub unsafe fn call_program_handler(info: *mut siginfo_t, context: *mut ucontext_t) {
    let action = with_lock(|saved| {
        let action = *saved;
        if has_handler(saved) && saved.sa_flags & libc::SA_RESETHAND != 0 {
            saved.sa_sigaction = libc::SIG_DFL;
            _ = install_beside(saved);
        }
        action
    });
    if !has_handler(&action) {
        return;
    }
    // SAFETY: the context is the kernel's. A handler of one argument takes no notice of the other two.
    unsafe {
        let mut mask = action.sa_mask;
        let both = bits(&mask) | bits(&(*context).uc_sigmask);
        (&raw mut mask).cast::<u64>().write_unaligned(both);
        if action.sa_flags & libc::SA_NODEFER == 0 {
            include(&mut mask, true);
        }
        os::change_signal_mask(libc::SIG_SETMASK, Some(&mask));
        mem::transmute::<usize, Handler>(action.sa_sigaction)(SIGNAL, info, context.cast());
    }
}

/// Takes the signal if it is pending, first the one that was sent to this thread.
pub fn take_pending() -> Option<siginfo_t> {
    // SAFETY: zeros are the empty set, no wait and valid information, which is all that the call writes.
    os::keeping_errno(|| unsafe {
        let (mut only, no_wait, mut info): (sigset_t, libc::timespec, siginfo_t) = mem::zeroed();
        include(&mut only, true);
        // glibc's wrapper is a cancellation point, and changes the code.
        let taken = libc::syscall(
            libc::SYS_rt_sigtimedwait,
            &raw const only,
            &raw mut info,
            &raw const no_wait,
            os::SIGNAL_SET_BYTES,
        );
        (taken > 0).then_some(info)
    })
}

/// Makes the program's signal pending again, and has the thread block it once our handler returns.
pub fn requeue(info: &siginfo_t, mask_after_handler: &mut sigset_t) {
    include(mask_after_handler, true);
    let (pid, tid) = (std::process::id(), os::tid());
    // SAFETY: the calls only read `info`.
    os::keeping_errno(|| unsafe {
        if info.si_code == libc::SI_TKILL {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, SIGNAL, info);
        } else if libc::syscall(libc::SYS_rt_sigqueueinfo, pid, SIGNAL, info) != 0 {
            // Only the first thread may name another sender.
            libc::kill(pid as libc::pid_t, SIGNAL);
        }
    });
}

pub fn is_in(set: &sigset_t) -> bool {
    // SAFETY: the call only reads the set.
    unsafe { libc::sigismember(set, SIGNAL) == 1 }
}

pub fn include(set: &mut sigset_t, is_included: bool) {
    let change = if is_included {
        libc::sigaddset
    } else {
        libc::sigdelset
    };
    // SAFETY: the call changes only the set.
    unsafe { change(set, SIGNAL) };
}

/// Blocks or unblocks the signal on this thread, and says whether it was blocked.
pub fn block(is_blocked: bool) -> bool {
    // SAFETY: zeros are the empty set.
    let mut only = unsafe { mem::zeroed() };
    include(&mut only, true);
    let how = if is_blocked {
        libc::SIG_BLOCK
    } else {
        libc::SIG_UNBLOCK
    };
    is_in(&os::change_signal_mask(how, Some(&only)))
}
