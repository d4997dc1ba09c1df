//! The recorder's own time is shown as such, and not as the program's.

use serde_json::Value;

use crate::support::{CLANG, Scratch, checkout};

fn json(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("fdr {line} -f json")).stdout).unwrap()
}

/// A folder with the sample log of `empty_calls.c`, whose times no load on this machine can change.
fn with_sample() -> Scratch {
    let scratch = Scratch::new();
    let sample = checkout("testdata/formats/cost-v1.fdr.zst");
    std::fs::copy(sample, scratch.path("log")).unwrap();
    scratch
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22"]
fn logs_streams_and_copies_carry_the_cost() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG} @empty_calls.c -o program"));
    for flags in ["", "--stream"] {
        scratch.ok(&format!("fdr record {flags} -o log -- ./program"));
        scratch.verify_with_llvm("log");
        scratch.ok("fdr convert log --format=fdr --function request -o copy");
        let cost = scratch.log("log").event_cost();
        assert!(cost.is_known());
        assert_eq!(scratch.log("copy").event_cost(), cost);
    }
}

#[test]
fn explain_blames_the_work_and_not_the_empty_calls() {
    let found = json(&with_sample(), "explain log request");
    assert_eq!(found["causes"][0]["path"][1], "compute");
    let causes = found["causes"].as_array().unwrap().iter();
    let program: u64 = causes.map(|it| it["extra_ns"].as_u64().unwrap()).sum();
    let time = |field: &str| found[field].as_u64().unwrap();
    let extra = time("slow_ns") - time("typical_ns");
    assert!(time("recorder_ns") > program);
    assert!(extra.abs_diff(program + time("recorder_ns")) < extra / 50);
}

#[test]
fn stacks_give_the_cost_a_root_of_its_own() {
    let folded = with_sample().ok("fdr convert log -f folded").stdout;
    let time = |name: &str| -> u64 {
        let lines = folded.lines().filter(|line| line.contains(name));
        lines
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap())
            .sum()
    };
    assert!(time("compute") > 2 * time("chatter"), "{folded}");
    assert!(time("[recorder]") > time("main"), "{folded}");
}

#[test]
fn account_keeps_the_measured_times_and_gives_our_part() {
    let scratch = with_sample();
    let (found, cost) = (
        json(&scratch, "account log"),
        scratch.log("log").event_cost(),
    );
    let time = |name: &str, field: &str| {
        let mut rows = found["functions"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == name).unwrap()[field]
            .as_u64()
            .unwrap()
    };
    assert!(time("chatter", "sum_ns") > 2 * time("compute", "sum_ns"));
    assert!(time("chatter", "recorder_ns") > time("chatter", "sum_ns") / 2);
    assert!(time("chatter", "recorder_self_ns") > time("chatter", "self_ns") / 2);
    // `main` spans every core's share of the log.
    let calls = ["empty", "chatter", "compute", "request"].map(|name| time(name, "count"));
    let ticks = cost.part_of(u64::MAX, 1 + 2 * calls.iter().sum::<u64>());
    assert_eq!(
        time("main", "recorder_ns"),
        scratch.log("log").clock().nanoseconds(ticks)
    );
}
