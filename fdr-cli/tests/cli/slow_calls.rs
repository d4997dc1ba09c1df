//! `fdr slowest` and `fdr explain`, on the SQLite service's planted requests.

use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::run::{fdr, items};

const SQLITE: &str = "sqlite-tail/log.xray.zst -m sqlite-tail/map.yaml";

#[test]
fn the_six_planted_requests_are_the_slowest() {
    let found = fdr(&format!("slowest {SQLITE} handle_request -n 6 -f json")).json();
    let calls = items(&found["calls"])
        .iter()
        .map(|call| json!([call["args"][0], call["tid"], call["duration_ns"]]));
    let planted = json!([
        [1001362, 13292, 1730847],
        [1499, 13291, 1652240],
        [2001225, 13293, 1600954],
        [2000725, 13293, 1307978],
        [1000862, 13292, 1160699],
        [999, 13291, 1064615]
    ]);
    assert_eq!(Value::from_iter(calls), planted);
    assert_eq!(
        (&found["complete"], &found["incomplete"]),
        (&json!(2950), &json!(3))
    );
    let last_bucket = items(&found["histogram"]).last().unwrap();
    assert_eq!(
        last_bucket,
        &json!({"from_ns": 1000000, "to_ns": 2000000, "count": 6})
    );
}

#[test]
fn the_table_scan_is_the_cause() {
    let found = fdr(&format!(
        "explain {SQLITE} handle_request --above 1ms -f json"
    ))
    .json();
    let causes = items(&found["causes"]);
    assert_eq!(
        causes[0]["path"],
        json!([
            "handle_request",
            "run_query",
            "sqlite3_step",
            "sqlite3VdbeExec"
        ])
    );
    let lower = causes
        .iter()
        .find(|cause| items(&cause["path"]).last().unwrap() == "lowerFunc")
        .unwrap();
    assert_eq!(
        (&lower["extra_calls"], &lower["kind"]),
        (&json!(2001), &json!("new_path"))
    );
    assert_eq!(
        (&found["slow_calls"], &found["groups"]),
        (&json!(6), &json!([]))
    );
}

#[test]
fn by_default_the_planted_requests_are_told_from_the_noise() {
    let text = fdr(&format!("explain {SQLITE} handle_request")).text();
    let (planted, noise) = text.split_once("\n2. ").unwrap();
    assert!(
        planted.contains("\n1. 6 calls") && planted.contains("lowerFunc is called 2,001 times"),
        "{text}"
    );
    assert!(
        noise.contains("preemption") && !noise.contains("lowerFunc"),
        "{text}"
    );
    let found = fdr(&format!("explain {SQLITE} handle_request -f json")).json();
    let noise = &found["groups"][1];
    assert_eq!(noise["kind"], "scattered_pauses");
    assert!(noise["slow_calls"].as_u64() >= Some(70), "{text}");
}

#[test]
fn a_start_from_slowest_chooses_that_call() {
    let table = fdr(&format!("slowest {SQLITE} handle_request -n 1")).text();
    let start = table
        .lines()
        .nth(3)
        .unwrap()
        .split_whitespace()
        .nth(3)
        .unwrap();
    let found = fdr(&format!(
        "explain {SQLITE} handle_request --at {start} -f json"
    ))
    .json();
    assert_eq!(
        (&found["slowest"][0]["args"], &found["slow_calls"]),
        (&json!([1001362]), &json!(1))
    );
}

#[test]
fn several_logs_are_matched_by_name_and_rate() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, id: u32, rate: u64, ticks: u64| {
        let record = |kind, tsc| {
            format!(
                "- {{ func-id: {id}, function: work, cpu: 0, thread: 1, kind: {kind}, tsc: {tsc} }}\n"
            )
        };
        let records = record("function-enter", 0) + &record("function-exit", ticks);
        let path = folder.path().join(name);
        std::fs::write(
            &path,
            format!("header: {{ cycle-frequency: {rate} }}\nrecords:\n{records}"),
        )
        .unwrap();
        path.display().to_string()
    };
    let (a, b) = (
        write("a.yaml", 1, 1_000_000_000, 700),
        write("b.yaml", 9, 2_000_000_000, 1600),
    );
    let found = fdr(&format!("slowest {a} {b} work -f json")).json();
    let calls = items(&found["calls"])
        .iter()
        .map(|call| json!([call["log"], call["duration_ns"]]));
    assert_eq!(Value::from_iter(calls), json!([[b, 800], [a, 700]]));
}

#[test]
fn what_cannot_be_explained_is_said() {
    let small = "flame-inclusive/log.xray -m flame-inclusive/map.yaml";
    assert!(
        fdr(&format!("explain {small} bake"))
            .text()
            .contains("too few calls")
    );
    fdr(&format!("explain {small} bak")).exits(1).says("bake()");
    fdr(&format!("explain {small} bake --call 3"))
        .exits(1)
        .says("no complete call");
    fdr(&format!("explain {small}"))
        .exits(2)
        .says("name the function");
    fdr(&format!("explain {small} bake --above p100"))
        .exits(2)
        .says("percentile");
    fdr(&format!("explain {small} bake --above 1ms --call 1")).exits(2);
    assert_eq!(
        fdr("slowest nothing-recorded/log.xray")
            .says("no calls")
            .text(),
        "All functions: 0 complete calls\n"
    );
}

#[test]
fn cuts_that_spoil_the_comparison_are_pointed_out() {
    fdr(&format!(
        "explain {SQLITE} handle_request --min-duration 100us"
    ))
    .says("drops typical calls");
    let text = fdr(&format!(
        "explain {SQLITE} handle_request --function lowerFunc"
    ))
    .text();
    assert!(text.contains("There are no calls to compare"), "{text}");
}

#[test]
fn a_count_beyond_the_limit_lists_every_call_of_a_smaller_log() {
    let found = fdr(&format!(
        "slowest {SQLITE} handle_request -n 2000000 -f json"
    ))
    .json();
    assert_eq!(items(&found["calls"]).len(), 2950);
}

#[test]
fn a_root_is_refused_for_a_log_that_has_only_calls() {
    fdr(&format!("tree {SQLITE} --root handle_request"))
        .exits(2)
        .says("--function");
}
