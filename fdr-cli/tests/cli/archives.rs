//! Folders of logs. `consumers/test_parquet.py` has their Parquet.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::run::{fdr, items};

/// More logs than stay open. Build `n` calls `work`, under the id `n`, for `n` microseconds.
const BUILDS: u64 = 40;

fn log(id: u64, name: &str, rate: u64, ticks: u64) -> String {
    let record = |kind, tsc| {
        format!("- {{ func-id: {id}, {name} cpu: 0, thread: {id}, kind: {kind}, tsc: {tsc} }}\n")
    };
    let records = record("function-enter", 0) + &record("function-exit", ticks);
    format!("header: {{ cycle-frequency: {rate} }}\nrecords:\n{records}")
}

fn archive() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("older")).unwrap();
    for build in 1..=BUILDS {
        let text = log(build, "function: work,", build * 1_000_000, build * build);
        let (name, bytes) = match build % 2 {
            1 => (format!("{build:02}.yaml"), text.into_bytes()),
            _ => (
                format!("older/{build:02}.zst"),
                zstd::encode_all(text.as_bytes(), 1).unwrap(),
            ),
        };
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn account(folder: &Path, flags: &str) -> Value {
    let report = fdr(&format!("account {} -f json {flags}", folder.display())).json();
    let rows = items(&report["functions"]).iter();
    rows.map(|row| json!([row["name"], row["count"], row["median_ns"], row["sum_ns"]]))
        .collect()
}

#[test]
fn functions_are_matched_by_name_across_builds() {
    let folder = archive();
    assert_eq!(
        account(folder.path(), ""),
        json!([["work", 40, 21_000, 820_000]])
    );
    assert_eq!(
        account(folder.path(), "--thread 38"),
        json!([["work", 1, 38_000, 38_000]])
    );
    assert_eq!(
        items(&account(folder.path(), "--per-thread --function work")).len(),
        40
    );

    let found = fdr(&format!(
        "slowest {} work -n 1 -f json",
        folder.path().display()
    ))
    .json();
    let slowest = &found["calls"][0];
    assert_eq!(slowest["log"], json!(folder.path().join("older/40.zst")));
    assert_eq!([&slowest["duration_ns"], &slowest["start_ns"]], [40_000, 0]);
}

#[test]
fn a_coarse_clock_or_a_log_without_names_does_not_spoil_the_others() {
    let folder = archive();
    fs::write(folder.path().join("00.yaml"), log(1, "", 1_000, 2)).unwrap();
    assert_eq!(
        account(folder.path(), ""),
        json!([
            ["#1", 1, 2_000_000, 2_000_000],
            ["work", 40, 21_000, 820_000]
        ])
    );
}

#[test]
fn every_bad_file_is_named_and_the_rest_count() {
    let folder = archive();
    for (name, text) in [("empty", ""), ("notes", "no log"), (".hidden", "")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let line = format!("account {}", folder.path().display());
    let outcome = fdr(&line)
        .exits(0)
        .says("empty: left out")
        .says("notes: left out");
    assert_eq!(outcome.warnings().len(), 2);
    assert_eq!(account(folder.path(), "")[0][1], 40);
    fdr(&format!("{line} --strict")).exits(1);
    fdr(&format!("{line} --thread 99"))
        .exits(1)
        .says("there is no thread 99");
    fdr(&format!("{line} --function wrok"))
        .exits(1)
        .says("wrok");
    fdr(&format!("{line} mistyped")).exits(1).says("mistyped");

    let empty = tempfile::tempdir().unwrap();
    fdr(&format!("slowest {}", empty.path().display()))
        .exits(1)
        .says("no log that can be read");
}

#[test]
fn spans_count_by_their_lifetimes_in_every_log() {
    let sample = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../testdata/formats/spans-v1.fdr"
    );
    let alone = fdr(&format!("slowest {sample} handle -n 1 -f json")).json();
    let folder = archive();
    // Without the date in their LogStart, the copies are not taken for snapshots of one run.
    let mut bytes = fs::read(sample).unwrap();
    let start = bytes.windows(8).position(|it| it == b"FDR\xFF\x01\0\x06\0");
    bytes[start.unwrap() + 16..][..8].fill(0);
    for copy in 0..10 {
        fs::write(folder.path().join(format!("spans-{copy}.fdr")), &bytes).unwrap();
    }
    let all = fdr(&format!(
        "slowest {} handle -f json",
        folder.path().display()
    ))
    .json();
    assert_eq!(all["complete"], 400);
    assert_eq!(items(&all["calls"]).len(), 10);
    for call in items(&all["calls"]) {
        for field in [
            "function",
            "start_ns",
            "duration_ns",
            "running_ns",
            "polls",
            "args",
        ] {
            assert_eq!(call[field], alone["calls"][0][field], "{field}");
        }
    }
}

#[test]
fn a_log_that_changes_between_passes_counts_in_none() {
    let folder = archive();
    let paths = (1..=BUILDS).step_by(2);
    let paths = Vec::from_iter(paths.map(|build| folder.path().join(format!("{build:02}.yaml"))));
    let open = |path: &Path| Ok(fdr_indexer::Log::open(path)?);
    let logs = fdr_indexer::Archive::new(&paths, open, |_, error| panic!("{error}")).unwrap();
    let slowest = || fdr_analysis::slowest_in_archive(&logs, None, 100, true).unwrap();
    assert_eq!(slowest().calls.len(), 20);

    fs::remove_file(&paths[18]).unwrap();
    fs::write(&paths[19], log(1, "", 1_000, 2)).unwrap();
    assert_eq!(slowest().calls.len(), 18);
    for (index, log) in logs.outline().logs().iter().enumerate() {
        let warnings = log.warnings();
        let is_told = warnings
            .iter()
            .any(|warning| warning.message.starts_with("left out: it changed"));
        assert_eq!(is_told, index >= 18, "{warnings:?}");
    }
}

#[test]
fn every_damaged_log_is_named() {
    let sample = include_bytes!("../../../testdata/formats/spans-v1.fdr");
    let folder = archive();
    fs::write(folder.path().join("short"), &sample[..9000]).unwrap();
    fs::write(folder.path().join("shorter"), &sample[..7001]).unwrap();
    fdr(&format!("account {}", folder.path().display()))
        .exits(0)
        .says("short: at byte 9000")
        .says("shorter: at byte 7001");
}
