//! `fdr diff`. The statistics are tested in `fdr-analysis`.

use std::fs;

use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::logs::SQLITE;
use crate::profiles::frames;
use crate::run::{Outcome, fdr, fdr_command, items, run};

/// Two builds, in which the ids are swapped and `parse` takes 1 us and then 1.5 us, under 4 us of `request`.
fn runs() -> TempDir {
    let folder = tempdir().unwrap();
    for (name, [request, parse], requests, parse_ns) in
        [("old", [1, 2], 32, 1000), ("new", [2, 1], 100, 1500)]
    {
        let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        log.begin_block(1, 1, 1000);
        for _ in 0..requests {
            log.enter(request, 0)
                .enter(parse, 4000)
                .exit(parse, parse_ns)
                .exit(request, 0);
        }
        fs::write(folder.path().join(name), log.finish()).unwrap();
        let sled = |(id, name)| {
            format!(
                "- {{ id: {id}, address: {id}, function: {id}, kind: function-enter, always-instrument: false, function-name: {name} }}\n"
            )
        };
        let map = [(request, "request"), (parse, "parse")].map(sled).concat();
        fs::write(folder.path().join(format!("{name}.yaml")), map).unwrap();
    }
    folder
}

fn diff(flags: &str) -> Outcome {
    run(fdr_command(&format!("diff {flags}")).current_dir(runs().path()))
}

const SLOWER: &str = "old new --map-1 old.yaml --map-2 new.yaml";

#[test]
fn the_table_points_at_self_time_first() {
    let wanted = "\
run     calls    time  in outliers  log
before     64  160 us           0%  old
after     200  550 us           0%  new

Where the time went, by function
    cost  change   before    after  of           by  interval      function
+50.0 us  slower  1.00 us  1.50 us  self time  +50%  +50% to +50%  parse

Where the time went, by path
    cost  change   before    after  of           by  interval      function
+50.0 us  slower  1.00 us  1.50 us  self time  +50%  +50% to +50%  request > parse

Where it shows, in time with callees
    cost  change   before    after  of            by  interval      function
+50.0 us  slower  5.00 us  5.50 us  total time  +10%  +10% to +10%  request
+50.0 us  slower  1.00 us  1.50 us  total time  +50%  +50% to +50%  parse

Compared 2 functions.
";
    let outcome = diff(SLOWER);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.text(), wanted);
}

#[test]
fn json_has_each_change_with_its_path() {
    let report = diff("old new -m old.yaml -m2 new.yaml -f json").json();
    let wanted = json!({"function": "parse", "path": ["request", "parse"], "change": "slower", "measure": "self_ns",
        "before": 1000, "after": 1500, "ratio_low": 1.5, "ratio_high": 1.5, "calls_before": 32, "calls_after": 100,
        "extra_ns": 50000});
    assert!(items(&report["paths"]).contains(&wanted), "{report}");
}

#[test]
fn the_gate_fails_only_beyond_its_limit_and_says_for_what() {
    let failed = diff(&format!("{SLOWER} --fail-above 20% -f json")).exits(1);
    assert_eq!(
        failed.stderr,
        "error: calls take more than 20% longer: parse +50% (at least +50%)\n"
    );
    let report: serde_json::Value = serde_json::from_slice(&failed.stdout).unwrap();
    assert_eq!(report["regressions"][0]["function"], "parse");

    diff(&format!("{SLOWER} --fail-above 7% --min-change 90%"))
        .exits(1)
        .says("request +10%");
    diff(&format!("{SLOWER} --fail-above 60%")).exits(0);
    diff("new old --map-2 old.yaml --map-1 new.yaml --fail-above 0%").exits(0);
    diff(&format!("{SLOWER} --fail-above 0.1"))
        .exits(2)
        .says("10%");
}

