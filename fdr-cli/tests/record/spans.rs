//! A tokio service with the layer for `tracing`, by itself and under `fdr record`.

#[path = "../../../testdata/programs/tokio_service.rs"]
mod service;

use std::collections::BTreeSet;
use std::time::Duration;
use std::{env, fs};

use fdr_indexer::CallStatus;
use pretty_assertions::assert_eq;
use serde_json::{Value, json};
use tracing_subscriber::prelude::*;

use crate::support::*;
use service::{BLOCKS, DELAY, MOVES, REQUESTS, WAITS};

/// A busy machine may stop a poll after it has set its timer, which takes from the wait.
const HALF_DELAY_NS: u64 = DELAY.as_nanos() as u64 / 2;

/// The calling test runs itself as the service, with `before` in front of its command line.
fn serve(mode: &str, before: &str) -> Scratch {
    if let Ok(mode) = env::var("SERVICE_MODE") {
        let layer = match &*mode {
            "embedded" => fdr_tracing::layer_with(
                fdr_tracing::Config::new()
                    .snapshot_when("handle", Duration::from_millis(250))
                    .snapshot_path("run.fdr")
                    .snapshot_at_exit("run.fdr"),
            ),
            _ => fdr_tracing::layer(),
        };
        tracing_subscriber::registry().with(layer).init();
        service::run();
        service::starve();
        std::process::exit(0);
    }
    let (scratch, tests) = (Scratch::new(), env::current_exe().unwrap());
    let line = format!(
        "{before} '{}' {} --exact --nocapture --include-ignored",
        tests.display(),
        std::thread::current().name().unwrap()
    );
    let ran = Ran::from(
        scratch
            .command(&line)
            .env("SERVICE_MODE", mode)
            .output()
            .unwrap(),
    );
    assert!(
        ran.status.success() && !ran.stderr.contains("warning"),
        "{ran:?}"
    );
    scratch
}

fn report(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(
        &scratch
            .ok(&format!("fdr {arguments} --strict -f json"))
            .stdout,
    )
    .unwrap()
}

fn arguments_of(report: &Value) -> BTreeSet<u64> {
    let calls = report["calls"].as_array().unwrap().iter();
    calls
        .map(|call| call["args"][0].as_u64().unwrap())
        .collect()
}

#[track_caller]
fn check_cause(explained: &Value, id: u64, kind: &str, path: &str) {
    let cause = &explained["causes"][0];
    assert_eq!(
        json!([
            explained["verdict"],
            explained["span"]["args"],
            cause["kind"],
            cause["path"]
        ]),
        json!(["explained", [id], kind, [path]]),
        "{explained:#}"
    );
    assert!(cause["extra_ns"].as_u64().unwrap() > HALF_DELAY_NS);
}

fn check_snapshots(scratch: &Scratch) {
    let waits = report(scratch, "explain run.1.fdr");
    check_cause(&waits, WAITS, "waiting", "service::query");
    assert!(waits["longest_wait"]["duration_ns"].as_u64().unwrap() > HALF_DELAY_NS);
    assert_eq!(waits["triggers"][0]["cut_short"], false);
    assert_eq!(
        waits["triggers"][0]["duration_ns"],
        waits["span"]["duration_ns"]
    );

    scratch.ok("fdr report run.1.fdr -o page.html");
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert!(page.contains("was taken because service::handle took more than 250 ms"));
    assert!(page.contains(waits["summary"].as_str().unwrap()));

    let blocks = report(scratch, "explain run.2.fdr");
    check_cause(&blocks, BLOCKS, "running", "service::render");
    assert_eq!(
        blocks["triggers"].as_array().unwrap().len(),
        1,
        "its poll is no trigger"
    );
}

