//! `fdr record --off-cpu`, on a program with a sleep, a contended mutex and CPU hogs.

use std::fs::File;

use serde_json::Value;

use crate::support::{Scratch, checkout, shared_flags};

const PLANTED: [(&str, &str, &str); 3] = [
    ("sleepy", "sleep", "blocked in a sleep"),
    ("contended", "lock", "blocked on a lock"),
    ("crowded", "preempted", "preempted: it could"),
];

/// The waits are far longer than a loaded machine delays the program, or the supervisor's polling of it.
const COMPILER: &str = "gcc -O1 -pthread -DBLOCKED_MS=1500";

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{COMPILER} -finstrument-functions @off_cpu.c -o app"
    ));
    scratch
}

fn json(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("fdr {line} -f json")).stdout).unwrap()
}

/// The running, blocked, preempted and unknown nanoseconds of the slowest call.
fn split(scratch: &Scratch, log: &str, function: &str) -> [u64; 4] {
    let call = &json(scratch, &format!("slowest {log} {function}"))["calls"][0];
    let parts = ["running_ns", "blocked_ns", "preempted_ns", "unknown_ns"]
        .map(|part| call["off_cpu"][part].as_u64().unwrap());
    let duration = call["duration_ns"].as_u64().unwrap();
    assert!(parts.iter().sum::<u64>().abs_diff(duration) < 4, "{call}");
    parts
}

fn assert_diagnoses(scratch: &Scratch, log: &str, planted: &[(&str, &str, &str)]) {
    for (function, diagnosis, words) in planted {
        let found = json(scratch, &format!("explain {log} {function} --call 1"));
        assert_eq!(found["off_cpu"]["diagnosis"], *diagnosis, "{found}");
        let summary = found["summary"].as_str().unwrap();
        if *function == "crowded" && found["critical_path"][1].is_object() {
            // The log says which thread had the CPU.
            let root = &found["root_cause"];
            assert!(summary.starts_with("crowded was preempted"), "{summary}");
            assert_ne!(root["tid"], found["critical_path"][0]["tid"], "{found}");
        } else {
            assert!(summary.contains(words), "{summary}");
        }
        assert!(!summary.contains("may be a wait"), "{summary}");
    }
}

#[test]
#[ignore = "needs llvm-xray and perf_event_open"]
fn a_sleep_a_mutex_and_a_hog_get_their_own_diagnoses_also_after_a_crash() {
    let scratch = built();
    let ran = scratch.run(
        "fdr record --off-cpu --off-cpu-source perf --size 1M --ring ring --when 'nap>1ms' --no-waits -o log -- ./app crash",
    );
    let worked: u64 = ran.says("SIGKILL").stdout.trim().parse().unwrap();
    scratch.ok("fdr recover --strict ring -o recovered");
    scratch.ok("fdr convert log --format=fdr -o converted");
    for log in ["log", "recovered", "converted"] {
        assert_diagnoses(&scratch, log, &PLANTED);
        scratch.verify_with_llvm(log);
    }
    scratch.ok("llvm-xray-22 account --keep-going log");
    // A rule's snapshot waits for the switches up to its call's end. The first is from while that was still open.
    assert_eq!(split(&scratch, "log.2.fdr", "nap")[3], 0);

    // The kernel's own count of CPU time leaves out interrupts and stolen time, so it may be less.
    let [running, _, preempted, unknown] = split(&scratch, "log", "work");
    assert!(running > worked * 9 / 10 && preempted > running && unknown == 0);
    let table = scratch.ok("fdr slowest log work").stdout;
    assert!(table.contains("preempted"), "{table}");

    let trace = scratch.ok("fdr convert log -f trace_event").stdout;
    let trace: Value = serde_json::from_str(&trace).unwrap();
    let times = |name: &str| -> Vec<f64> {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let named = events.filter(|event| event["name"] == name);
        named.map(|event| event["ts"].as_f64().unwrap()).collect()
    };
    let (call, wait) = (times("nap"), times("blocked: sleep"));
    assert!(call[0] < wait[0] && wait[1] < call[1], "{call:?} {wait:?}");
    scratch.ok("fdr convert log -f perfetto -o trace");
    let trace = std::fs::read(scratch.path("trace")).unwrap();
    assert!(String::from_utf8_lossy(&trace).contains("blocked: lock"));
}

