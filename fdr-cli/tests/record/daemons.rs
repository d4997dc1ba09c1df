//! Processes that outlive the program, and `fdr record` as pid 1.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use fdr_indexer::{CallStatus, Log};

use crate::rules::triggers;
use crate::support::{GCC, Scratch, counts};

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @daemon.c -o daemon"));
    scratch.ok("mkfifo orders");
    scratch
}

#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn served(scratch: &Scratch, name: &str) -> Option<u64> {
    let log = Log::open(scratch.path(name)).ok()?;
    counts(&log, CallStatus::Complete).get("serve").copied()
}

/// The daemon gets a rule from `ctl` and breaks it, all after `fdr record` has returned.
fn follow(flags: &str, status: i32, last_log: &str) -> Scratch {
    let scratch = built();
    let ran = scratch.run(&format!(
        "fdr record --size 1M {flags} -- ./daemon {status}"
    ));
    assert_eq!(ran.status.code(), Some(status), "{}", ran.stderr);
    ran.says(&format!("writes {last_log}"));
    wait_until(|| scratch.path("pid").exists());
    let pid = fs::read_to_string(scratch.path("pid")).unwrap();
    let mut orders = File::create(scratch.path("orders")).unwrap();
    scratch.ok(&format!("fdr ctl {pid} when 'serve>1ms'"));
    orders.write_all(b"1").unwrap();
    wait_until(|| scratch.path("run.1.fdr").exists());
    assert_eq!(triggers(&scratch.log("run.1.fdr")).len(), 1);
    orders.write_all(b"23").unwrap();
    drop(orders);
    wait_until(|| served(&scratch, last_log) == Some(3));
    scratch
}

#[test]
fn a_daemon_is_supervised_until_it_ends() {
    follow("", 0, "run.fdr");
}

#[test]
fn with_exec_a_daemon_is_streamed_until_it_ends() {
    follow("--exec --stream", 0, "run.fdr");
}

#[test]
fn a_daemon_replaces_neither_a_crash_log_nor_a_stream() {
    for (flags, status) in [("", 3), ("--stream", 0)] {
        let scratch = follow(flags, status, "run.later.fdr");
        assert_eq!(served(&scratch, "run.fdr"), None);
    }
}

#[test]
#[ignore = "needs root, for a pid namespace"]
fn as_pid_1_it_reaps_orphans() {
    built().ok("unshare --pid --fork --mount-proc fdr record --size 1M -- ./daemon orphans");
}
