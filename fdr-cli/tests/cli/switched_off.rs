//! What the commands say of logs in which functions were switched off.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use arrow_array::cast::AsArray;
use fdr_export::tables::{Selection, Table, stream};
use fdr_format::extension::{BlockStart, OffReason};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, Header, Preamble};
use fdr_indexer::Log;
use serde_json::{Value, json};

use crate::run::{fdr, fdr_on, items};
use crate::stack_log::StackLog;

const NAMES: [&str; 5] = ["main", "request", "hash", "mix", "query"];
const HASH: u32 = 3;
const MIX: u32 = 4;
const QUERY: u32 = 5;
const ALL: u32 = 0;
const MILLISECOND: u64 = 1_000_000;

/// 200 requests, one each millisecond. Each spends 10 us in itself, 40 us in `hash`, 5 us in that one's
/// callee `mix`, and 10 us in `query`; but the `slow` one 510 us there. `id` is off for the requests in `off`.
fn service(id: u32, off: Range<u64>, slow: Option<u64>) -> Vec<u8> {
    service_with_leaves(id, off, slow, 0)
}

/// The slow request's `query` also makes so many calls of `mix`, one each 100 ns.
fn service_with_leaves(id: u32, off: Range<u64>, slow: Option<u64>, leaves: u64) -> Vec<u8> {
    let preamble = Preamble {
        pid: 1,
        tid: 1,
        ..Preamble::default()
    };
    let mut start = BlockStart::default();
    let mut calls = BlockWriter::new(&preamble, &start);
    calls.function(0, FunctionKind::Enter, 1, Arguments::default());
    for request in 0..200 {
        let end = if slow == Some(request) { 566 } else { 66 };
        let records = [
            (1, 2),
            (11, 3),
            (31, 4),
            (36, -4),
            (56, -3),
            (56, 5),
            (end, -5),
            (end, -2_i32),
        ];
        for (microseconds, record) in records {
            let function = record.unsigned_abs();
            if !(off.contains(&request) && [ALL, function].contains(&id)) {
                let kind = if record > 0 {
                    FunctionKind::Enter
                } else {
                    FunctionKind::Exit
                };
                let tick = request * MILLISECOND + microseconds * 1000;
                calls.function(tick, kind, function, Arguments::default());
                if slow == Some(request) && record == QUERY as i32 {
                    for start in (0..leaves).map(|leaf| tick + 100 * leaf) {
                        calls.function(start, FunctionKind::Enter, MIX, Arguments::default());
                        calls.function(start + 10, FunctionKind::Exit, MIX, Arguments::default());
                    }
                }
            }
        }
    }
    calls.function(
        201 * MILLISECOND,
        FunctionKind::Exit,
        1,
        Arguments::default(),
    );

    start.tables = true;
    let mut tables = BlockWriter::new(&preamble, &start);
    for (id, name) in (1..).zip(NAMES.map(str::as_bytes)) {
        tables.extension(
            0,
            &Extension::FunctionName {
                id,
                line: 0,
                name,
                file: b"",
            },
        );
    }
    if !off.is_empty() {
        let [from_tick, to_tick] = [off.start, off.end].map(|request| request * MILLISECOND);
        let reason = if id == ALL {
            OffReason::Pause
        } else {
            OffReason::Budget
        };
        tables.extension(
            0,
            &Extension::FunctionOff {
                id,
                reason,
                from_tick,
                to_tick,
            },
        );
    }
    let header = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec();
    [header, tables.finish(), calls.finish()].concat()
}

fn counts(account: &Value) -> Value {
    let rows = items(&account["functions"]).iter();
    rows.map(|row| json!([row["count"], row["partial"]]))
        .collect()
}

#[test]
fn partial_counts_are_marked() {
    let log = service(HASH, 50..100, None);
    let expected = json!([
        [1, false],
        [200, false],
        [150, true],
        [200, false],
        [200, false]
    ]);
    assert_eq!(counts(&fdr_on(&log, "account -f json").json()), expected);
    let table = fdr_on(&log, "account -f table").text();
    let marked = Vec::from_iter(table.lines().filter(|line| line.contains("  partial  ")));
    assert!(
        matches!(marked[..], [line] if line.ends_with("hash")),
        "{table}"
    );

    let later = fdr_on(&log, "account -f json --from 150ms").json();
    assert_eq!(counts(&later)[2], json!([50, false]));
    assert_eq!(later["warnings"], json!([]));

    let paused = fdr_on(&service(ALL, 50..100, None), "account -f json").says("paused");
    let expected = json!([
        [0, true],
        [150, true],
        [150, true],
        [150, true],
        [150, true]
    ]);
    assert_eq!(counts(&paused.json()), expected);
}