#[test]
#[ignore = "needs llvm-xray and perf_event_open"]
fn a_stream_has_the_states_too() {
    let scratch = built();
    scratch.ok("fdr record --off-cpu --off-cpu-source perf --stream --size 1M -o log -- ./app");
    assert_diagnoses(&scratch, "log", &PLANTED);
    scratch.verify_with_llvm("log");
}

#[test]
#[ignore = "needs perf_event_open"]
fn lost_switches_are_counted_and_their_time_is_unknown() {
    let scratch = built();
    scratch
        .ok("fdr record --off-cpu --off-cpu-source perf --size 4M -o log -- ./app storm")
        .says("could not keep a context switch");
    assert!(scratch.log("log").losses().dropped_switches > 10_000);
    assert!(split(&scratch, "log", "storm")[3] > 0);
    assert!(split(&scratch, "log", "nap")[1] > 1_000_000_000);
}

#[test]
#[ignore = "needs perf_event_open"]
fn switches_that_a_rule_loses_are_counted_without_a_warning() {
    let scratch = built();
    let ran = scratch.ok("fdr record --when 'nap>60s' --size 4M -o log -- ./app storm");
    assert!(!ran.stderr.contains("could not"), "{}", ran.stderr);
    scratch.ok("fdr convert --strict log --format=fdr -o copy");
    for log in ["log", "copy"] {
        assert!(scratch.log(log).losses().dropped_switches > 0);
        scratch.ok(&format!("fdr index --strict {log}"));
    }
}

#[test]
fn without_perf_it_says_so_once_and_finds_long_waits() {
    let scratch = built();
    let ran = scratch.ok("./app deny fdr record --off-cpu --size 1M -o log -- ./app");
    let said = ran.stderr.matches("context switches are not recorded");
    assert_eq!(said.count(), 1, "{}", ran.stderr);
    assert_diagnoses(&scratch, "log", &PLANTED);
    let [_, blocked, _, unknown] = split(&scratch, "log", "work");
    assert!(unknown > 0 && blocked == 0);
}

