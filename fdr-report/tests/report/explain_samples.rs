//! Explanations of logs that hold samples beside their calls.

use std::time::Duration;

use fdr_fixtures::stack_log::{StackLog, allocations};
use fdr_format::extension::{BlockStart, SideKind};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, Preamble};
use fdr_report::explain::Choice;
use fdr_report::input::Cut;
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{Explained, items};

const MS: u64 = 1_000_000;

/// 100 calls of `handle`, one each 100 ms. Every tenth takes 20 ms, and the others 2.
///
/// `fill` gets each call's number and start, and whether it is slow.
fn requests(fill: impl FnMut(&mut StackLog, u64, u64, bool)) -> StackLog {
    requests_under(None, fill)
}

/// The same, inside a call of `caller` that never ends.
fn requests_under(
    caller: Option<&str>,
    mut fill: impl FnMut(&mut StackLog, u64, u64, bool),
) -> StackLog {
    let mut log = StackLog::new();
    let preamble = Preamble {
        pid: 1,
        tid: 2,
        ..Preamble::default()
    };
    let mut calls = BlockWriter::new(&preamble, &BlockStart::default());
    if let Some(caller) = caller {
        calls.function(0, FunctionKind::Enter, 8, Arguments::default());
        log.table(Extension::FunctionName {
            id: 8,
            line: 0,
            name: caller.as_bytes(),
            file: b"",
        });
    }
    for number in 0..100 {
        let (start, is_slow) = (number * 100 * MS, number % 10 == 5);
        calls.function(start, FunctionKind::Enter, 7, Arguments::default());
        calls.function(
            start + if is_slow { 20 * MS } else { 2 * MS },
            FunctionKind::Exit,
            7,
            Arguments::default(),
        );
        fill(&mut log, number, start, is_slow);
    }
    log.bytes.extend(calls.finish());
    log.table(Extension::FunctionName {
        id: 7,
        line: 0,
        name: b"handle",
        file: b"",
    });
    log
}

/// Adds a sample in each of these milliseconds after `start`.
fn run(log: &mut StackLog, path: &str, start: u64, milliseconds: std::ops::Range<u64>) {
    for passed in milliseconds {
        log.add(path, |sample| sample.tick = start + passed * MS + MS / 2);
    }
}

fn ms(milliseconds: u64) -> Option<Duration> {
    Some(Duration::from_millis(milliseconds))
}

fn explain(log: StackLog) -> Value {
    Explained::outliers(&log.finish(), "handle").json()
}

fn squeezing(log: &mut StackLog, _: u64, start: u64, is_slow: bool) {
    run(log, "main handle parse", start, 0..2);
    if is_slow {
        run(log, "main handle store squeeze squeeze", start, 2..20);
        log.add("main elsewhere", |sample| {
            (sample.tid, sample.tick) = (3, start + MS)
        });
    }
    run(log, "main between", start, 30..33);
}

#[test]
fn samples_name_a_cause_that_is_not_traced() {
    let found = explain(requests(squeezing));
    let cause = json!({"path": ["handle", "store", "squeeze"], "extra_ns": 18 * MS, "typical_ns": 0, "stacks": 180});
    assert_eq!(found["samples"]["causes"], json!([cause]));
    assert_eq!(
        json!([
            found["samples"]["slow_stacks"],
            found["samples"]["typical_stacks"]
        ]),
        json!([200, 180])
    );
    assert_eq!(found["allocations"], Value::Null);
    let text = Explained::outliers(&requests(squeezing).finish(), "handle").text();
    assert!(
        text.ends_with("  18.0 ms      180  store > squeeze\n"),
        "{text}"
    );
}

#[test]
fn a_wait_is_suggested_only_where_samples_leave_room_for_one() {
    let summary = |log| explain(log)["summary"].as_str().unwrap().to_owned();
    let busy = summary(requests(squeezing));
    assert!(
        busy.contains("was running") && !busy.contains("wait"),
        "{busy}"
    );
    let idle = summary(requests(|log, _, start, _| {
        run(log, "main handle parse", start, 0..2)
    }));
    assert!(
        idle.contains("wait") && !idle.contains("was running"),
        "{idle}"
    );
}

#[test]
fn a_call_has_no_more_cpu_time_than_it_lasts() {
    let found = explain(requests(|log, _, start, is_slow| {
        log.add("main handle squeeze", |sample| {
            (sample.tick, sample.weight) = (start + MS, if is_slow { 70 } else { 1 });
        });
    }));
    let cause = &found["samples"]["causes"][0];
    assert_eq!(
        json!([cause["extra_ns"], cause["typical_ns"]]),
        json!([19 * MS, MS])
    );
}

#[test]
fn logs_that_start_at_other_ticks_keep_their_samples_in_their_calls() {
    let mut later = StackLog::new();
    later.add("main", |sample| sample.tick = 50 * MS);
    let logs = [&later.finish()[..], &requests(squeezing).finish()];
    let found = Explained::of(&logs, "handle", Cut::default(), Choice::Outliers).json();
    assert_eq!(found["samples"]["causes"][0]["stacks"], 180);
}

#[test]
fn work_that_is_spread_thin_is_blamed_on_its_caller() {
    let found = explain(requests(|log, _, start, is_slow| {
        run(log, "main handle parse", start, 0..2);
        for step in (2..20).filter(|_| is_slow) {
            run(
                log,
                &format!("main handle flush part{start}_{step}"),
                start,
                step..step + 1,
            );
        }
    }));
    let causes = items(&found["samples"]["causes"]);
    assert_eq!(
        (causes.len(), &causes[0]["path"]),
        (1, &json!(["handle", "flush"]))
    );
}

