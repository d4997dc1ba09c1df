//! `fdr record --stream`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use fdr_indexer::{CallStatus, Log, Thread};
use rustix::process::{Pid, Signal, kill_process};

use crate::rules::triggers;
use crate::support::{CLANG, GCC, Ran, Scratch, counts, named};

/// `rounds ... pause` under `fdr record`, between two rounds.
pub struct Paused {
    pub fdr: Child,
    lines: BufReader<ChildStdout>,
}

impl Paused {
    pub fn start(scratch: &Scratch, line: &str) -> Self {
        let mut command = scratch.command(line);
        let mut fdr = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(fdr.stdout.take().unwrap());
        let mut paused = Self { fdr, lines };
        assert_eq!(paused.read_line(), "ready\n");
        paused
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        line
    }

    /// Returns what the program says after it.
    pub fn run_round(&mut self) -> String {
        self.fdr.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.read_line()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.fdr), signal).unwrap();
    }

    pub fn finish(self) -> Ran {
        let ran = Ran::from(self.fdr.wait_with_output().unwrap());
        assert!(ran.status.success(), "{ran:?}");
        ran
    }
}

pub fn rounds(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @rounds.c -o rounds"));
    scratch
}

/// The events that the log holds, and those that it says were lost.
fn kept_and_lost(scratch: &Scratch) -> (u64, u64) {
    let log = scratch.log("run.fdr");
    let kept = log
        .threads()
        .iter()
        .flat_map(Thread::events)
        .filter(|event| matches!(event.kind, fdr_indexer::EventKind::Function { .. }));
    let dump = scratch.ok("fdr dump run.fdr").stdout;
    let numbers = dump.split("overwritten events = ").skip(1).map(|rest| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    });
    (kept.count() as u64, numbers.sum())
}

fn check_all_there(log: &Log, threads: u64, steps: u64) {
    assert_eq!(
        counts(log, CallStatus::Complete),
        named([
            ("main", 1),
            ("late", 1),
            ("work", threads),
            ("step", threads * steps)
        ])
    );
    assert_eq!(log.warnings(), []);
}

#[test]
fn every_call_reaches_the_log_through_a_small_ring_and_rules_still_work() {
    let scratch = rounds(GCC);
    let ran = scratch.ok("fdr record --stream --size 256K --when 'late>50ms' --when 'work>1us' -- ./rounds 4 20000 3");
    assert!(!ran.stderr.contains("overwritten"), "{}", ran.stderr);
    check_all_there(&scratch.log("run.fdr"), 12, 20_000);
    assert!(!triggers(&scratch.log("run.1.fdr")).is_empty());
}

#[test]
fn threads_that_have_long_lost_their_slots_are_not_counted_as_lost() {
    let scratch = rounds(GCC);
    scratch.ok("fdr record --stream --size 256K -- ./rounds 8 10 300");
    check_all_there(&scratch.log("run.fdr"), 2400, 10);
    assert_eq!(kept_and_lost(&scratch), (2 * (2 + 2400 * 11), 0));
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_a_stream_of_sleds() {
    let scratch = rounds(CLANG);
    scratch.ok("fdr record --stream --size 256K -- ./rounds 3 20000 2");
    check_all_there(&scratch.log("run.fdr"), 6, 20_000);
    scratch.verify_with_llvm("run.fdr");
    // Its `account` misorders a thread with more than 16 blocks.
    scratch.ok("fdr record --stream --size 256K -- ./rounds 3 1000 20");
    assert!(
        scratch
            .ok("llvm-xray-22 account run.fdr")
            .stdout
            .contains(" 60000 ")
    );
}

#[test]
fn while_the_drainer_is_stopped_the_program_overwrites_and_the_losses_are_counted() {
    let scratch = rounds(GCC);
    let mut running = Paused::start(
        &scratch,
        "fdr record --stream --size 256K -- ./rounds 2 50000 3 pause",
    );
    running.run_round();
    running.signal(Signal::STOP);
    assert_eq!(running.run_round(), "ready\n");
    running.signal(Signal::CONT);
    running.finish().says("overwritten");
    let (kept, lost) = kept_and_lost(&scratch);
    assert!(lost > 100_000 && kept > 200_000, "{kept} {lost}");
    assert_eq!(kept + lost, 2 * (2 + 6 * 50_001));
}

#[test]
fn if_fdr_is_killed_the_program_goes_on_and_the_log_has_what_was_written() {
    let scratch = rounds(GCC);
    let mut running = Paused::start(
        &scratch,
        "fdr record --stream --size 256K -- ./rounds 2 50000 2 pause",
    );
    running.run_round();
    running.signal(Signal::KILL);
    assert_eq!(running.run_round(), "done\n");
    running.fdr.wait().unwrap();
    let log = scratch.log("run.fdr");
    assert!(counts(&log, CallStatus::Complete)["step"] > 50_000);
    assert!(!log.warnings().is_empty());
}

#[test]
fn a_full_disk_ends_the_log_but_not_the_program() {
    let scratch = rounds(GCC);
    let ran = scratch.run("fdr record --stream --size 256K -o /dev/full -- ./rounds 2 100000 1");
    let ran = ran.says("/dev/full ends early").says("No space left");
    assert_eq!(
        (ran.stdout.as_str(), ran.status.code()),
        ("done\n", Some(1))
    );
}

#[test]
fn a_log_that_cannot_grow_is_closed_with_its_losses() {
    let scratch = rounds(GCC);
    let mut running = Paused::start(
        &scratch,
        "fdr record --stream --size 256K -- ./rounds 2 100000 1 pause",
    );
    let limit = rustix::process::Rlimit {
        current: Some(1_000_000),
        maximum: None,
    };
    rustix::process::prlimit(
        Some(Pid::from_child(&running.fdr)),
        rustix::process::Resource::Fsize,
        limit,
    )
    .unwrap();
    assert_eq!(running.run_round(), "done\n");
    Ran::from(running.fdr.wait_with_output().unwrap()).says("run.fdr ends early");
    let (kept, lost) = kept_and_lost(&scratch);
    assert!(kept > 100_000);
    assert_eq!(kept + lost, 2 * (2 + 2 * 100_001));
    assert_eq!(scratch.log("run.fdr").warnings(), []);
}
