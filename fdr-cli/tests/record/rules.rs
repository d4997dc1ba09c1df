//! Snapshots by rule and by hand, and `fdr explain SNAPSHOT`.

use std::fs;

use fdr_indexer::{CallStatus, Log, Trigger};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{CLANG, GCC, Scratch, wait_until};

/// A slow request sleeps for 500 ms. A quick one takes microseconds, and no preemption brings it near this limit.
const RULE: &str = "--when 'handle_request>400ms'";

fn requests(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @requests.c -o requests"));
    scratch
}

fn snapshots(scratch: &Scratch) -> Vec<Log> {
    let names = (1..).map(|number| format!("run.{number}.fdr"));
    names
        .take_while(|name| scratch.path(name).exists())
        .map(|name| scratch.log(&name))
        .collect()
}

pub fn triggers(log: &Log) -> &[Trigger] {
    &log.snapshot().unwrap().triggers
}

/// How many complete calls the log has inside the trigger's call.
fn callees(log: &Log, trigger: &Trigger) -> usize {
    let thread = log
        .threads()
        .iter()
        .find(|thread| thread.tid() == trigger.tid)
        .unwrap();
    let calls: Vec<_> = thread
        .calls()
        .filter(|call| call.status == CallStatus::Complete)
        .collect();
    let call = calls
        .iter()
        .find(|call| (call.start_tick, call.end_tick) == (trigger.start_tick, trigger.end_tick))
        .unwrap();
    assert_eq!(call.cut_short, trigger.cut_short);
    calls
        .iter()
        .filter(|callee| callee.parent == Some(call.id))
        .count()
}

fn check_whole_under_a_flood(compiler: &str) -> Scratch {
    let scratch = requests(compiler);
    let ran = scratch.ok(&format!(
        "fdr record --size 256K {RULE} -- ./requests 4 150 2 5000"
    ));
    ran.says("wrote run.4.fdr by rule handle_request>400ms: a call took")
        .says("next: fdr explain run.1.fdr");
    let found: Vec<Vec<_>> = snapshots(&scratch)
        .iter()
        .map(|log| {
            triggers(log)
                .iter()
                .map(|trigger| (trigger.cut_short, callees(log, trigger)))
                .collect()
        })
        .collect();
    assert_eq!(found, [[(false, 5001)]; 4]);
    scratch
}

#[test]
fn each_slow_call_is_whole_though_the_ring_wraps_at_once() {
    check_whole_under_a_flood(GCC);
}

#[test]
#[ignore = "needs LLVM 22"]
fn sleds_trigger_too_and_llvm_reads_the_snapshots() {
    let scratch = check_whole_under_a_flood(CLANG);
    for number in 1..=4 {
        scratch.verify_with_llvm(&format!("run.{number}.fdr"));
    }
}

#[test]
fn a_call_larger_than_the_ring_is_marked_as_cut_short() {
    let scratch = requests(GCC);
    scratch
        .ok(&format!(
            "fdr record --size 256K {RULE} -- ./requests 1 0 0 100000"
        ))
        .says("1 call cut short");
    let log = scratch.log("run.1.fdr");
    assert!(triggers(&log)[0].cut_short);
    assert!(callees(&log, &triggers(&log)[0]) > 4000);
    assert!(
        scratch
            .ok("fdr explain run.1.fdr")
            .stdout
            .contains("Began before the oldest record")
    );
}