#[test]
fn the_gate_fails_on_a_common_slowdown_unless_it_is_relative() {
    let folder = tempdir().unwrap();
    for nanoseconds in [1000, 1300, 1800] {
        let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        log.begin_block(1, 1, 1000);
        for id in (1..=10).cycle().take(1000) {
            log.enter(id, 0).exit(id, nanoseconds);
        }
        fs::write(folder.path().join(nanoseconds.to_string()), log.finish()).unwrap();
    }
    for slower in [1300, 1800] {
        let gate = |flags| {
            let line = format!("diff 1000 {slower} --fail-above 10% {flags}");
            run(fdr_command(&line).current_dir(&folder))
        };
        gate("-f json").exits(1);
        gate("--relative --absolute").exits(1);
        let ratio = gate("--relative -f json").json()["common_ratio"].as_f64();
        assert_eq!((ratio.unwrap() * 1000.0).round(), f64::from(slower));
    }
}

#[test]
fn the_gate_does_not_pass_what_it_cannot_judge() {
    let line = "diff flame-inclusive/log.xray nothing-recorded/log.xray";
    assert!(fdr(line).text().contains("No function has enough calls"));
    fdr(&format!("{line} --fail-above 10%"))
        .exits(1)
        .says("nothing to judge");
}

#[test]
fn matching_by_id_is_said() {
    diff("old new").says("matched by id").exits(0);
    diff("old new --map-1 old.yaml")
        .says("note: new: only this log")
        .says("--map-2")
        .exits(0);
}

#[test]
fn no_map_is_written_over() {
    diff(&format!("{SLOWER} -o new.yaml"))
        .exits(1)
        .says("is the input");
}

#[test]
fn a_real_run_equals_itself() {
    let text = fdr(&format!(
        "diff {SQLITE} {SQLITE} -m sqlite-tail/map.yaml --fail-above 0%"
    ))
    .text();
    assert!(text.contains("No change beyond noise in "), "{text}");
}

#[test]
fn the_flame_graph_colours_only_what_changed_per_call() {
    let svg = diff(&format!("{SLOWER} -f flamegraph")).text();
    let wanted = [
        ("all (550,000 ns, 100%)", "rgb(250,250,250)"),
        ("parse (150,000 ns, 27.27%; +9.09%)", "rgb(255,100,100)"),
        ("request (550,000 ns, 100.00%; 0.00%)", "rgb(250,250,250)"),
    ];
    assert_eq!(frames(&svg), wanted);

    let svg = diff("new old --map-2 old.yaml --map-1 new.yaml -f flamegraph").text();
    let faster = ("parse (32,000 ns, 20.00%; -10.00%)", "rgb(100,100,255)");
    assert_eq!(frames(&svg)[1], faster);
    diff(&format!("{SLOWER} -f flamegraph --fail-above 20%")).exits(1);
}

#[test]
fn in_the_flame_graph_more_calls_colour_their_branch_and_what_is_gone_its_caller() {
    let folder = tempdir().unwrap();
    for (name, repeats) in [("old", 1), ("new", 2)] {
        let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        log.begin_block(1, 1, 1000);
        for _ in 0..64 {
            log.enter(1, 0);
            for _ in 0..repeats {
                log.enter(2, 0).enter(3, 1000).exit(3, 3000).exit(2, 0);
            }
            if name == "old" {
                log.enter(4, 0).exit(4, 1000);
            }
            log.exit(1, 2000);
        }
        fs::write(folder.path().join(name), log.finish()).unwrap();
    }
    run(fdr_command("diff old new -o change.svg").current_dir(&folder)).exits(0);
    let svg = fs::read_to_string(folder.path().join("change.svg")).unwrap();
    let titles = Vec::from_iter(frames(&svg).into_iter().map(|(title, _)| title));
    let wanted = [
        "#1 (640,000 ns, 100.00%; -10.00%)",
        "#2 (512,000 ns, 80.00%; +10.00%)",
        "#3 (384,000 ns, 60.00%; +30.00%)",
        "all (640,000 ns, 100%)",
    ];
    assert_eq!(titles, wanted);
}
