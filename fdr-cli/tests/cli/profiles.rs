//! `fdr convert` to folded stacks and flame graphs. `consumers/` has the tests in pprof and a browser.

use std::collections::BTreeMap;
use std::fs;

use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;
use tempfile::tempdir;

use crate::logs::{HOSTILE_TEXT, SQLITE, one_call, two_threads};
use crate::run::{fdr, fdr_command, fdr_on, run};
use crate::stack_log::{StackLog, allocations};
use crate::tree::rows;

/// Each frame's tooltip and colour.
pub fn frames(svg: &str) -> Vec<(&str, &str)> {
    let frames = svg.split("<g><title>").skip(1).map(|group| {
        let (title, rest) = group.split_once("</title>").unwrap();
        let (_, rest) = rest.split_once("fill=\"").unwrap();
        (title, rest.split_once('"').unwrap().0)
    });
    let mut frames: Vec<_> = frames.collect();
    frames.sort_unstable();
    frames
}

fn titles(svg: &str) -> Vec<&str> {
    frames(svg).into_iter().map(|(title, _)| title).collect()
}

fn drawn_by_inferno(folded: &str) -> String {
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut svg).unwrap();
    String::from_utf8(svg).unwrap()
}

fn recursion(depth: usize) -> Vec<u8> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 24));
    log.begin_block(1, 1, 1000);
    (0..depth).for_each(|_| _ = log.enter(1, 1));
    (0..depth).for_each(|_| _ = log.exit(1, 1));
    log.finish()
}

#[test]
fn folded_stacks_add_up_to_every_node_of_the_tree() {
    let flags = format!("{SQLITE} -m sqlite-tail/map.yaml");
    let outcome = fdr(&format!("convert -f folded {flags}"));
    let folded = outcome.says("some calls are not whole").text();
    let mut sums = BTreeMap::<String, u64>::new();
    for line in folded.lines() {
        let (stack, own) = line.rsplit_once(' ').unwrap();
        let ends = stack.match_indices(';').map(|(at, _)| at);
        for end in ends.chain([stack.len()]) {
            *sums.entry(stack[..end].replace(';', " ")).or_default() += own.parse::<u64>().unwrap();
        }
    }
    let mut wanted = BTreeMap::<String, u64>::new();
    for row in rows(&fdr(&format!("tree -f json {flags}")).json()) {
        let words: Vec<_> = row.rsplitn(4, ' ').collect();
        *wanted.entry(words[3].into()).or_default() += words[2].parse::<u64>().unwrap();
    }
    wanted.retain(|_, time| *time > 0);
    assert!(wanted.len() > 100);
    assert_eq!(sums, wanted);
}

#[test]
fn threads_get_a_frame_only_if_asked() {
    let calls = |flags| fdr_on(&two_threads(), &format!("convert {flags}")).text();
    assert_eq!(calls("-f folded"), "#1 6000000\n");
    assert_eq!(
        calls("-f folded --per-thread"),
        "thread_10;#1 3000000\nthread_20;#1 3000000\n"
    );
    assert!(calls("-f flamegraph --per-thread").contains("thread_20 (3,000,000 ns, 50.00%)"));

    let mut log = StackLog::new();
    for tid in [9, 4, 9] {
        log.add("main work", |sample| sample.tid = tid);
    }
    let log = log.finish();
    assert_eq!(fdr_on(&log, "convert -f folded").text(), "main;work 3\n");
    assert_eq!(
        fdr_on(&log, "convert -f folded --per-thread").text(),
        "thread_4;main;work 1\nthread_9;main;work 2\n"
    );
}

#[test]
fn samples_count_by_weight_and_allocations_by_bytes() {
    let mut log = StackLog::new();
    log.add("main _Z4worki", |sample| sample.weight = 5);
    log.add("main", |sample| sample.class = b"idle");
    log.add("main grow malloc", allocations(3, 100));
    let log = log.finish();
    let folded = |flags| fdr_on(&log, &format!("convert -f folded {flags}")).text();
    assert_eq!(folded(""), "main;work(int) 5\nmain 1\n");
    assert_eq!(folded("--no-demangle"), "main;_Z4worki 5\nmain 1\n");
    assert_eq!(folded("--class idle"), "main 1\n");
    assert_eq!(folded("--of allocs"), "main;grow 300\n");
}

