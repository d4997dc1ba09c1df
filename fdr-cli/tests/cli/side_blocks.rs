//! The commands that are about calls, on a log that holds only samples or phases.

use fdr_format::extension::{Frame, Frames, Sample};
use fdr_format::{Extension, Header, Preamble, SideWriter};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::run::{fdr_on, items};
use crate::stack_log::{StackLog, allocations};

/// Thread 5 has samples at ticks 10 and 40, and thread 6 one at 20.
fn sampled() -> Vec<u8> {
    let mut bytes = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec();
    let mut side = SideWriter::new(&Preamble {
        tick: 40,
        ..Preamble::default()
    });
    let frames = [
        Frame::new(1, 0x40).to_bytes(),
        Frame::new(2, 0xabc).to_bytes(),
    ];
    for (tid, tick) in [(5, 10), (6, 20), (5, 40)] {
        let mut sample = Sample::default();
        (sample.pid, sample.tid, sample.tick) = (1, tid, tick);
        (sample.weight, sample.value, sample.frames) = (2, 1000, Frames::new(&frames));
        side.add(&Extension::Sample(sample), &mut bytes);
    }
    side.finish(&mut bytes);
    bytes
}

#[test]
fn index_counts_samples_for_their_own_threads() {
    let index = fdr_on(&sampled(), "index -f json").json();
    let threads: Vec<_> = items(&index["threads"])
        .iter()
        .map(|thread| {
            json!([
                thread["tid"],
                thread["samples"],
                thread["start_ns"],
                thread["end_ns"]
            ])
        })
        .collect();
    assert_eq!(
        threads,
        [
            json!([0, 0, null, null]),
            json!([5, 2, 0, 30]),
            json!([6, 1, 10, 10])
        ]
    );
    assert_eq!(index["samples"], 3);
    let table = fdr_on(&sampled(), "index").text();
    assert!(table.contains("2 threads, 1 block"), "{table}");
}

#[test]
fn a_thread_with_only_samples_can_be_cut_out_and_dumped() {
    let cut = fdr_on(&sampled(), "convert -f fdr --thread 6").bytes();
    let dump = fdr_on(&cut, "dump").text();
    let samples: Vec<_> = dump
        .lines()
        .filter(|line| line.contains("<Sample"))
        .collect();
    assert_eq!(samples.len(), 1, "{dump}");
    let expected = "tid = 6, incarnation = 0, taken tsc = 20, weight = 2, value = 1000, class = '', cut = false, \
                    stack = [#1+0x40, #2+0xabc]";
    assert!(samples[0].contains(expected), "{dump}");
}

#[test]
fn lists_of_events_say_that_they_leave_samples_out() {
    for format in ["yaml", "raw", "jsonl", "csv"] {
        fdr_on(&sampled(), &format!("convert -f {format}"))
            .exits(0)
            .says("samples and phases (3)");
    }
    fdr_on(&sampled(), "convert -f trace_event")
        .exits(0)
        .says("samples (3)");
}

#[test]
fn a_command_that_finds_nothing_names_the_one_that_would() {
    let (mut allocating, mut pausing) = (StackLog::new(), StackLog::new());
    allocating.add("main", allocations(1, 8));
    pausing.pause(1, 2);
    for (log, apt) in [
        (sampled(), "tree --of samples"),
        (allocating.finish(), "tree --of allocs"),
        (pausing.finish(), "phases"),
    ] {
        for line in ["index", "dump", apt] {
            assert_eq!(fdr_on(&log, line).exits(0).stderr, "", "{line}");
        }
        let others = [
            "tree --of calls",
            "tree --of samples",
            "tree --of allocs",
            "phases",
        ];
        let lines = ["account", "stack", "slowest", "slowest --from 0s", "graph"];
        for line in lines.into_iter().chain(others).filter(|&line| line != apt) {
            let said = fdr_on(&log, line)
                .exits(0)
                .says(&format!("`fdr {apt}`"))
                .stderr;
            assert_eq!(said.lines().count(), 1, "{line}: {said}");
        }
        for line in ["explain", "explain - main", "slowest - main"] {
            let said = fdr_on(&log, line)
                .exits(1)
                .says(&format!("`fdr {apt}`"))
                .stderr;
            assert!(
                !said.contains("-m") && !said.contains("slowest"),
                "{line}: {said}"
            );
        }
    }
}

#[test]
fn an_unknown_class_is_not_taken_for_a_log_without_samples() {
    let mut log = StackLog::new();
    log.add("main", allocations(1, 8));
    fdr_on(&log.finish(), "tree --class other").says("no sample passes --class");
}

#[test]
fn an_empty_window_is_not_taken_for_a_log_without_samples() {
    let said = fdr_on(&sampled(), "tree --of samples --from 1s")
        .says("no samples lie within")
        .stderr;
    assert_eq!(said.lines().count(), 1, "{said}");
}
