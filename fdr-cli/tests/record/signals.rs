//! Each signal reaches the program once, whoever it was addressed to.

use std::io::Write;

use libc::{SIGCONT, SIGHUP, SIGKILL, SIGRTMIN, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR2};
use pretty_assertions::assert_eq;

use crate::supervised::{Supervised, kill, state, status_field};
use crate::support::wait_until;

#[test]
fn a_signal_to_fdr_or_to_its_group_arrives_once() {
    for argument in ["", "setsid"] {
        let run = Supervised::start("", argument);
        for signal in [SIGTERM, SIGHUP, SIGRTMIN()] {
            for target in [run.pid, -run.pid] {
                kill(target, signal);
                assert_eq!(run.next(), (signal, 0));
                assert_eq!(run.rest(), [], "{argument} {signal} {target}");
            }
        }
        kill(run.pid, SIGSEGV);
        assert_eq!(run.rest(), [(SIGSEGV, 0)]);
    }
}

#[test]
fn a_signal_to_each_process_in_turn_arrives_once() {
    for argument in ["", "setsid"] {
        let run = Supervised::start("", argument);
        let all = [vec![run.pid], run.children()].concat();
        // So that the test's own pace does not count.
        kill(run.pid, SIGSTOP);
        wait_until(|| state(run.pid) == Some('T'));
        all.iter().for_each(|&pid| kill(pid, SIGTERM));
        assert_eq!(run.next(), (SIGTERM, 0));
        kill(run.pid, SIGCONT);
        assert_eq!(run.rest(), [], "{argument}");
    }
}

#[test]
fn real_time_signals_keep_their_number_order_and_values() {
    let run = Supervised::start("", "");
    let sent: Vec<_> = (1..=500).map(|value| (SIGRTMIN(), value)).collect();
    for &(signal, value) in &sent {
        let sival_ptr = std::ptr::without_provenance_mut(value as usize);
        // SAFETY: the pointer is only a number.
        let result = unsafe { libc::sigqueue(run.pid, signal, libc::sigval { sival_ptr }) };
        assert_eq!(result, 0);
    }
    assert_eq!(run.rest(), sent);

    for target in [run.pid, -run.pid].repeat(250) {
        kill(target, SIGRTMIN());
    }
    assert_eq!(run.rest().len(), 500);
}

#[test]
fn sigusr2_takes_a_snapshot_and_reaches_only_a_program_that_handles_it() {
    for (argument, arrivals) in [("catch", 1), ("sigwait", 1), ("signalfd", 1), ("", 0)] {
        let run = Supervised::start("", argument);
        kill(run.pid, SIGUSR2);
        assert_eq!(run.rest(), [(SIGUSR2, 0)].repeat(arrivals), "{argument}");
        wait_until(|| run.scratch.path("run.1.fdr").exists());
    }
}

#[test]
fn sigusr2_spares_a_program_that_blocks_everything_for_a_while() {
    let mut run = Supervised::start("", "block-all");
    kill(run.pid, SIGUSR2);
    kill(run.pid, SIGRTMIN());
    wait_until(|| status_field(run.program, "ShdPnd").unwrap() != "0".repeat(16));
    run.started.stdin.take().unwrap().write_all(b"x").unwrap();
    assert_eq!(run.started.wait().unwrap().code(), Some(7));
}

#[test]
fn the_job_stops_and_continues_with_the_program() {
    let run = Supervised::start("", "");
    for target in [-run.pid, run.pid] {
        kill(target, SIGTSTP);
        wait_until(|| [run.pid, run.program].map(state) == [Some('T'); 2]);
        kill(target, SIGCONT);
        assert_eq!(run.rest(), []);
    }

    kill(-run.pid, SIGSTOP);
    wait_until(|| [run.pid, run.program].map(state) == [Some('T'); 2]);
    kill(run.pid, SIGCONT);
    assert_eq!(run.rest(), []);
    kill(-run.pid, SIGRTMIN());
    assert_eq!(run.rest(), [(SIGRTMIN(), 0)]);

    kill(run.program, SIGSTOP);
    wait_until(|| state(run.program) == Some('T'));
    kill(run.program, SIGCONT);
    assert_eq!(run.rest(), []);

    let run = Supervised::start("", "catch-stop");
    kill(-run.pid, SIGTSTP);
    assert_eq!(run.rest(), [(SIGTSTP, 0)]);
}

#[test]
fn no_helper_outlives_fdr_or_answers_to_its_name() {
    for is_killed in [false, true] {
        let mut run = Supervised::start("", "");
        let mut helpers = run.children();
        helpers.retain(|&pid| pid != run.program);
        assert!(!helpers.is_empty());
        for pid in &helpers {
            wait_until(|| {
                let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
                !(read("comm") + &read("cmdline")).contains("fdr")
            });
        }
        if is_killed {
            kill(run.pid, SIGKILL);
        }
        run.started.wait().unwrap();
        for pid in helpers {
            wait_until(|| state(pid).is_none_or(|state| is_killed && state == 'Z'));
        }
    }
}