fn check_log(scratch: &Scratch) {
    let all = report(scratch, "slowest run.fdr handle -n 100");
    assert_eq!(arguments_of(&all), (0..REQUESTS).collect());
    for cut in ["-n 2", "--min-duration 250ms", "--function handle -n 2"] {
        let slow = report(scratch, &format!("slowest run.fdr handle {cut}"));
        assert_eq!(arguments_of(&slow), [WAITS, BLOCKS].into(), "{cut}");
    }
    assert_eq!(
        report(scratch, "slowest run.fdr")["complete"],
        3 * REQUESTS + 2
    );

    // What the spans say of their polls is what the calls add up to.
    let polls = report(scratch, "slowest run.fdr handle --polls -n 1000");
    let sum = |report: &Value, field: &str| -> u64 {
        let calls = report["calls"].as_array().unwrap().iter();
        calls.map(|call| call[field].as_u64().unwrap()).sum()
    };
    assert_eq!(polls["complete"], sum(&all, "polls"));
    assert_eq!(polls["incomplete"], 0);
    assert!(sum(&polls, "duration_ns").abs_diff(sum(&all, "running_ns")) <= sum(&all, "polls"));

    let moved = report(scratch, &format!("explain run.fdr handle --arg {MOVES}"));
    assert_eq!(moved["polls_found"], moved["span"]["polls"]);
    let thread = &moved["span"]["tid"];
    let alone = report(
        scratch,
        &format!("explain run.fdr handle --arg {MOVES} --thread {thread}"),
    );
    assert_eq!(alone["verdict"], "polls_missing");

    let starved = report(scratch, "explain run.fdr ping");
    assert_eq!(starved["causes"][0]["kind"], "not_started");
    assert_eq!(
        starved["longest_wait"]["meanwhile"]["function"],
        "service::compact"
    );

    let events = scratch.ok("fdr dump run.fdr").stdout;
    assert!(events.contains(r#"INFO service: cache miss id=11 table="users""#));
    assert_eq!(
        counts(&scratch.log("run.fdr"), CallStatus::Complete)["service::render"],
        REQUESTS
    );
}

#[test]
fn a_service_records_itself_and_its_rule_sees_whole_lifetimes() {
    let scratch = serve("embedded", "");
    check_snapshots(&scratch);
    check_log(&scratch);
}

#[test]
fn a_service_is_recorded_by_fdr_record() {
    let scratch = serve("plain", "fdr record --size 4M --when handle>250ms --");
    check_snapshots(&scratch);
    check_log(&scratch);
}

#[test]
fn a_span_that_is_skipped_has_neither_polls_nor_a_lifetime() {
    let scratch = serve("plain", "fdr record --size 4M --skip query --");
    assert_eq!(
        report(&scratch, "slowest run.fdr")["complete"],
        2 * REQUESTS + 2
    );
    let calls = counts(&scratch.log("run.fdr"), CallStatus::Complete);
    assert!(calls.contains_key("service::handle") && !calls.contains_key("service::query"));
}

#[test]
fn short_polls_are_dropped_and_long_lifetimes_stay() {
    let scratch = serve("plain", "fdr record --size 4M --min-duration 250ms --");
    let slow = report(&scratch, "slowest run.fdr handle");
    assert_eq!(arguments_of(&slow), [WAITS, BLOCKS].into());
    let waits = report(&scratch, &format!("explain run.fdr handle --arg {WAITS}"));
    assert_eq!(waits["verdict"], "polls_missing");
    assert!((1..HALF_DELAY_NS).contains(&waits["span"]["running_ns"].as_u64().unwrap()));
}

#[test]
#[ignore = "needs llvm-xray-22"]
fn llvm_reads_a_log_with_spans() {
    let scratch = serve("embedded", "");
    scratch.verify_with_llvm("run.1.fdr");
    let polls = counts(&scratch.log("run.fdr"), CallStatus::Complete);
    let converted = scratch.ok("llvm-xray-22 convert -f yaml run.fdr").stdout;
    assert_eq!(
        converted.matches("function-exit").count() as u64,
        polls.values().sum::<u64>()
    );
}

#[test]
fn a_log_and_a_ring_of_version_1_keep_their_spans() {
    let scratch = Scratch::new();
    fs::copy(
        checkout("testdata/formats/spans-v1.fdr"),
        scratch.path("run.fdr"),
    )
    .unwrap();
    let packed = fs::File::open(checkout("testdata/formats/spans-v1.ring.zst")).unwrap();
    zstd::stream::copy_decode(packed, fs::File::create(scratch.path("ring")).unwrap()).unwrap();
    check_log(&scratch);
    scratch.ok("fdr recover --strict ring -o run.fdr");
    check_log(&scratch);
}
