//! Output that is a log again.

use std::collections::BTreeMap;

use fdr_export::Format;
use fdr_fixtures::logs::{self, CASES};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support::{durations, json_lines, open, open_with_map, write};

#[test]
fn every_case_has_its_expected_calls_as_a_trace_and_after_each_round_trip() {
    let checked = CASES.par_iter().filter(|case| {
        let (folder, file) = case.path.split_once('/').unwrap();
        let expected: Value =
            serde_json::from_slice(&logs::read(&format!("{folder}/expected.json"))).unwrap();
        let Some(functions) = expected[file].as_array() else {
            return false;
        };
        let figures = |row: &Value| {
            (
                format!("#{}", row["id"]),
                json!([row["count"], row["max"], row["sum"]]),
            )
        };
        let wanted: BTreeMap<_, _> = functions.iter().map(figures).collect();
        let log = open(&logs::read(case.path));
        let copies =
            [Format::Fdr, Format::Yaml, Format::Raw].map(|format| write(&log, format).log());
        for (way, mut log) in [log].into_iter().chain(copies).enumerate() {
            // The expected figures are in ticks.
            log.set_tick_rate(1_000_000_000);
            let trace = write(&log, Format::TraceEvent).json();
            let figures = |(name, all): (&str, Vec<u64>)| {
                (
                    name.to_owned(),
                    json!([all.len(), all.iter().max(), all.iter().sum::<u64>()]),
                )
            };
            let found: BTreeMap<_, _> = durations(&trace).into_iter().map(figures).collect();
            assert_eq!(found, wanted, "{}, way {way}", case.path);
        }
        true
    });
    assert_eq!(checked.count(), 24);
}

#[test]
fn round_trips_keep_every_event_that_the_format_can_hold() {
    let built = [logs::hostile(), logs::two_threads()]
        .into_iter()
        .chain((1..=5).map(logs::every_record));
    let all: Vec<_> = CASES
        .iter()
        .map(|case| logs::read(case.path))
        .chain(built)
        .collect();
    all.par_iter().enumerate().for_each(|(number, log)| {
        let log = open(log);
        let through = |format| json_lines(&write(&log, format).log());
        // Only FDR keeps the log's start, and raw has no names.
        let core = |mut events: Vec<Value>| {
            for event in &mut events {
                event
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| key != "time_ns" && key != "function");
            }
            events
        };
        let mut events = json_lines(&log);
        assert_eq!(through(Format::Fdr), events, "log {number}");
        assert_eq!(
            core(through(Format::Yaml)),
            core(events.clone()),
            "log {number}"
        );
        events.retain(|event| event["function_id"].is_u64());
        assert_eq!(core(through(Format::Raw)), core(events), "log {number}");
    });
}

#[test]
fn fdr_output_carries_the_maps_names() {
    let written = write(&open_with_map("quoted-names/log.xray"), Format::Fdr).strict();
    let trace = write(&written.log(), Format::TraceEvent).strict().json();
    assert!(
        durations(&trace)
            .keys()
            .any(|name| name.contains("operator\"\" _kb")),
        "{trace}"
    );
}

#[test]
fn raw_keeps_the_version_of_a_basic_or_yaml_log() {
    let formats = logs::checkout().join("testdata/formats");
    for (name, version) in [
        ("basic-v1", 1),
        ("basic-v2", 2),
        ("basic-v3", 3),
        ("fdr-v2", 3),
    ] {
        let log = Log::open(formats.join(format!("xray-{name}.xray"))).unwrap();
        let raw = write(&log, Format::Raw).bytes;
        assert_eq!(raw[..4], [version, 0, 0, 0], "{name}");
        if name.starts_with("basic") {
            let yaml = write(&log, Format::Yaml).log();
            assert_eq!(write(&yaml, Format::Raw).bytes, raw, "{name}");
        }
    }
}
