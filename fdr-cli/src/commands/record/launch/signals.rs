//! Takes the supervisor's signals as data, and gives the program the signal state that `fdr` started with.
//!
//! Signals are blocked and taken with `sigtimedwait`, not caught, so no disposition changes.

#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libc::{c_int, siginfo_t, sigset_t};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};

/// Asks the supervisor for a snapshot.
pub const SNAPSHOT_SIGNAL: c_int = libc::SIGUSR2;

/// As under systemd. Rust ignores the signal before `main`, and gives each child the default.
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look_at_sigpipe() {
        // SAFETY: zeros are a valid action, which is all that the call writes.
        let action = unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            action
        };
        WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
    look_at_sigpipe
};

/// Python ignores the signal before it loads us, which hides what its parent chose.
pub(crate) fn forget_sigpipe() {
    WAS_SIGPIPE_IGNORED.store(false, Relaxed);
}

pub fn pass_on_sigpipe(command: &mut Command) {
    if WAS_SIGPIPE_IGNORED.load(Relaxed) {
        // SAFETY: the closure makes one async-signal-safe call, which installs no handler.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

/// While `SIGCHLD` is ignored, the kernel throws a child's exit status away.
pub fn keep_exit_statuses() {
    // SAFETY: the default action runs none of our code, so nothing has to be async-signal-safe.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// The signals that this thread blocks, and so do the threads and processes that it starts.
pub struct BlockedSignals {
    before: sigset_t,
    /// A signalfd, which is only polled: what is read from one cannot be queued again as it is.
    pending: OwnedFd,
}

impl BlockedSignals {
    pub fn block() -> io::Result<Self> {
        // SAFETY: the call only reads the set, and gives a descriptor that nobody else owns.
        let pending = unsafe {
            match libc::signalfd(-1, &blocked_set(), libc::SFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            }
        };
        let before = mask(libc::SIG_BLOCK, &blocked_set());
        Ok(Self { before, pending })
    }

    /// Gives this thread the mask that `fdr` started with.
    pub fn release(&self) {
        mask(libc::SIG_SETMASK, &self.before);
    }

    pub fn released<T>(&self, step: impl FnOnce() -> T) -> T {
        self.release();
        let result = step();
        mask(libc::SIG_BLOCK, &blocked_set());
        result
    }

    /// Takes the signals that are pending.
    pub fn take(&self) -> impl Iterator<Item = Received> {
        std::iter::from_fn(|| take(&blocked_set(), false))
    }

    /// Waits for a signal, for one of `others` to be readable, or for the timeout. Says whether one is readable.
    pub fn wait<'a>(
        &'a self,
        others: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Option<Duration>,
    ) -> io::Result<bool> {
        let all = [self.pending.as_fd()].into_iter().chain(others);
        let mut all: Vec<_> = all
            .map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN))
            .collect();
        let timeout = timeout.and_then(|it| Timespec::try_from(it).ok());
        match poll(&mut all, timeout.as_ref()) {
            Ok(_) => Ok(all[1..].iter().any(|it| !it.revents().is_empty())),
            Err(Errno::INTR | Errno::NOMEM) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// A signal that was taken.
pub struct Received(siginfo_t);

/// What one `kill` of several processes has in common for all of them: number, code, sender and value.
pub type Fingerprint = [u8; 32];

impl Received {
    /// Waits for a blocked signal. A stop of this process may end the wait without one.
    pub fn next() -> Option<Self> {
        take(&blocked_set(), true)
    }

    pub fn number(&self) -> c_int {
        self.0.si_signo
    }

    pub fn is_from_kernel(&self) -> bool {
        self.0.si_code > 0
    }

    /// Whether several of its number queue up, where others merge into one.
    pub fn is_real_time(&self) -> bool {
        self.number() > libc::SIGSYS
    }

    /// The process that sent it, if one in our pid namespace did.
    pub fn sender(&self) -> Option<Pid> {
        let has_pid = [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&self.0.si_code);
        // SAFETY: all of the union is initialised, and any bits are an integer.
        let pid = unsafe { self.0.si_pid() };
        Pid::from_raw(pid.max(0)).filter(|_| has_pid)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        // SAFETY: all of the union is initialised, and the pointer is not followed.
        let value = unsafe { self.0.si_value().sival_ptr.addr() };
        let sender = Pid::as_raw(self.sender());
        let [number, code, sender] = [self.number(), self.0.si_code, sender].map(i64::from);
        let words = [number, code, sender, value as i64].map(i64::to_ne_bytes);
        std::array::from_fn(|at| words.as_flattened()[at])
    }

    /// Sends it on. One from `sigqueue` keeps its value and its sender; the kernel lets no other keep its sender.
    pub fn send_to(&self, pid: Pid) -> io::Result<()> {
        let (pid, number) = (pid.as_raw_pid(), self.number());
        // SAFETY: the calls only read the siginfo_t.
        let result = unsafe {
            if self.0.si_code < 0 && self.0.si_code != libc::SI_TKILL {
                libc::syscall(libc::SYS_rt_sigqueueinfo, pid, number, &raw const self.0)
            } else {
                libc::kill(pid, number).into()
            }
        };
        match result {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Whether a signal to our process group reaches `pid`.
pub fn shares_our_group(pid: Pid) -> bool {
    // SAFETY: the calls touch no memory. Unlike rustix's, they allow for the 0 of a group outside our pid namespace.
    unsafe { libc::getpgid(pid.as_raw_pid()) == libc::getpgrp() }
}

/// Stops this process by the blocked `signal` until it is continued, provided that `is_still_due`.
pub fn stop(signal: c_int, is_still_due: impl FnOnce() -> bool) {
    // From here on, a SIGCONT cancels the stop.
    raise(signal);
    if is_still_due() {
        mask(libc::SIG_UNBLOCK, &set_of(signal));
        mask(libc::SIG_BLOCK, &set_of(signal));
    } else {
        discard(signal);
    }
}

/// Takes the blocked `signal` if it is pending.
pub fn discard(signal: c_int) {
    take(&set_of(signal), false);
}

/// Ends this process by `signal`, unless it is pid 1. It is async-signal-safe.
pub fn die_by(signal: c_int) {
    // Our core dump would replace the program's.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the default action runs none of our code, so nothing has to be async-signal-safe.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    mask(libc::SIG_UNBLOCK, &set_of(signal));
    raise(signal);
}

/// Ends this process as the program ended: with its status, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    status.signal().into_iter().for_each(die_by);
    std::process::exit(
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
    )
}

/// All but `SIGBUS`, whose handler reports a mapped file that was cut short. Another fault kills us, blocked or not.
fn blocked_set() -> sigset_t {
    // SAFETY: zeros are a valid set, which is all that the calls write.
    unsafe {
        let mut set = zeroed();
        libc::sigfillset(&mut set);
        libc::sigdelset(&mut set, libc::SIGBUS);
        set
    }
}

fn set_of(signal: c_int) -> sigset_t {
    // SAFETY: zeros are the empty set, which is all that the call writes.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}

/// Returns the mask as it was.
fn mask(how: c_int, set: &sigset_t) -> sigset_t {
    // SAFETY: zeros are a valid set, which is all that the call writes.
    unsafe {
        let mut before = zeroed();
        libc::pthread_sigmask(how, set, &mut before);
        before
    }
}

fn raise(signal: c_int) {
    // SAFETY: raise touches no memory.
    unsafe { libc::raise(signal) };
}

fn take(set: &sigset_t, waits: bool) -> Option<Received> {
    // SAFETY: zeros are a valid time and a valid siginfo_t, which is all that the call writes.
    unsafe {
        let (mut info, no_time) = (zeroed(), zeroed());
        let timeout = if waits { ptr::null() } else { &no_time };
        (libc::sigtimedwait(set, &mut info, timeout) > 0).then_some(Received(info))
    }
}