#[test]
fn logs_that_an_archive_closes_keep_their_stretches() {
    let folder = tempfile::tempdir().unwrap();
    for number in 10..22 {
        let off = if number < 20 { 0..0 } else { 50..100 };
        fs::write(
            folder.path().join(format!("{number}.fdr")),
            service(HASH, off, None),
        )
        .unwrap();
    }
    let account = fdr(&format!("account -f json {}", folder.path().display()));
    assert_eq!(account.warnings().len(), 1);
    let account = account
        .says("20.fdr: switched off for a time: hash;")
        .json();
    assert_eq!(counts(&account)[2], json!([2300, true]));
}

#[test]
fn every_command_names_the_function_once() {
    let log = service(HASH, 50..100, Some(7));
    let lines = [
        "account",
        "index",
        "dump",
        "stack",
        "tree",
        "graph",
        "slowest",
        "explain - request",
        "convert -f jsonl",
        "convert -f fdr",
        "convert -f speedscope",
        "report - -o -",
    ];
    for line in lines {
        let outcome = fdr_on(&log, line)
            .exits(0)
            .says("switched off for a time: hash;");
        assert_eq!(outcome.warnings().len(), 1, "{line}: {}", outcome.stderr);
    }
}

#[test]
fn index_lists_the_stretches() {
    let log = service(HASH, 50..100, None);
    let stretch = json!({"id": 3, "name": "hash", "reason": "budget", "start_ns": 50_000_000, "end_ns": 100_000_000});
    assert_eq!(
        fdr_on(&log, "index -f json").json()["switched_off"],
        json!([stretch])
    );
    let table = fdr_on(&log, "index").text();
    assert!(table.ends_with("budget  hash\n"), "{table}");
}

#[test]
fn explain_blames_only_what_was_slow() {
    // First `hash` appears in the slow request, and then it vanishes from it.
    for off in [0..199, 199..200] {
        let log = service(HASH, off, Some(199));
        let report = fdr_on(&log, "explain - request -f json")
            .says("part of its callers")
            .json();
        let causes = items(&report["causes"]).iter();
        let causes = causes.map(|cause| json!([cause["path"], cause["extra_ns"]]));
        assert_eq!(
            Vec::from_iter(causes),
            [json!([["request", "query"], 500_000])]
        );
    }
}

#[test]
fn explain_says_that_the_time_may_be_that_of_a_function_that_was_off() {
    for (off, suspects, words) in [
        (0..200, Value::Null, "can tell which"),
        (
            0..199,
            json!(["query"]),
            "query was on, and took 510 us in 1 call",
        ),
    ] {
        let report = fdr_on(&service(QUERY, off, Some(199)), "explain - request -f json").json();
        let cause = &report["causes"][0];
        assert_eq!(
            json!([
                cause["path"],
                cause["extra_ns"],
                cause["includes_off"],
                cause["off_functions"]
            ]),
            json!([["request"], 500_000, true, suspects])
        );
        let summary = report["summary"].as_str().unwrap();
        assert!(
            summary.contains("in request itself or in functions under it"),
            "{summary}"
        );
        assert!(summary.contains(words), "{summary}");
    }
}

#[test]
fn explain_does_not_blame_the_program_for_a_trial() {
    // Only many calls can cost that much, and only if other requests do not record theirs.
    for (off, leaves, is_tracing) in [
        (0..199, 5000, true),
        (0..199, 50, false),
        (0..20, 5000, false),
    ] {
        let log = service_with_leaves(MIX, off, Some(199), leaves);
        let report = fdr_on(&log, "explain - request -f json").json();
        let (cause, summary) = (&report["causes"][0], report["summary"].as_str().unwrap());
        assert_eq!(cause["path"], json!(["request", "query"]));
        assert_eq!(cause["kind"] == "tracing", is_tracing, "{summary}");
        assert_eq!(summary.contains("not the program"), is_tracing, "{summary}");
        // Records of a function that was off at another time are records too.
        assert_eq!(summary.contains("may be a wait"), leaves == 50, "{summary}");
    }
}

