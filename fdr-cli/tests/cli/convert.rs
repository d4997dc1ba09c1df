//! `fdr convert`.

use std::collections::BTreeMap;

use pretty_assertions::assert_eq;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::logs::{self, CASES, HOSTILE_TEXT, SQLITE};
use crate::run::{fdr, fdr_command, fdr_on, function_lines, items, run};

/// [`logs::BINARY_PAYLOAD`] in Base64.
const ENCODED_PAYLOAD: &str = "AP/DJyIK";

fn json_lines(log: &[u8], flags: &str) -> Vec<Value> {
    let text = fdr_on(log, &format!("convert -f jsonl {flags}")).text();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn csv_rows(log: &[u8]) -> Vec<BTreeMap<String, String>> {
    let text = fdr_on(log, "convert -f csv").bytes();
    csv::Reader::from_reader(text.as_slice())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// The nanoseconds of each complete call in a trace, by name. Expects every `B` to have its `E`.
fn durations(trace: &Value) -> BTreeMap<&str, Vec<u64>> {
    let mut stacks = BTreeMap::<u64, Vec<&Value>>::new();
    let mut durations = BTreeMap::<_, Vec<_>>::new();
    let time = |event: &Value| (event["ts"].as_f64().unwrap() * 1000.0).round() as u64;
    for event in items(&trace["traceEvents"]) {
        let stack = stacks.entry(event["tid"].as_u64().unwrap()).or_default();
        if event["ph"] == "B" {
            stack.push(event);
        } else if event["ph"] == "E" {
            let begin = stack.pop().unwrap();
            assert_eq!(begin["name"], event["name"]);
            if event["args"]["status"].is_null() {
                durations
                    .entry(event["name"].as_str().unwrap())
                    .or_default()
                    .push(time(event) - time(begin));
            }
        }
    }
    assert!(stacks.values().all(Vec::is_empty));
    durations
}

#[test]
fn every_case_has_its_records_in_every_format() {
    CASES.par_iter().for_each(|case| {
        let log = logs::read(case.path);
        let yaml = fdr_on(&log, "convert -f yaml");
        assert_eq!(
            yaml.warnings().is_empty(),
            case.warning.is_none(),
            "{}: {}",
            case.path,
            yaml.stderr
        );
        let counts = [
            function_lines(&yaml.text()).len(),
            json_lines(&log, "")
                .iter()
                .filter(|line| line["function_id"].is_u64())
                .count(),
            csv_rows(&log)
                .iter()
                .filter(|row| !row["function_id"].is_empty())
                .count(),
        ];
        assert_eq!(counts, [case.function_records; 3], "{}", case.path);
    });
}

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
        let log = logs::read(case.path);
        let copies = ["fdr", "yaml", "raw"]
            .map(|format| fdr_on(&log, &format!("convert -f {format}")).bytes());
        for (way, log) in [&log].into_iter().chain(&copies).enumerate() {
            // The expected figures are in ticks.
            let trace = fdr_on(log, "convert -f trace_event --tick-rate 1000000000").json();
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
        let through = |format| json_lines(&fdr_on(log, &format!("convert {format}")).bytes(), "");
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
        let mut events = json_lines(log, "");
        assert_eq!(through("-f fdr"), events, "log {number}");
        assert_eq!(
            core(through("-f yaml")),
            core(events.clone()),
            "log {number}"
        );
        events.retain(|event| event["function_id"].is_u64());
        assert_eq!(core(through("-f raw")), core(events), "log {number}");
    });
}

#[test]
fn sqlite_comes_out_whole_and_in_time_order() {
    let raw = fdr(&format!("convert --strict {SQLITE}")).bytes();
    let records = raw[32..].chunks(32).filter(|record| record[0] == 0);
    let ticks: Vec<u64> = records
        .map(|record| u64::from_le_bytes(record[8..16].try_into().unwrap()))
        .collect();
    assert_eq!(
        (ticks.len(), raw.len() / 32),
        (1_168_846, 1 + 1_168_846 + 2950)
    );
    assert!(ticks.is_sorted());
}

