//! The log must count calls exactly, under their true parents, through exceptions, signals, fibers and threads.

use std::collections::BTreeMap;

use fdr_indexer::{CallStatus, EventKind, Log};

use crate::hard_cases::{Build, Program, Run, calls, dropped_events, with_hooks_and_sleds};
use crate::support::{Scratch, counts, named};

with_hooks_and_sleds! {
    a_call_after_a_catch_or_a_jump_has_its_true_parent,
    signal_handlers_are_counted_exactly,
    recording_goes_on_after_handlers_jump_out,
    a_change_of_fibers_unwinds_nothing,
    fibers_that_never_end_do_not_fill_the_shadow_stack,
    short_and_idle_threads_and_their_destructors_are_counted_exactly,
    short_calls_are_dropped_as_they_end,
    calls_of_every_shape_have_their_true_parents,
}

/// The calls of `function`, under any parent, whose status is `status`.
fn total(calls: &BTreeMap<String, u64>, function_and_status: &str) -> u64 {
    let matching = calls
        .iter()
        .filter(|(edge, _)| edge.ends_with(&format!(">{function_and_status}")));
    matching.map(|(_, count)| count).sum()
}

fn a_call_after_a_catch_or_a_jump_has_its_true_parent(build: Build) {
    let program = Program::new("unwinding.cpp", build);
    for way in ["throw", "jump"] {
        // gcc calls the exit hooks as an exception passes.
        let status = if (build, way) == (Build::Hooks, "throw") {
            ""
        } else {
            " unwound"
        };
        let mut expected = named([
            (">rounds", 2),
            ("rounds>catcher", 1000),
            ("rounds>recurse", 1000),
            ("recurse>recurse", 2000),
            ("inner>leaf", 7000),
        ]);
        for after in ["same", "higher", "lower", "large"] {
            expected.extend(
                [
                    format!("catcher>after_{after}"),
                    format!("after_{after}>leaf"),
                ]
                .map(|edge| (edge, 1000)),
            );
        }
        for (edge, count) in [
            ("catcher>outer", 6000),
            ("outer>inner", 6000),
            ("recurse>recurse", 3000),
            ("recurse>inner", 1000),
        ] {
            *expected.entry(format!("{edge}{status}")).or_default() += count;
        }
        assert_eq!(calls(&program.record("", way).0), expected, "{way}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_call_after_a_caught_panic_has_its_true_parent() {
    let scratch = Scratch::new();
    scratch.ok("env RUSTC_BOOTSTRAP=1 rustc --edition 2024 -O -Zinstrument-xray=always @hard_cases/panics.rs -o program");
    scratch.ok("fdr record -o run.fdr --only 'panics::*' -- ./program");
    let expected = named([
        (">panics::main", 1),
        ("panics::main>panics::catcher", 1000),
        ("panics::catcher>panics::outer unwound", 1000),
        ("panics::outer>panics::inner unwound", 1000),
        ("panics::catcher>panics::after", 1000),
    ]);
    assert_eq!(calls(&scratch.log("run.fdr")), expected);
}

/// Holds every event of `signals.c`, unless the machine is many times faster than its timer expects.
const ROOMY: &str = "--size 512M";

fn signal_handlers_are_counted_exactly(build: Build) {
    let program = Program::new("signals.c", build);
    for stack in ["own", "heap", "local"] {
        let Run(log, printed) = program.record(ROOMY, &format!("return {stack}"));
        let [signals, works, _] = printed[..] else {
            panic!("{printed:?}")
        };
        let expected = named([
            ("loop", 1),
            ("work", works),
            ("leaf", 2 * works),
            ("handler", signals),
            ("in_handler", 2 * signals),
            ("afterwards", 10_000),
        ]);
        assert_eq!(counts(&log, CallStatus::Complete), expected, "{stack}");
    }
}

fn recording_goes_on_after_handlers_jump_out(build: Build) {
    let program = Program::new("signals.c", build);
    for stack in ["own", "heap", "local"] {
        let Run(log, printed) = program.record(ROOMY, &format!("jump {stack}"));
        let [signals, begun, returned] = printed[..] else {
            panic!("{printed:?}")
        };
        let calls = calls(&log);
        assert_eq!(
            total(&calls, "in_handler"),
            2 * signals,
            "{stack}: {calls:?}"
        );
        assert!(
            (returned..=begun).contains(&calls["loop>work"]),
            "{stack}: {printed:?} {calls:?}"
        );
        assert_eq!(
            total(&calls, "work"),
            calls["loop>work"],
            "{stack}: {calls:?}"
        );
        assert_eq!(calls["loop>afterwards"], 10_000, "{stack}: {calls:?}");
        assert_eq!(dropped_events(&log), 0);
    }
}

fn a_change_of_fibers_unwinds_nothing(build: Build) {
    let program = Program::new("fibers.c", build);
    for stacks in ["mapped", "local"] {
        let log = program.record("", stacks).0;
        let calls = calls(&log);
        let complete = ["take_turns", "step", "between", "leaf"].map(|name| total(&calls, name));
        assert_eq!(complete, [1, 2000, 1001, 3001], "{stacks}: {calls:?}");
        assert_eq!(
            log.events().count(),
            2 * (1 + 2000 + 1001 + 3001 + 2 + 2000)
        );
    }
}

fn fibers_that_never_end_do_not_fill_the_shadow_stack(build: Build) {
    let program = Program::new("fibers.c", build);
    for fate in ["abandoned", "waiting"] {
        let log = program.record("", fate).0;
        let calls = calls(&log);
        let found = ["start_many", "step", "leaf", "yield unwound"].map(|name| total(&calls, name));
        assert_eq!(found, [1, 40_000, 40_001, 40_000], "{fate}: {calls:?}");
        assert_eq!(dropped_events(&log), 0);
    }
}

fn short_and_idle_threads_and_their_destructors_are_counted_exactly(build: Build) {
    let log = Program::new("threads.cpp", build)
        .record("--size 256M --skip 'TLS wrapper*' --skip __tls_init", "")
        .0;
    let expected = named([
        (">short_thread", 2000),
        ("short_thread>work", 20_000),
        (">in_thread_local", 2000),
        (">in_key", 2300),
        (">idle_thread unfinished", 20),
        ("idle_thread>before_idling", 20),
    ]);
    assert_eq!(calls(&log), expected);
    assert_eq!(log.threads().len(), 2020);
}

fn short_calls_are_dropped_as_they_end(build: Build) {
    let log = Program::new("short_calls.c", build)
        .record("--size 256K --min-duration 20ms --when 'watched>1ms'", "")
        .0;
    let min_ticks = log.clock().ticks_per_second() / 51;
    let calls = calls(&log);
    for (edge, count) in [
        ("request>slow", 5),
        ("main>watched", 1),
        (">main unfinished", 1),
        ("main>last unfinished", 1),
    ] {
        assert_eq!(calls[edge], count, "{calls:?}");
    }
    // On a busy machine, any call may take long.
    let short = log.threads()[0]
        .calls()
        .filter(|call| call.duration_ticks().is_some_and(|ticks| ticks < min_ticks));
    assert!(
        short
            .map(|call| log.symbols().name(call.function))
            .all(|name| name == "watched"),
        "{calls:?}"
    );
    assert_eq!(
        (log.threads()[0].overwritten_events(), dropped_events(&log)),
        (0, 0)
    );
}

fn calls_of_every_shape_have_their_true_parents(build: Build) {
    let log = Program::new("shapes.c", build).record("", "70000").0;
    let mut expected = named([
        (">main", 1),
        ("main>tail_caller", 1000),
        ("tail_caller>leaf", 1000),
        ("tail_callee>leaf", 1000),
        ("main>host", 1000),
        ("many>leaf", 3000),
        ("main>grows", 1000),
        ("grows>leaf", 2000),
        ("main>deep", 1),
        ("deep>deep", 65_534),
        ("main>leaf", 1),
    ]);
    expected.append(&mut match build {
        Build::Sleds => named([
            ("main>tail_callee", 1000),
            ("host>many", 3000),
            ("host>leaf", 4000),
        ]),
        Build::Hooks => named([
            ("tail_caller>tail_callee", 1000),
            ("host>many", 1000),
            ("host>inlined", 2000),
            ("inlined>many", 2000),
            ("inlined>leaf", 4000),
        ]),
    });
    assert_eq!(calls(&log), expected);
    assert_eq!(dropped_events(&log), 2 * (70_000 - 65_535));
}

#[test]
#[ignore = "needs LLVM 22"]
fn arguments_arrive_whichever_registers_they_are_in() {
    let program = Program::new("conventions.c", Build::Sleds);
    let log = program.record("--events", "").0;
    let mut expected = vec![(None, "custom")];
    expected.extend([(Some(9), "typed"); 12]);
    assert_eq!(user_events(&log), expected);
}

fn user_events(log: &Log) -> Vec<(Option<u16>, &str)> {
    let events = log.events().filter_map(|event| match event.kind {
        EventKind::User {
            event_type,
            payload,
            ..
        } => Some((event_type, str::from_utf8(payload).unwrap())),
        _ => None,
    });
    events.collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_event_that_cannot_be_read_is_counted_as_dropped() {
    let log = Program::new("events.c", Build::Sleds)
        .record("--events", "")
        .0;
    let expected = [
        (None, "hello"),
        (Some(513), "typed event"),
        (Some(7), ""),
        (None, "end\0"),
    ];
    assert_eq!(user_events(&log), expected);
    assert_eq!(dropped_events(&log), 5);
}