#[test]
fn samples_name_the_function_that_was_off() {
    let mut samples = StackLog::new();
    for microseconds in (100..500).step_by(50) {
        samples.add("main request query memcmp", |sample| {
            (sample.tid, sample.value) = (1, 50_000);
            sample.tick = 199 * MILLISECOND + microseconds * 1000;
        });
    }
    let mut log = service(QUERY, 0..200, Some(199));
    log.extend(&samples.finish()[Header::SIZE..]);
    let report = fdr_on(&log, "explain - request -f json").json();
    assert_eq!(report["causes"][0]["off_functions"], json!(["query"]));
    let summary = report["summary"].as_str().unwrap();
    assert!(
        summary.ends_with("the samples point to query."),
        "{summary}"
    );
}

#[test]
fn the_table_of_calls_marks_each_row() {
    let log = Log::from_bytes("log", service(HASH, 50..100, None)).unwrap();
    let batches = Vec::from_iter(stream(log.into(), Table::Calls, Selection::default()));
    let marked = |name: &str| batches[0].as_ref().unwrap()[name].as_boolean().true_count();
    // `main`, and three calls in each of 50 requests, overlap the stretch.
    assert_eq!([marked("partial"), marked("includes_off")], [150, 151]);
}

#[test]
fn text_marks_what_is_partial_and_nothing_else() {
    let log = service(HASH, 50..100, None);
    for (line, mark, wanted) in [
        ("account -f text", "[partial]", &["hash"][..]),
        ("account -f csv", ",true", &["hash"]),
        ("stack -f table --all-stacks", "[partial]", &["hash", "mix"]),
        ("stack --stack-format flame", "[partial]", &["hash", "mix"]),
        ("tree --all", "[partial]", &["hash", "mix"]),
        ("convert -f folded", "hash [partial]", &["mix", "hash"]),
        ("convert -f flamegraph", "<title>hash [partial]", &["hash"]),
        ("graph", "style=dashed", &["F2 -> F3", "F3 -> F4", "hash"]),
        ("slowest - hash", "partial", &["hash"]),
        ("slowest - mix", "partial", &[]),
        ("explain - hash", "partial", &["hash"]),
    ] {
        let text = fdr_on(&log, line).text();
        let marked = Vec::from_iter(text.lines().filter(|row| row.contains(mark)));
        assert_eq!(marked.len(), wanted.len(), "{line}: {text}");
        for (row, wanted) in marked.iter().zip(wanted) {
            assert!(row.contains(wanted), "{line}: {text}");
        }
    }
}

#[test]
fn graph_diff_finds_no_change_in_a_switch_or_a_pause() {
    let folder = tempfile::tempdir().unwrap();
    let plain = folder.path().join("plain.fdr");
    fs::write(&plain, service(HASH, 0..0, None)).unwrap();
    for (id, off) in [(HASH, 0..200), (HASH, 10..190), (ALL, 50..100)] {
        let line = format!("graph-diff {} - -e count -v med", plain.display());
        let dot = fdr_on(&service(id, off, None), &line).text();
        assert!(dot.contains("{mix|0.00%}"), "{dot}");
        assert_eq!(
            dot.matches('%').count(),
            dot.matches("0.00%").count(),
            "{dot}"
        );
        assert!(!dot.contains('#') && !dot.contains("\"-"), "{dot}");
    }
}

#[test]
fn many_logs_with_other_functions_off_give_few_warnings() {
    let folder = tempfile::tempdir().unwrap();
    for id in 1..=5 {
        fs::write(
            folder.path().join(format!("{id}.fdr")),
            service(id, 50..100, None),
        )
        .unwrap();
    }
    let account = fdr(&format!("account {}", folder.path().display()));
    assert_eq!(account.warnings().len(), 3);
}

