//! Trace Event JSON.

use fdr_export::Format;
use fdr_fixtures::logs::SQLITE;
use fdr_indexer::Filter;
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{durations, open, open_with_map, write};

#[test]
fn sqlite_shows_its_planted_requests() {
    let mut filter = Filter::default();
    filter.threads = vec![13292];
    let log = open_with_map(SQLITE).cut(&filter).unwrap();
    let trace = write(&log, Format::TraceEvent).strict().text();
    // The trace has one event on each line, and parsing all of them would take long.
    let lines = trace
        .lines()
        .filter(|line| line.contains("\"handle_request\""));
    let events: Vec<Value> = lines
        .map(|line| serde_json::from_str(line.trim_end_matches(',')).unwrap())
        .collect();
    let trace = json!({ "traceEvents": events });
    let mut requests = durations(&trace).remove("handle_request").unwrap();
    requests.sort_unstable();
    assert_eq!(requests.len(), 984);
    assert_eq!(requests[982..], [1_160_699, 1_730_847]);
}

#[test]
fn trace_events_keep_their_order_where_the_clock_steps_back() {
    let mut log = fdr_format::LogBuilder::new(fdr_format::Header::fdr(5, 1_000_000_000, 4096));
    log.begin_block(1, 1, 10_000).enter(1, 0).exit(1, 5000);
    log.add(fdr_format::Record::TscWrap { tick: 11_000 });
    log.enter(2, 0).exit(2, 7000);
    let written = write(&open(&log.finish()), Format::TraceEvent);
    let trace = written.warns("up to 4000 ns late").json();
    let times = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["ts"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(times), [0.0, 5.0, 5.0, 12.0]);
}