#[test]
#[ignore = "needs llvm-xray"]
fn without_perf_the_short_preemptions_by_one_hog_add_up() {
    let scratch = built();
    let ran =
        scratch.ok("fdr record --off-cpu --off-cpu-source clock --size 1M -o log -- ./app shared");
    let counted: u64 = ran.stdout.trim().parse().unwrap();
    let parts @ [_, _, preempted, _] = split(&scratch, "log", "toil");
    let bounds = counted * 2 / 3..counted * 101 / 100;
    assert!(bounds.contains(&preempted), "{parts:?} {counted}");
    scratch.verify_with_llvm("log");
    scratch.ok("fdr convert log --format=fdr -o converted");
    assert_eq!(split(&scratch, "converted", "toil"), parts);
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_wait_for_a_cpu_after_a_sleep_is_preempted_time() {
    let scratch = built();
    let ran =
        scratch.ok("fdr record --off-cpu --off-cpu-source perf --size 1M -o log -- ./app late");
    let found = json(&scratch, "slowest log doze --top 100");
    let mut calls = found["calls"].as_array().unwrap().clone();
    calls.sort_by_key(|call| call["start_ns"].as_u64().unwrap());
    let counted: Vec<u64> = ran.stdout.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(calls.len(), counted.len());
    // The sleep of 100 ms is blocked time, and the wait is as long as the kernel has counted.
    let is_told_apart = |(call, &counted): (&Value, &u64)| {
        let part = |name| call["off_cpu"][name].as_u64().unwrap();
        let agrees = part("preempted_ns").abs_diff(counted) < counted / 4;
        counted > 1_000_000 && agrees && part("blocked_ns") > 98_000_000
    };
    assert!(
        calls.iter().zip(&counted).any(is_told_apart),
        "{counted:?} {found}"
    );
}

fn built_with_the_recorder() -> Scratch {
    let scratch = Scratch::new();
    let flags = format!(
        "-DEMBEDDED -finstrument-functions @off_cpu.c {}",
        shared_flags()
    );
    scratch.ok(&format!("{COMPILER} {flags} -o app"));
    scratch
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_program_that_records_itself_has_the_states_of_old_threads_too() {
    let scratch = built_with_the_recorder();
    for mode in ["", "older"] {
        assert_eq!(scratch.ok(&format!("./app {mode}")).stderr, "");
        assert_diagnoses(&scratch, "log", &PLANTED);
        assert_eq!(split(&scratch, "log", "work")[3], 0);
    }
}

#[test]
fn the_following_thread_takes_no_descriptor_and_lets_the_program_end() {
    let ran = built_with_the_recorder().ok("./app deny ./app leave");
    assert_eq!(ran.stdout, "left");
    let said = ran.stderr.matches("context switches are not recorded");
    assert_eq!(said.count(), 1, "{}", ran.stderr);
}

#[test]
fn the_states_of_version_1_are_read() {
    let scratch = Scratch::new();
    for name in ["off-cpu-v1", "off-cpu-clock-v1"] {
        let packed = File::open(checkout(&format!("testdata/formats/{name}.ring.zst"))).unwrap();
        zstd::stream::copy_decode(packed, File::create(scratch.path("ring")).unwrap()).unwrap();
        scratch.ok("fdr recover --strict ring -o recovered");
        let kept = checkout(&format!("testdata/formats/{name}.fdr"));
        std::fs::copy(kept, scratch.path("log")).unwrap();
        assert_diagnoses(&scratch, "recovered", &PLANTED);
        assert_diagnoses(&scratch, "log", &PLANTED);
    }
}

/// The summary for the slowest request of `silent_causes.c`, under a budget.
fn summary_under_a_budget(flags: &str, argument: &str) -> String {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 -finstrument-functions @silent_causes.c -o app");
    scratch.ok(&format!(
        "fdr record --overhead 2% --size 8M {flags} -- ./app {argument}"
    ));
    let found = json(&scratch, "explain run.fdr request --call 1");
    assert_eq!(found["causes"][0]["includes_off"], true, "{found}");
    found["summary"].as_str().unwrap().to_owned()
}

#[test]
fn samples_are_not_advised_for_a_blocked_thread() {
    let summary = summary_under_a_budget("--off-cpu", "sleep");
    assert!(
        summary.contains("blocked") && !summary.contains("--sample"),
        "{summary}"
    );
}

#[test]
fn no_wait_is_suggested_for_a_thread_that_never_blocked() {
    let summary = summary_under_a_budget("--off-cpu", "");
    assert!(
        summary.contains("scan") && !summary.contains("wait"),
        "{summary}"
    );
}

#[test]
fn a_silence_may_be_the_work_of_functions_that_were_off() {
    let summary = summary_under_a_budget("", "");
    assert!(
        summary.contains("scan") && summary.contains("switched off"),
        "{summary}"
    );
}

#[test]
#[ignore = "needs perf_event_open and root"]
fn threads_in_other_pid_namespaces_have_their_states() {
    let scratch = built();
    let without_proc = "unshare --pid --fork --mount sh -c 'umount -l /proc && exec ./app'";
    for (flags, program) in [
        ("perf", "unshare --pid --fork ./app"),
        ("perf --stream", "unshare --pid --fork --mount-proc ./app"),
        ("clock", without_proc),
    ] {
        scratch.ok(&format!(
            "fdr record --off-cpu --off-cpu-source {flags} --size 1M -o log -- {program}"
        ));
        assert_diagnoses(&scratch, "log", &PLANTED);
    }
}