#[test]
fn inferno_reads_any_name_as_one_frame() {
    for (name, shown) in [
        ("drop<[u8; 4]>", "drop&lt;[u8: 4]&gt;"),
        ("two\nlines\r\u{2028}", "two\\nlines\\r\\u{2028}"),
        ("step 2", "step\u{a0}2"),
        ("step 2.5 ", "step\u{a0}2.5"),
        ("# remark", "#\u{a0}remark"),
        ("#", "#?"),
        (" ", "?"),
    ] {
        let svg = drawn_by_inferno(&fdr_on(&one_call(name), "convert -f folded").text());
        let names = titles(&svg).into_iter();
        let names = names.map(|title| title.rsplit_once(" (").unwrap().0);
        assert_eq!(Vec::from_iter(names.filter(|&name| name != "all")), [shown]);
    }
    let folded = fdr_on(&one_call(HOSTILE_TEXT), "convert -f folded --per-thread").text();
    assert_eq!(frames(&drawn_by_inferno(&folded)).len(), 3);
}

#[test]
fn a_frame_is_not_split_by_a_sibling_whose_name_begins_alike() {
    let mut log = StackLog::new();
    for path in ["read", "read16", "read wait_[k]", "read [u8;4]"] {
        log.add(path, |_| {});
    }
    let wanted = [
        "[u8;4] (1 samples, 25.00%)",
        "all (4 samples, 100%)",
        "read (3 samples, 75.00%)",
        "read16 (1 samples, 25.00%)",
        "wait_[k] (1 samples, 25.00%)",
    ];
    let svg = fdr_on(&log.finish(), "convert -f flamegraph").text();
    assert_eq!(titles(&svg), wanted);
}

#[test]
fn frames_too_narrow_to_draw_still_count() {
    let mut log = StackLog::new();
    log.add("main", |sample| sample.weight = 99_998);
    log.add("main rare", |_| {});
    log.add("rare", |_| {});
    let wanted = [
        "[other] (1 samples, 0.00%)",
        "all (100,000 samples, 100%)",
        "main (99,999 samples, 100.00%)",
    ];
    let svg = fdr_on(&log.finish(), "convert -f flamegraph").text();
    assert_eq!(titles(&svg), wanted);
}

#[test]
fn a_deep_stack_is_cut_and_keeps_its_time() {
    let outcome = fdr_on(&recursion(5), "convert -f folded --max-depth 2");
    assert_eq!(outcome.says("--max-depth").text(), "#1;#1 7\n#1 2\n");
    let whole = fdr_on(&recursion(2), "convert -f folded --max-depth 2");
    assert_eq!(whole.stderr, "");

    let outcome = fdr_on(&recursion(4000), "convert -f flamegraph");
    let svg = outcome.says("too large for a browser").text();
    assert!(svg.contains("all (7,999 ns, 100%)"));
}

#[test]
fn a_log_without_stacks_is_no_error() {
    let convert = |flags| fdr(&format!("convert nothing-recorded/log.xray {flags}"));
    assert_eq!(convert("-f folded").says("no calls").text(), "");
    let drawn = convert("-f flamegraph --of allocs").says("no allocations");
    assert!(drawn.text().contains("no stacks"));
}

#[test]
fn an_extension_chooses_only_among_the_formats_that_llvm_xray_lacks() {
    let folder = tempdir().unwrap();
    let line = "convert call-args/log.xray";
    for (name, flags, format) in [
        ("a.pprof", "", "pprof"),
        ("a.pb.gz", "", "pprof"),
        ("a.folded", "", "folded"),
        ("A.SVG", "", "flamegraph"),
        ("b.svg", "-f csv", "csv"),
        ("a.json", "", "raw"),
        ("a.yaml", "", "raw"),
        ("a.fdr", "", "raw"),
        ("svg", "", "raw"),
    ] {
        let path = folder.path().join(name);
        run(fdr_command(&format!("{line} {flags} -o")).arg(&path)).exits(0);
        let wanted = fdr(&format!("{line} -f {format}")).bytes();
        assert!(fs::read(path).unwrap() == wanted, "{name}");
    }
}

#[test]
fn a_flag_without_effect_is_wrong_usage() {
    for flags in [
        "-f csv --of samples",
        "-f yaml --per-thread",
        "-f folded --of calls --class idle",
    ] {
        fdr(&format!("convert call-args/log.xray {flags}")).exits(2);
    }
}

#[test]
fn raw_output_under_a_misleading_name_gets_a_note() {
    let folder = tempdir().unwrap();
    for (name, flags, is_noted) in [
        ("a.json", "", true),
        ("a.svg.gz", "", true),
        ("a.json", "-f raw", false),
        ("a.speedscope.json", "", false),
        ("a.xray", "", false),
    ] {
        let path = folder.path().join(name);
        let run = fdr(&format!(
            "convert call-args/log.xray {flags} -o {}",
            path.display()
        ));
        assert_eq!(
            run.stderr.contains("despite its name"),
            is_noted,
            "{name} {flags}"
        );
    }
}
