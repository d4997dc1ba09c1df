//! Both directions against LLVM 22: we read what its runtime writes, and `llvm-xray` reads what we write.

use std::fs;
use std::path::{Path, PathBuf};

use pretty_assertions::assert_eq;
use tempfile::{NamedTempFile, tempdir};

use crate::logs::{self, CASES, SQLITE};
use crate::run::{Outcome, command, fdr, fdr_command, fdr_on, function_lines, items, run};

/// The cases that `llvm-xray` refuses, or in which it loses or invents records.
const MISREAD: [&str; 7] = [
    "empty-custom-event/log.xray",
    "nothing-recorded/fdr-header-only.xray",
    "nothing-recorded/log.xray",
    "oversize-event/log.xray",
    "truncated/log.xray",
    "typed-event/over-read.xray",
    "call-args/basic.xray",
];

fn llvm_xray_on(log: &[u8], line: &str) -> Outcome {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    run(command("llvm-xray-22", line).arg(file.path()))
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Builds `bench/workloads/calls.c` with LLVM's runtime, and returns the program.
fn build_calls(folder: &Path) -> PathBuf {
    let program = folder.join("calls");
    let flags = "-O1 -pthread -fxray-instrument -fxray-instruction-threshold=1 -DLLVM_FDR";
    let mut clang = command(
        "clang-22",
        &format!("{flags} calls.c llvm_fdr.cpp -lstdc++ -o"),
    );
    run(clang
        .arg(&program)
        .current_dir(logs::checkout().join("bench/workloads")))
    .exits(0);
    program
}

#[test]
#[ignore = "needs LLVM 22"]
fn we_read_what_its_runtime_writes_today() {
    let (built, recorded) = (tempdir().unwrap(), tempdir().unwrap());
    let program = build_calls(built.path());
    let mut calls = command(program.to_str().unwrap(), "1 500");
    calls.env(
        "XRAY_FDR_OPTIONS",
        "func_duration_threshold_us=0 buffer_size=4096 buffer_max=1000",
    );
    run(calls.current_dir(&recorded)).exits(0);
    let log = fs::read_dir(&recorded)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();

    let index = run(fdr_command("index -f json").arg(&log)).json();
    assert_eq!(items(&index["threads"]).len(), 1);
    let named = |mut tool: std::process::Command| run(tool.arg(&program).arg(&log)).text();
    let ours = named(fdr_command("convert -f=yaml -y -instr_map"));
    assert_eq!(function_lines(&ours).len(), 500 * 128);
    assert_eq!(ours.matches("function: handle_request,").count(), 500 * 2);
    let theirs = named(command("llvm-xray-22", "convert -f=yaml -y -instr_map"));
    assert!(sorted(&ours) == sorted(&theirs));
}

#[test]
#[ignore = "needs LLVM 22"]
fn our_dump_equals_its_dump() {
    let real = CASES
        .iter()
        .filter(|case| !MISREAD.contains(&case.path))
        .map(|case| logs::read(case.path));
    for log in real.chain((1..=5).map(logs::every_record)) {
        for line in ["fdr-dump", "fdr-dump -verify"] {
            assert_eq!(fdr_on(&log, line).text(), llvm_xray_on(&log, line).text());
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn our_yaml_has_the_lines_of_its_yaml() {
    // It counts a repeated block twice, keeps a wrong tick rate, and spoils `type` after a typed event.
    let differs = ["duplicate_block", "tick_rate", "short_block"].map(Some);
    let cases = CASES
        .iter()
        .filter(|case| !MISREAD[..6].contains(&case.path) && !differs.contains(&case.warning));
    for case in cases {
        let log = logs::read(case.path);
        for line in ["convert -f=yaml", "convert -f=yaml -y"] {
            let (ours, theirs) = (fdr_on(&log, line).text(), llvm_xray_on(&log, line).text());
            assert_eq!(sorted(&ours), sorted(&theirs), "{line} {}", case.path);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn it_reads_our_raw_and_fdr_output() {
    // `llvm-xray` adds the `type` of a typed event to all later records.
    let calls = |yaml: &str| -> Vec<String> {
        let lines = function_lines(yaml).into_iter();
        let mut lines: Vec<_> = lines
            .map(|line| line.split_once(',').unwrap().1.to_owned())
            .collect();
        lines.sort_unstable();
        lines
    };
    let small = CASES.iter().map(|case| (logs::read(case.path), ""));
    for (log, cut) in small.chain([
        (logs::hostile(), ""),
        (logs::read(SQLITE), "--thread 13291"),
    ]) {
        let ours = calls(&fdr_on(&log, &format!("convert -f yaml {cut}")).text());
        for format in ["raw", "fdr"] {
            // It refuses every basic-mode log without records, its own runtime's too.
            if format == "fdr" || !ours.is_empty() {
                let written = fdr_on(&log, &format!("convert -f {format} {cut}")).bytes();
                let read = llvm_xray_on(&written, "convert -f yaml").bytes();
                assert_eq!(calls(&String::from_utf8_lossy(&read)), ours, "{format}");
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn it_verifies_and_accounts_our_fdr_output() {
    let written =
        fdr("convert -f fdr -m flame-inclusive/map.yaml flame-inclusive/log.xray").bytes();
    llvm_xray_on(&written, "fdr-dump -verify").exits(0);
    let original = llvm_xray_on(&logs::read("flame-inclusive/log.xray"), "account").text();
    assert_eq!(llvm_xray_on(&written, "account").text(), original);
}
