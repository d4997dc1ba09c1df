//! `fdr diff` tells the recorder's time from the program's.

use std::fs;

use fdr_format::{Extension, Header, LogBuilder};
use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::run::{Outcome, command, items, run};
use crate::stack_log::StackLog;

const NAMES: [&str; 4] = ["request", "chatter", "empty", "compute"];

/// Each request makes some empty calls, and computes. Times are in nanoseconds.
#[derive(Clone, Copy)]
struct Run {
    empty_calls: u32,
    cost: u32,
    /// What the log gives as the cost, if anything.
    estimate: Option<u64>,
    /// Scales the program's times.
    percent: u32,
}

const USUAL: Run = Run {
    empty_calls: 20,
    cost: 20,
    estimate: Some(20),
    percent: 100,
};

impl Run {
    fn log(self) -> Vec<u8> {
        let step = |work: u32| self.cost + work * self.percent / 100;
        let mut calls = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        for request in 0..100 {
            calls.begin_block(1, 2, (1 << 40) + request * 100_000);
            calls.enter(1, 0).enter(2, step(5));
            for _ in 0..self.empty_calls {
                calls.enter(3, step(0)).exit(3, step(0));
            }
            calls.exit(2, step(5)).enter(4, step(5));
            calls.exit(4, step(1000)).exit(1, step(5)).end_block();
        }
        let mut log = StackLog::new();
        log.bytes = calls.finish();
        for (id, name) in (1..).zip(NAMES) {
            log.table(Extension::FunctionName {
                id,
                line: 0,
                name: name.as_bytes(),
                file: b"",
            });
        }
        if let Some(ticks) = self.estimate {
            log.table(Extension::EventCost {
                milliticks: ticks * 1000,
            });
        }
        log.finish()
    }
}

fn diff(before: Run, after: Run, flags: &str) -> Outcome {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(folder.path().join("a"), before.log()).unwrap();
    fs::write(folder.path().join("b"), after.log()).unwrap();
    let line = format!("diff a b {flags}");
    run(command(env!("CARGO_BIN_EXE_fdr"), &line).current_dir(folder.path()))
}

fn slower(found: &Value) -> Vec<&Value> {
    let changes = items(&found["functions"]).iter();
    let changes = changes.chain(items(&found["paths"]));
    changes.filter(|it| it["change"] == "slower").collect()
}

#[test]
fn more_events_or_dearer_ones_are_no_regression() {
    for (empty_calls, cost, estimate) in [(200, 20, 20), (20, 40, 40), (200, 20, 15), (20, 20, 12)]
    {
        let after = Run {
            empty_calls,
            cost,
            estimate: Some(estimate),
            ..USUAL
        };
        let found = diff(USUAL, after, "--fail-above 5% -f json").json();
        assert_eq!(slower(&found), [] as [&Value; 0]);
        assert_eq!(found["before"]["recorder_ns"], 100 * 45 * 20);
        let measured = found["after"]["total_ns"].as_u64().unwrap();
        let recorder = found["after"]["recorder_ns"].as_u64().unwrap();
        assert_eq!(recorder, 100 * (2 * u64::from(empty_calls) + 5) * estimate);
        assert!(measured > recorder);
    }
}

#[test]
fn a_slower_program_fails_with_or_without_a_slower_recorder() {
    for (percent, cost) in [(130, 20), (130, 26), (180, 20), (180, 36)] {
        let after = Run {
            percent,
            cost,
            estimate: Some(cost.into()),
            ..USUAL
        };
        diff(USUAL, after, "--fail-above 10%").exits(1);
        let found = diff(USUAL, after, "-f json").json();
        let compute = slower(&found)
            .into_iter()
            .find(|it| it["function"] == "compute")
            .unwrap();
        assert_eq!(
            [&compute["before"], &compute["after"]],
            [1000, 10 * percent]
        );
    }
}

#[test]
fn a_log_without_the_cost_is_compared_as_measured() {
    let old = Run {
        estimate: None,
        ..USUAL
    };
    let found = diff(old, USUAL, "-f json").json();
    assert!(items(&found["functions"]).is_empty(), "{found}");
    assert_eq!(found["after"]["recorder_ns"], 0);
}

#[test]
fn a_dearer_recorder_colours_no_flame() {
    let after = Run {
        cost: 40,
        estimate: Some(40),
        ..USUAL
    };
    let picture = |before| diff(before, after, "-f flamegraph").text();
    assert!(picture(USUAL).contains("[recorder]"));
    assert_eq!(picture(USUAL), picture(after));
}
