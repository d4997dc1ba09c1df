//! The flags and notes of `fdr convert` to folded stacks and flame graphs.

use std::fs;

use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;
use tempfile::tempdir;

use crate::logs::two_threads;
use crate::run::{fdr, fdr_command, fdr_on, run};
use crate::stack_log::{StackLog, allocations};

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

#[test]
fn flags_choose_the_stacks_and_their_frames() {
    let mut log = StackLog::new();
    log.add("main _Z4worki", |sample| sample.weight = 5);
    log.add("main", |sample| sample.class = b"idle");
    log.add("main grow malloc", allocations(3, 100));
    let (samples, calls) = (log.finish(), two_threads());
    for (log, flags, wanted) in [
        (&samples, "", "main;work(int) 5\nmain 1\n"),
        (&samples, "--no-demangle", "main;_Z4worki 5\nmain 1\n"),
        (&samples, "--class idle", "main 1\n"),
        (&samples, "--of allocs", "main;grow 300\n"),
        (&calls, "", "#1 6000000\n"),
        (
            &calls,
            "--per-thread",
            "thread_10;#1 3000000\nthread_20;#1 3000000\n",
        ),
    ] {
        let folded = fdr_on(log, &format!("convert -f folded {flags}")).text();
        assert_eq!(folded, wanted, "{flags}");
    }
}

#[test]
fn max_depth_warns_only_if_it_cuts() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    log.begin_block(1, 1, 1000).enter(1, 1).enter(1, 1);
    log.exit(1, 1).exit(1, 1);
    let log = log.finish();
    let cut = fdr_on(&log, "convert -f folded --max-depth 1");
    assert_eq!(cut.says("--max-depth").text(), "#1 3\n");
    assert_eq!(fdr_on(&log, "convert -f folded --max-depth 2").stderr, "");
}

#[test]
fn incomplete_calls_get_a_note() {
    fdr("convert -f folded ring-wrapped/log.xray")
        .exits(0)
        .says("some calls are not whole");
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
