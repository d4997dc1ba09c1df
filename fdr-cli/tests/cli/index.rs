//! `fdr index`.

use fdr_format::extension::BlockStart;
use fdr_format::{BlockWriter, Extension, Header, LogBuilder, Preamble};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::logs::{self, CASES, HOSTILE_TEXT, SQLITE};
use crate::run::{fdr, fdr_on, items};

fn column(rows: &Value, field: &str) -> Value {
    items(rows).iter().map(|row| row[field].clone()).collect()
}

#[test]
fn sqlite_has_the_threads_blocks_and_records_of_its_note() {
    let index = fdr(&format!("index -f json --strict {SQLITE}")).json();
    assert_eq!(
        [&index["version"], &index["function_records"]],
        [5, 1_168_846]
    );
    assert_eq!(index["bytes"], 9_409_520 - 32);
    assert_eq!(
        column(&index["threads"], "tid"),
        json!([13291, 13292, 13293])
    );
    for thread in items(&index["threads"]) {
        assert_eq!(
            (&thread["pid"], items(&thread["blocks"]).len()),
            (&json!(13290), 48)
        );
    }
    let table = fdr(&format!("index {SQLITE}")).text();
    assert!(
        table.contains("3 threads, 144 blocks, 1,168,846 function records, 215 ms"),
        "{table}"
    );
}

#[test]
fn every_case_has_its_blocks_records_and_warning() {
    for case in CASES {
        let warning = case.warning;
        let index = fdr(&format!("index -f json {}", case.path)).json();
        let blocks: usize = items(&index["threads"])
            .iter()
            .map(|thread| items(&thread["blocks"]).len())
            .sum();
        assert_eq!(
            (
                blocks,
                &index["function_records"],
                column(&index["warnings"], "kind")
            ),
            (
                case.blocks,
                &json!(case.records_in_file()),
                json!(warning.as_slice())
            ),
            "{}",
            case.path
        );
    }
}

#[test]
fn blocks_are_keyed_by_process_and_thread_in_every_version() {
    for (version, pid, records) in [(1, 0, 6), (2, 0, 5), (3, 1, 6), (4, 1, 6), (5, 1, 6)] {
        let mut log = LogBuilder::new(Header::fdr(version, 1_000_000_000, 96));
        for (tid, tick) in [(1, 0), (2, 10), (1, 20)] {
            log.begin_block(1, tid, tick).enter(1, 0).exit(1, 5);
        }
        let index = fdr_on(&log.finish(), "index -f json --strict").json();
        let threads = &index["threads"];
        assert_eq!(index["version"], version);
        assert_eq!(
            [column(threads, "pid"), column(threads, "tid")],
            [json!([pid, pid]), json!([1, 2])]
        );
        assert_eq!(
            column(&threads[0]["blocks"], "records"),
            json!([records, records])
        );
        assert_eq!(column(&threads[1]["blocks"], "records"), json!([records]));
        assert_eq!(
            threads[1]["blocks"][0]["offset"],
            if version == 2 { 112 } else { 128 }
        );
    }
}

#[test]
fn tables_pick_their_units() {
    let wanted = "\
fdr log, version 5, clock 1.00 GHz
2 threads, 6 blocks, 12 function records, 21.0 ms

pid  tid  blocks  records  bytes  start     span
  1   10       3       18  288 B   0 ns  21.0 ms
  1   20       3       18  288 B   0 ns  21.0 ms
";
    assert_eq!(fdr_on(&logs::two_threads(), "index").text(), wanted);
    let blocks = fdr_on(&logs::two_threads(), "index --blocks").text();
    let wanted = [
        "pid  tid  offset  records  bytes    start     span",
        "  1   10     128        6   96 B     0 ns  1.00 ms",
        "  1   10     320        6   96 B  10.0 ms  1.00 ms",
    ];
    assert_eq!(blocks.lines().skip(3).take(3).collect::<Vec<_>>(), wanted);
}

#[test]
fn a_wrong_tick_rate_is_measured_or_overridden() {
    // The two wallclocks are 134 ms apart and count microseconds, which allows an error of 20 kHz.
    let measured = fdr("index -f json wrong-frequency/log.xray").json();
    assert!(
        measured["ticks_per_second"]
            .as_u64()
            .unwrap()
            .abs_diff(2_596_114_678)
            < 20_000,
        "{measured}"
    );
    let given = fdr_on(
        &logs::two_threads(),
        "index -f json --strict --tick-rate 2000000000",
    )
    .json();
    assert_eq!(given["end_ns"], 10_500_000);
    fdr("index --strict --tick-rate 2596114678 wrong-frequency/log.xray").exits(0);
}

#[test]
fn names_stay_text() {
    let index = fdr_on(&logs::hostile(), "index -f json").json();
    assert_eq!(index["threads"][0]["name"], HOSTILE_TEXT);
    assert_eq!(
        column(&index["threads"][0]["blocks"], "tables"),
        json!([true, false])
    );
    let table = fdr_on(&logs::hostile(), "index").text();
    assert!(
        table.lines().count() == 5 && !table.contains('\u{1b}'),
        "{table}"
    );
}

#[test]
fn losses_add_up() {
    let mut log = Header::fdr(5, 1_000_000_000, 4096).to_bytes().to_vec();
    let mut start = BlockStart::default();
    start.overwritten_events = 1000;
    let mut calls = BlockWriter::new(&Preamble::default(), &start);
    calls.extension(
        1,
        &Extension::Dropped {
            events: 20,
            gap: false,
        },
    );
    log.extend(calls.finish());
    (start.tables, start.overwritten_events) = (true, 0);
    let mut tables = BlockWriter::new(&Preamble::default(), &start);
    tables.extension(
        1,
        &Extension::LogEnd {
            overwritten_events: 500,
            dropped_events: 3,
            dropped_names: 1,
        },
    );
    log.extend(tables.finish());

    let table = fdr_on(&log, "index").text();
    assert!(
        table.contains("1,500 overwritten events, 23 dropped events, 1 dropped name"),
        "{table}"
    );
    assert!(table.ends_with("1,000       20\n"), "{table}");
}
