//! Signal handlers that run traced code while their thread is in mid-record.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

static HANDLED: AtomicU64 = AtomicU64::new(0);
static LEAVES_PER_SIGNAL: AtomicU64 = AtomicU64::new(0);

#[trace]
extern "C" fn handler(_: libc::c_int) {
    fdr_writer::event("in the handler");
    (0..LEAVES_PER_SIGNAL.load(SeqCst)).for_each(|_| leaf());
    HANDLED.fetch_add(1, SeqCst);
}

fn install_handler(leaves: u64) {
    HANDLED.store(0, SeqCst);
    LEAVES_PER_SIGNAL.store(leaves, SeqCst);
    // SAFETY: the handler is async-signal-safe.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as libc::sighandler_t) };
}

/// A scripted clock never takes the fast path.
#[test]
fn a_signal_waits_for_the_end_of_a_slow_path() {
    static ARMED: AtomicBool = AtomicBool::new(false);
    fn interrupting_clock() -> u64 {
        let tick = TICK.replace(TICK.get() + 1);
        if ARMED.swap(false, SeqCst) {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGUSR1) };
        }
        tick
    }
    let _turn = record(roomy().clock(interrupting_clock, 1000));
    install_handler(1);
    ARMED.store(true, SeqCst);
    numbered(1);
    let log = Log::snapshot();
    assert_eq!(
        log.story(),
        "+numbered(1) +handler 'in the handler' +leaf -leaf -handler -numbered"
    );
    assert!(log.items().map(|(tick, _)| tick).is_sorted());
}

#[test]
fn counts_are_exact_under_thousands_of_signals() {
    let _turn = record(roomy());
    install_handler(1);
    // SAFETY: zeros are a valid sigevent, and the timer signals only this thread.
    let timer = unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGUSR1);
        event.sigev_notify_thread_id = libc::gettid();
        let mut timer = std::ptr::null_mut();
        assert_eq!(
            libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer),
            0
        );
        let period = libc::timespec {
            tv_sec: 0,
            tv_nsec: 100_000,
        };
        let times = libc::itimerspec {
            it_interval: period,
            it_value: period,
        };
        libc::timer_settime(timer, 0, &times, std::ptr::null_mut());
        timer
    };
    let mut calls = 0;
    repeat_until(|| {
        (0..1000).for_each(|_| leaf());
        calls += 1000;
        HANDLED.load(SeqCst) >= 3000
    });
    // SAFETY: the timer exists.
    unsafe { libc::timer_delete(timer) };

    let log = Log::snapshot();
    assert_eq!(log.dropped, 0);
    assert_eq!(
        log.events() + log.overwritten,
        calls * 2 + HANDLED.load(SeqCst) * 5
    );
    assert!(log.items().map(|(tick, _)| tick).is_sorted());
}

/// Has a handler make so many calls after each instruction of the fast path in turn, which a timer seldom hits.
/// Gives the log, and the number of all calls.
#[cfg(target_arch = "x86_64")]
fn interrupt_each_instruction(calls_per_signal: u64) -> (Log, u64) {
    const TRAP_FLAG: i64 = 0x100;
    const SYSCALL: [u8; 2] = [0x0F, 0x05];
    static STEPS: AtomicU64 = AtomicU64::new(0);
    static STOPS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

    extern "C" fn step(_: libc::c_int, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
        let step = STEPS.fetch_add(1, SeqCst);
        if STOPS.iter().any(|stop| stop.load(SeqCst) == step) {
            (0..LEAVES_PER_SIGNAL.load(SeqCst)).for_each(|_| numbered(step));
            HANDLED.fetch_add(LEAVES_PER_SIGNAL.load(SeqCst), SeqCst);
        }
        // SAFETY: the thread's next instruction is mapped.
        let next =
            unsafe { (context.uc_mcontext.gregs[libc::REG_RIP as usize] as *const [u8; 2]).read() };
        // A slow path blocks signals, and a blocked trap kills.
        if step == STOPS[1].load(SeqCst) || next == SYSCALL {
            context.uc_mcontext.gregs[libc::REG_EFL as usize] &= !TRAP_FLAG;
        }
    }

    let _turn = record(roomy().buffer_size(1 << 20));
    HANDLED.store(0, SeqCst);
    LEAVES_PER_SIGNAL.store(calls_per_signal, SeqCst);
    // SAFETY: zeros are a valid sigaction, and the handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = step as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut());
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut calls = 0;
    // Unoptimised code has too many instructions to try them all.
    for first in (0..).step_by(if cfg!(debug_assertions) { 17 } else { 1 }) {
        // This call opens the fast path again.
        leaf();
        STEPS.store(0, SeqCst);
        STOPS[0].store(first, SeqCst);
        STOPS[1].store(first + random.u64(1..60), SeqCst);
        // SAFETY: the flag only raises the signal, which has a handler.
        unsafe { std::arch::asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG) };
        leaf();
        // SAFETY: this only clears the flag again.
        unsafe { std::arch::asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !TRAP_FLAG) };
        calls += 2;
        if STEPS.load(SeqCst) <= first {
            break;
        }
    }

    assert!(calls > 40);
    (Log::snapshot(), calls + HANDLED.load(SeqCst))
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_handler_that_overflows_the_queue_drops_whole_calls_and_counts_them() {
    let (log, calls) = interrupt_each_instruction(9000);
    assert!(log.dropped > 0);
    assert_eq!(log.events() + log.overwritten + log.dropped, 2 * calls);
    assert!(!log.story().contains("unwound"));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_handler_may_run_after_any_instruction() {
    let (log, calls) = interrupt_each_instruction(1);
    assert_eq!(log.counts(), [2 * calls, 0, 0]);

    assert!(log.items().map(|(tick, _)| tick).is_sorted());
    assert!(!log.story().contains("unwound"));
}