#[test]
fn a_wait_is_not_blamed_on_the_code_that_every_call_runs() {
    let found = explain(requests(|log, number, start, _| {
        run(log, "main handle parse", start, 0..1);
        run(
            log,
            if number == 15 {
                "main handle chance"
            } else {
                "main handle reply"
            },
            start,
            1..2,
        );
    }));
    assert_eq!(
        json!([found["samples"]["slow_stacks"], found["samples"]["causes"]]),
        json!([20, []])
    );
}

#[test]
fn calls_from_before_the_oldest_sample_are_left_out_and_counted() {
    let mut log = requests(|log, number, start, is_slow| {
        if number >= 70 {
            squeezing(log, number, start, is_slow);
        }
    });
    log.table(Extension::Lost {
        kind: SideKind::Sample,
        overwritten: 1,
        dropped: 0,
    });
    let found = &explain(log)["samples"];
    assert_eq!(
        json!([
            found["slow_calls"],
            found["uncovered_calls"],
            found["causes"][0]["extra_ns"]
        ]),
        json!([3, 7, 18 * MS])
    );
}

#[test]
fn allocations_name_a_cause_by_number_and_by_size() {
    let found = explain(requests(|log, _, start, is_slow| {
        let mut allocate = |path, count, size| {
            log.add(path, |sample| {
                allocations(count, size)(sample);
                sample.tick = start + 1;
            })
        };
        allocate("main handle parse malloc", 1, 64);
        allocate(
            "main handle reply malloc",
            1,
            if is_slow { 1_000_100 } else { 100 },
        );
        if is_slow {
            allocate("main handle copy malloc", 5000, 16);
        }
    }));
    let causes = items(&found["allocations"]["causes"]).iter();
    let causes: Vec<_> = causes
        .map(|cause| {
            json!([
                cause["path"],
                cause["extra_bytes"],
                cause["extra_allocations"]
            ])
        })
        .collect();
    assert_eq!(
        causes,
        [
            json!([["handle", "reply"], 1_000_000, 0]),
            json!([["handle", "copy"], 80_000, 5000])
        ]
    );
}

#[test]
fn the_callers_of_a_function_that_is_in_no_stack_are_in_no_path() {
    let path = |caller| {
        let found = explain(requests_under(caller, |log, _, start, is_slow| {
            run(
                log,
                "_start main serve store squeeze",
                start,
                0..if is_slow { 20 } else { 1 },
            );
        }));
        found["samples"]["causes"][0]["path"].clone()
    };
    assert_eq!(path(Some("serve")), json!(["handle", "store", "squeeze"]));
    assert_eq!(path(None), json!(["handle", "squeeze"]));
}

#[test]
fn a_call_that_a_cut_keeps_has_all_its_samples_and_pauses() {
    let log = requests(|log, number, start, is_slow| {
        squeezing(log, number, start, is_slow);
        if is_slow {
            log.pause(start + 2 * MS, start + 5 * MS);
        }
    })
    .finish();
    // The last slow call runs from 9,500 to 9,520 ms.
    let (outliers, above) = (Choice::Outliers, Choice::Above(Duration::from_millis(10)));
    let cases: [(fn(&mut Cut), _, _); 4] = [
        (|_| {}, outliers, 10),
        (|cut| cut.threads = vec![2], outliers, 10),
        (|cut| cut.from = ms(9510), above, 1),
        (|cut| cut.functions = vec!["handle".into()], outliers, 10),
    ];
    for (index, (narrow, choice, slow_calls)) in cases.into_iter().enumerate() {
        let mut cut = Cut::default();
        narrow(&mut cut);
        let found = Explained::of(&[&log], "handle", cut, choice).json();
        let (pause, cause) = (&found["pauses"][0], &found["samples"]["causes"][0]);
        assert_eq!(
            json!([
                pause["slow_calls"],
                pause["overlap_ns"],
                pause["tid"],
                cause["extra_ns"]
            ]),
            json!([slow_calls, 3 * MS, 3, 18 * MS]),
            "case {index}"
        );
    }
}

#[test]
fn pauses_that_were_overwritten_get_a_note() {
    let mut log = requests(|_, _, _, _| {});
    log.table(Extension::Lost {
        kind: SideKind::Phase,
        overwritten: 4,
        dropped: 0,
    });
    let Explained(_, said) = Explained::outliers(&log.finish(), "handle");
    assert!(
        said.notes()
            .iter()
            .any(|note| note.contains("newer phases replaced 4"))
    );
}

#[test]
fn with_too_few_typical_calls_the_samples_show_where_the_time_went() {
    let log = requests(|log, number, start, is_slow| {
        squeezing(log, number, start, is_slow);
        log.add("main handle copy malloc", |sample| {
            allocations(50, 16)(sample);
            sample.tick = start + 1;
        });
    })
    .finish();
    // The only slow call runs from 500 to 520 ms, and the next call begins at 600.
    for to in [550, 650] {
        let cut = Cut {
            from: ms(450),
            to: ms(to),
            ..Cut::default()
        };
        let found = Explained::of(&[&log], "handle", cut, Choice::Outliers).json();
        let (time, memory) = (&found["samples"]["causes"], &found["allocations"]["causes"]);
        assert_eq!(
            json!([
                time[0]["path"],
                time[0]["extra_ns"],
                memory[0]["path"],
                memory[0]["extra_bytes"]
            ]),
            json!([
                ["handle", "store", "squeeze"],
                18 * MS,
                ["handle", "copy"],
                800
            ]),
            "{to}"
        );
    }
}
