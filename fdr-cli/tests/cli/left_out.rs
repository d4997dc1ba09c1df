//! No command takes a call that a filter left out for one that was not made.

use std::fs;

use fdr_format::{Extension, Header, LogBuilder};
use pretty_assertions::assert_eq;
use tempfile::TempDir;

use crate::run::{Outcome, command, items, run};
use crate::stack_log::StackLog;

/// 100 requests, each with one call of `lookup` if `has_lookup` keeps it. That takes 500 ns, but
/// 50 us in every 25th request.
fn log(has_lookup: fn(u32) -> bool, min_duration_ns: u64, skip: &str) -> Vec<u8> {
    let mut calls = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    calls.begin_block(1, 2, 1 << 40);
    for request in 0..100 {
        let lookup = if request % 25 == 20 { 50_000 } else { 500 };
        calls.enter(1, 10);
        match has_lookup(lookup) {
            true => calls.enter(2, 0).exit(2, lookup).exit(1, 2000),
            false => calls.exit(1, lookup + 2000),
        };
    }
    let mut log = StackLog::new();
    log.bytes = calls.finish();
    for (id, name) in (1..).zip(["request", "lookup"]) {
        log.table(Extension::FunctionName {
            id,
            line: 0,
            name: name.as_bytes(),
            file: b"",
        });
    }
    log.table(Extension::RecordFilter {
        min_duration_ns,
        only: b"",
        skip: skip.as_bytes(),
    });
    log.finish()
}

fn logs() -> TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (name, bytes) in [
        ("all", log(|_| true, 0, "")),
        ("long", log(|time| time >= 1000, 1000, "")),
        ("skipped", log(|_| false, 0, "lookup")),
        ("rare", log(|time| time >= 1000, 0, "")),
        ("never", log(|_| false, 0, "")),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn fdr(folder: &TempDir, line: &str) -> Outcome {
    run(command(env!("CARGO_BIN_EXE_fdr"), line).current_dir(folder.path()))
}

#[test]
fn a_call_that_grew_past_the_limit_is_no_new_path() {
    let folder = logs();
    fdr(&folder, "convert all --min-duration 1us -f=fdr -o cut").exits(0);
    for (logs, kind) in [
        ("all", "slower_calls"),
        ("rare", "new_path"),
        ("long", "more_or_slower_calls"),
        ("all --min-duration 1us", "more_or_slower_calls"),
        ("cut", "more_or_slower_calls"),
    ] {
        let found = fdr(&folder, &format!("explain {logs} request -f json")).json();
        let cause = &items(&found["causes"])[0];
        assert_eq!(
            [&cause["path"][1], &cause["kind"]],
            ["lookup", kind],
            "{logs}"
        );
        let page = fdr(&folder, &format!("report {logs}")).text();
        assert_eq!(page.contains("new path"), kind == "new_path", "{logs}");
    }
}

#[test]
fn graph_diff_adds_and_removes_nothing_that_was_left_out() {
    let folder = logs();
    let dot = |runs: &str| fdr(&folder, &format!("graph-diff {runs}")).text();
    for (runs, differs) in [
        ("all never", true),
        ("all skipped", false),
        ("skipped all", false),
        ("never long", false),
    ] {
        let dot = dot(runs);
        assert_eq!(
            dot.contains("#FF0000") || dot.contains("#00FF00"),
            differs,
            "{dot}"
        );
    }
    assert!(dot("all rare -e count").contains("-96.00%"));
    assert!(!dot("all long -e count").contains('%'));
    let medians = dot("all long -e med");
    assert_eq!(medians.matches("\"0.00%").count(), 2, "{medians}");
}

#[test]
fn trees_and_graphs_name_the_filter() {
    let folder = logs();
    for command in ["tree", "stack", "graph"] {
        fdr(&folder, &format!("{command} long --strict"))
            .exits(0)
            .says("--min-duration 1us");
    }
}