#[test]
fn sqlite_shows_its_planted_requests() {
    let trace = fdr(&format!(
        "convert -f trace_event -m sqlite-tail/map.yaml --strict --thread 13292 {SQLITE}"
    ))
    .text();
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
fn a_name_in_csv_is_no_formula() {
    for (name, in_csv) in [("=1+1", "'=1+1"), (" @x", "' @x"), ("@(2a9d0)", "@(2a9d0)")] {
        assert_eq!(csv_rows(&logs::one_call(name))[0]["function"], in_csv);
    }
}

#[test]
fn hostile_names_and_payloads_stay_data() {
    let log = logs::hostile();
    let lines = json_lines(&log, "--strict");
    assert_eq!(
        [&lines[0]["function"], &lines[1]["data"], &lines[3]["data"]],
        [HOSTILE_TEXT, HOSTILE_TEXT, ""]
    );
    assert_eq!(
        [&lines[0]["args"], &lines[2]["data_base64"]],
        [&json!([u64::MAX]), &json!(ENCODED_PAYLOAD)]
    );

    let rows = csv_rows(&log);
    let cells = [
        &rows[0]["function"],
        &rows[0]["args"],
        &rows[1]["data"],
        &rows[2]["data_base64"],
    ];
    assert_eq!(
        cells,
        [
            HOSTILE_TEXT,
            &u64::MAX.to_string(),
            HOSTILE_TEXT,
            ENCODED_PAYLOAD
        ]
    );

    let trace = fdr_on(&log, "convert -f trace_event").json();
    let events = &trace["traceEvents"];
    assert_eq!(
        durations(&trace),
        BTreeMap::from([(HOSTILE_TEXT, vec![500])])
    );
    assert_eq!(
        [&events[0]["args"]["name"], &events[2]["args"]["data"]],
        [HOSTILE_TEXT; 2]
    );
    assert_eq!(events[1]["args"]["arg0"], u64::MAX);

    let yaml = fdr_on(&log, "convert -f yaml -y").bytes();
    assert_eq!(json_lines(&yaml, ""), lines);
}

#[test]
fn raw_is_the_default_and_warns_of_what_it_leaves_out() {
    let default = fdr("convert clock-and-padding/log.xray")
        .says("warning: ")
        .says("raw");
    assert_eq!(
        default.bytes(),
        fdr("convert -f raw clock-and-padding/log.xray").bytes()
    );
}

#[test]
fn yaml_names_functions_only_when_asked() {
    let first = |flags| {
        let yaml = fdr(&format!("convert -f yaml call-args/log.xray {flags}")).text();
        function_lines(&yaml)[0].to_owned()
    };
    let line = "  - { type: 0, func-id: 1, function: '1', args: [ 11 ], cpu: 0, thread: 26907, process: 26907, \
                kind: function-enter-arg, tsc: 1000000000000, data: '' }";
    assert_eq!(first("-m call-args/map.yaml"), line);
    assert_eq!(first("-y"), line.replace("'1'", "'#1'"));
    assert_eq!(
        first("-y -m call-args/map.yaml"),
        line.replace("'1'", "'pair(long, long)'")
    );
}

#[test]
fn the_later_demangle_flag_wins() {
    let (mangled, plain) = ("_ZN3app5parseEi", "app::parse(int)");
    for (flags, wanted) in [
        ("", plain),
        ("--no-demangle", mangled),
        ("-demangle=false", mangled),
        ("--no-demangle --demangle", plain),
        ("--demangle --no-demangle", mangled),
        ("-demangle=0 -demangle", plain),
        ("--no-demangle -no-demangle=false", plain),
    ] {
        assert_eq!(
            json_lines(&logs::one_call(mangled), flags)[0]["function"],
            wanted,
            "{flags}"
        );
    }
}

#[test]
fn without_sorting_one_thread_follows_the_other() {
    let column = |flags, field: &str| -> Vec<u64> {
        json_lines(&logs::two_threads(), flags)
            .iter()
            .map(|line| line[field].as_u64().unwrap())
            .collect()
    };
    assert!(column("", "tick").is_sorted());
    assert_eq!(column("-sort=false", "tid"), [[10; 6], [20; 6]].concat());
}

#[test]
fn fdr_output_carries_the_maps_names() {
    let written =
        fdr("convert -f fdr -m quoted-names/map.yaml quoted-names/log.xray --strict").bytes();
    let trace = fdr_on(&written, "convert -f trace_event --strict").json();
    assert!(
        durations(&trace)
            .keys()
            .any(|name| name.contains("operator\"\" _kb")),
        "{trace}"
    );
}

#[test]
fn a_map_of_another_program_gets_a_warning() {
    fdr("convert -f csv exceptions/log.xray -m call-args/map.yaml")
        .exits(0)
        .says("does not fit");
}

#[test]
fn trace_events_keep_their_order_where_the_clock_steps_back() {
    let mut log = fdr_format::LogBuilder::new(fdr_format::Header::fdr(5, 1_000_000_000, 4096));
    log.begin_block(1, 1, 10_000).enter(1, 0).exit(1, 5000);
    log.add(fdr_format::Record::TscWrap { tick: 11_000 });
    log.enter(2, 0).exit(2, 7000);
    let ran = fdr_on(&log.finish(), "convert -f trace_event");
    let trace = ran.says("up to 4000 ns late").json();
    let times = items(&trace["traceEvents"])
        .iter()
        .map(|event| event["ts"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(times), [0.0, 5.0, 5.0, 12.0]);
}

#[test]
fn raw_keeps_the_version_of_a_basic_or_yaml_log() {
    let folder = tempfile::tempdir().unwrap();
    let convert = |line: &str| run(fdr_command(&format!("convert {line}")).current_dir(&folder));
    let formats = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/formats");
    for (name, version) in [
        ("basic-v1", 1),
        ("basic-v2", 2),
        ("basic-v3", 3),
        ("fdr-v2", 3),
    ] {
        let log = formats.join(format!("xray-{name}.xray"));
        std::fs::copy(log, folder.path().join("log")).unwrap();
        let raw = convert("log -f raw").exits(0).stdout;
        assert_eq!(raw[..4], [version, 0, 0, 0], "{name}");
        if name.starts_with("basic") {
            convert("log -f yaml -o log.yaml").exits(0);
            assert_eq!(convert("log.yaml -f raw").exits(0).stdout, raw, "{name}");
        }
    }
}
