//! Processes that outlive the program, and `fdr record` as pid 1.

use std::fs::{self, File};
use std::io::Write;

use fdr_indexer::{CallStatus, Log};

use crate::rules::triggers;
use crate::support::{GCC, Scratch, counts, wait_until};

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @daemon.c -o daemon"));
    scratch.ok("mkfifo orders");
    scratch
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
fn a_daemon_does_not_replace_a_crash_log() {
    let scratch = follow("", 3, "run.later.fdr");
    assert_eq!(served(&scratch, "run.fdr"), None);
}

#[test]
fn a_stream_goes_on_however_the_program_ends() {
    for (flags, status) in [("--stream", 0), ("--stream", 3), ("--exec --stream", 3)] {
        let scratch = follow(flags, status, "run.fdr");
        wait_until(|| scratch.run("fdr account --strict run.fdr").status.success());
        assert!(!scratch.path("run.later.fdr").exists());
    }
}

/// Each of the daemon's calls has its sleep, and its time on a CPU.
fn assert_has_states(scratch: &Scratch) {
    let listed = scratch.ok("fdr slowest run.fdr serve -f json").stdout;
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let calls = listed["calls"].as_array().unwrap();
    assert_eq!(calls.len(), 3);
    for call in calls {
        let part = |name: &str| call["off_cpu"][name].as_u64().unwrap();
        assert!(
            part("blocked_ns") > 0 && part("running_ns") > 25_000_000,
            "{call}"
        );
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_daemon_has_samples_and_context_switches() {
    let flags = "--sample 500 --sample-source perf --off-cpu --off-cpu-source perf";
    for stream in ["", "--stream"] {
        let scratch = follow(&format!("{flags} {stream}"), 0, "run.fdr");
        wait_until(|| scratch.run("fdr account --strict run.fdr").status.success());
        assert_has_states(&scratch);
        let log = scratch.log("run.fdr");
        let is_serve = |frame| log.code_name(frame).is_some_and(|it| &*it.name == "serve");
        let in_serve = log.samples().filter(|it| it.frames.iter().any(is_serve));
        // Its three calls take 75 periods.
        assert!(in_serve.count() > 35);
    }
}

#[test]
#[ignore = "needs root, for a pid namespace"]
fn as_pid_1_it_reaps_orphans() {
    built().ok("unshare --pid --fork --mount-proc fdr record --size 1M -- ./daemon orphans");
}