#[test]
fn explain_needs_only_the_snapshot_and_the_trigger_survives_conversion() {
    let scratch = requests(GCC);
    scratch.ok(&format!("fdr record {RULE} -- ./requests 1 0 0 3"));
    let text = scratch.ok("fdr explain run.1.fdr").stdout;
    assert!(
        text.starts_with("This snapshot was taken because handle_request took more than 400"),
        "{text}"
    );
    let json: serde_json::Value =
        serde_json::from_str(&scratch.ok("fdr explain run.1.fdr -f json").stdout).unwrap();
    assert_eq!(
        json["causes"][0]["path"],
        serde_json::json!(["handle_request", "wait_for_disk"])
    );
    assert_eq!(json["triggers"][0]["duration_ns"], json["slow_ns"]);

    scratch.ok("fdr convert --format=fdr run.1.fdr -o copy.fdr");
    assert_eq!(
        triggers(&scratch.log("copy.fdr")),
        triggers(&scratch.log("run.1.fdr"))
    );
    assert!(
        scratch
            .ok("fdr dump copy.fdr")
            .stdout
            .contains("<Trigger: #")
    );
    assert_eq!(
        scratch
            .run("fdr explain run.fdr")
            .says("no rule of `fdr record --when` triggered run.fdr")
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn the_limits_hold_and_missed_triggers_reach_the_log_and_the_summary() {
    let scratch = requests(GCC);
    let missed = || scratch.log("run.fdr").snapshot().unwrap().missed_triggers;
    scratch
        .ok(&format!(
            "fdr record {RULE} --max-snapshots 1 -- ./requests 3 0 0 3"
        ))
        .says("missed 2 triggers: --max-snapshots is 1");
    assert_eq!((snapshots(&scratch).len(), missed()), (1, 2));
    // Each request adds 80 KB to the ring.
    scratch
        .ok(&format!(
            "fdr record {RULE} --max-snapshot-bytes 200K -- ./requests 3 0 0 5000"
        ))
        .says("missed 2 triggers: --max-snapshot-bytes");
    assert_eq!((snapshots(&scratch).len(), missed()), (1, 2));
}

#[test]
fn every_trigger_of_a_rule_that_always_fires_is_listed_or_counted() {
    let scratch = requests(GCC);
    scratch
        .ok("fdr record --size 1M --when 'step>0ns' --when 'wait*>1ms' -- ./requests 2 0 0 100000");
    let listed: usize = snapshots(&scratch)
        .iter()
        .map(|log| triggers(log).len())
        .sum();
    let missed = scratch.log("run.fdr").snapshot().unwrap().missed_triggers;
    assert_eq!(listed as u64 + missed, 2 * (100_000 + 20 * 3 + 1));
}

#[test]
fn an_earlier_runs_snapshots_are_set_aside_and_other_files_are_left_alone() {
    let scratch = requests(GCC);
    scratch.ok(&format!("fdr record {RULE} -- ./requests 3 0 0 3"));
    fs::write(scratch.path("run.1.fdr"), "notes").unwrap();
    scratch
        .ok(&format!("fdr record {RULE} -- ./requests 1 0 0 3"))
        .says("added .old to 2 snapshots")
        .says("next: fdr explain run.2.fdr");
    assert_eq!(fs::read(scratch.path("run.1.fdr")).unwrap(), b"notes");
    assert!(!scratch.path("run.3.fdr").exists());
    assert_eq!(triggers(&scratch.log("run.3.fdr.old")).len(), 1);
}

#[test]
fn a_pattern_that_matches_nothing_gets_the_nearest_names() {
    let scratch = requests(GCC);
    let ran = scratch.ok("fdr record --when 'handle_requst>1ms' --skip 'stp*' --skip noise --skip main -- ./requests 1 0 1 3");
    let ran = ran
        .says("no function matches `handle_requst`; the nearest: `handle_request`")
        .says("no function matches `stp*`; the nearest: `step`");
    assert_eq!(ran.stderr.matches("no function matches").count(), 2);
    scratch
        .ok("fdr record --only handel_request -- ./requests 1 0 0 3")
        .says("the nearest: `handle_request`");
}

#[test]
fn a_signal_takes_a_snapshot_by_hand() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @rounds.c -o rounds"));
    let mut running =
        crate::stream::Paused::start(&scratch, "fdr record -- ./rounds 1 100 2 pause");
    running.run_round();
    kill_process(Pid::from_child(&running.fdr), Signal::USR2).unwrap();
    wait_until(|| scratch.path("run.1.fdr").exists());
    running.finish().says("wrote run.1.fdr by hand");
    assert_eq!(
        crate::support::counts(&scratch.log("run.1.fdr"), CallStatus::Complete)["step"],
        100
    );
}

#[test]
fn every_snapshot_of_a_writer_that_fell_behind_can_be_explained() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @burst.c -o burst"));
    scratch.ok("fdr record --size 256K --when 'handle>25ms' -- ./burst");
    let logs = snapshots(&scratch);
    assert!(logs.iter().flat_map(triggers).count() >= 2);
    assert!(logs.iter().flat_map(triggers).any(|it| it.cut_short));
    for number in 1..=logs.len() {
        scratch.ok(&format!("fdr explain run.{number}.fdr"));
    }
}

/// Runs it on one CPU, so that the saver's bursts are all on the program's.
fn on_one_cpu(flags: &str, program: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @just_too_slow.c -o app"));
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim();
    let cpu = allowed.split(['-', ',', '\n']).next().unwrap();
    let line = format!("taskset -c {cpu} fdr record --size 8M {flags} -- {program}");
    let said = scratch.ok(&line).stderr;
    (scratch, said)
}

#[test]
fn a_call_that_is_just_too_slow_during_a_save_gets_its_snapshot() {
    let (scratch, said) = on_one_cpu("--when 'slow_request>7ms' --max-snapshots 200", "./app");
    let listed = snapshots(&scratch)
        .into_iter()
        .map(|it| triggers(&it).len());
    assert_eq!(listed.sum::<usize>(), 100, "{said}");
}

#[test]
#[ignore = "needs root, for a pid namespace"]
fn our_own_delays_are_known_in_any_pid_namespace() {
    // A single burst takes a quick request over this limit.
    let rules = "--when 'slow_request>7ms' --when 'quick_request>110us'";
    for program in ["./app busy", "unshare --pid --fork ./app busy"] {
        let (_, said) = on_one_cpu(rules, program);
        assert!(said.contains("took no snapshot for"), "{said}");
    }
}
