//! The formats that list events: YAML, JSON Lines, CSV and basic mode.

use std::collections::BTreeMap;

use fdr_export::Format;
use fdr_fixtures::logs::{self, CASES, HOSTILE_TEXT, SQLITE};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;
use rayon::prelude::*;
use serde_json::json;

use crate::support::{durations, json_lines, open, write, write_with};

/// [`logs::BINARY_PAYLOAD`] in Base64.
const ENCODED_PAYLOAD: &str = "AP/DJyIK";

fn csv_rows(log: &Log) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(write(log, Format::Csv).bytes.as_slice())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn every_case_has_its_records_in_every_format() {
    CASES.par_iter().for_each(|case| {
        let log = open(&logs::read(case.path));
        let yaml = write(&log, Format::Yaml);
        assert_eq!(
            yaml.warnings.is_empty(),
            case.warning.is_none(),
            "{}: {:?}",
            case.path,
            yaml.warnings
        );
        let counts = [
            yaml.text()
                .lines()
                .filter(|line| line.contains("kind: function-"))
                .count(),
            json_lines(&log)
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
fn sqlite_comes_out_whole_and_in_time_order() {
    let raw = write(&open(&logs::read(SQLITE)), Format::Raw)
        .strict()
        .bytes;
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
fn a_name_in_csv_is_no_formula() {
    for (name, in_csv) in [("=1+1", "'=1+1"), (" @x", "' @x"), ("@(2a9d0)", "@(2a9d0)")] {
        assert_eq!(
            csv_rows(&open(&logs::one_call(name)))[0]["function"],
            in_csv
        );
    }
}

#[test]
fn hostile_names_and_payloads_stay_data() {
    let log = open(&logs::hostile());
    let lines = write(&log, Format::Jsonl).strict().json_lines();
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

    let trace = write(&log, Format::TraceEvent).json();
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

    let yaml = write_with(&log, Format::Yaml, |options| options.symbolize = true);
    assert_eq!(json_lines(&yaml.log()), lines);
}