/// A random program's complete log, and the same without most events of three functions in some stretches.
fn complete_and_thinned(seed: u64) -> [Vec<u8>; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let stretches = Vec::from_iter((0..6).map(|index| {
        let from = random.u64(..20_000);
        (1 + index % 3, from, from + random.u64(200..6000))
    }));
    let preamble = Preamble {
        pid: 1,
        tid: 1,
        ..Preamble::default()
    };
    let mut start = BlockStart::default();
    let [mut complete, mut thinned] = [(); 2].map(|()| BlockWriter::new(&preamble, &start));
    let (mut open, mut tick) = (Vec::new(), 0);
    while tick < 20_000 || !open.is_empty() {
        tick += random.u64(1..20);
        let enters = tick < 20_000 && open.len() < 4 && random.bool();
        let (kind, id) = match open.pop_if(|_| !enters) {
            Some(id) => (FunctionKind::Exit, id),
            None => {
                open.push(random.u32(1..8));
                (FunctionKind::Enter, open[open.len() - 1])
            }
        };
        complete.function(tick, kind, id, Arguments::default());
        let is_lost = stretches.iter().any(|&(function, from, to)| {
            let is_near_edge = tick < from + 100 || tick + 100 > to;
            function == id && (from..=to).contains(&tick) && (!is_near_edge || random.bool())
        });
        if !is_lost {
            thinned.function(tick, kind, id, Arguments::default());
        }
    }
    start.tables = true;
    let mut tables = BlockWriter::new(&preamble, &start);
    for (id, from_tick, to_tick) in stretches {
        let reason = OffReason::Budget;
        tables.extension(
            0,
            &Extension::FunctionOff {
                id,
                reason,
                from_tick,
                to_tick,
            },
        );
    }
    let header = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec();
    [
        [header.clone(), complete.finish()].concat(),
        [header, tables.finish(), thinned.finish()].concat(),
    ]
}

/// The rows of a command's JSON, by function, edge or path.
fn rows(log: &[u8], command: &str, list: &str) -> BTreeMap<String, Value> {
    let report = fdr_on(log, &format!("{command} -f json")).json();
    let mut keys = Vec::<String>::new();
    let rows = items(report.pointer(list).unwrap()).iter().map(|row| {
        let parent = row["parent"]
            .as_u64()
            .map_or("", |index| &keys[index as usize]);
        let own = ["id", "caller", "callee", "function_id"].map(|field| &row[field]);
        keys.push(format!("{parent}{}", json!(own)));
        (keys[keys.len() - 1].clone(), row.clone())
    });
    rows.collect()
}

#[test]
fn every_figure_is_the_complete_logs_unless_it_is_marked() {
    const DURATIONS: &[&str] = &["count", "min_ns", "median_ns", "p99_ns", "max_ns", "sum_ns"];
    for seed in 0..4 {
        let logs = complete_and_thinned(seed);
        // Figures that only `partial` excuses, and those that `includes_off` allows to be larger.
        for (command, list, exact, inflated) in [
            ("account", "/functions", DURATIONS, &["self_ns"][..]),
            ("graph", "/functions", DURATIONS, &[]),
            ("graph", "/edges", &[], &["count", "sum_ns"]),
            (
                "stack",
                "/threads/0/stacks",
                &[],
                &["calls", "total_ns", "self_ns"],
            ),
        ] {
            let [complete, thinned] = logs.each_ref().map(|log| rows(log, command, list));
            let is_marked = |row: &Value| row["partial"] == true || row["includes_off"] == true;
            assert!(!complete.values().any(is_marked));
            let whole = Vec::from_iter(thinned.iter().filter(|(_, row)| row["partial"] != true));
            assert!(whole.len() >= 4 && whole.len() < thinned.len());
            for (key, row) in whole {
                let truth = complete.get(key).unwrap_or(&Value::Null);
                let context = format!("seed {seed}, {command}: {row} against {truth}");
                for &field in exact {
                    assert_eq!(row[field], truth[field], "{context}");
                }
                for &field in inflated {
                    let is_larger = row[field].as_u64() > truth[field].as_u64();
                    assert!(
                        row[field] == truth[field] || is_larger && row["includes_off"] == true,
                        "{context}"
                    );
                }
            }
        }
    }
}

#[test]
fn diff_finds_no_change_in_a_switch_or_a_pause() {
    let folder = tempfile::tempdir().unwrap();
    let plain = folder.path().join("plain.fdr");
    fs::write(&plain, service(HASH, 0..0, None)).unwrap();
    let plain = plain.display();
    for (id, off) in [(HASH, 0..200), (HASH, 10..190), (ALL, 50..100)] {
        let log = service(id, off, None);
        for line in [
            format!("diff {plain} - -f json"),
            format!("diff - {plain} -f json"),
        ] {
            let report = fdr_on(&log, &line).json();
            assert_eq!(
                [&report["functions"], &report["paths"]],
                [&json!([]); 2],
                "{id} {line}"
            );
        }
    }
}
