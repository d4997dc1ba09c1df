//! The program must not notice the recorder, and the log must count its calls exactly.
//!
//! Most cases run twice: with gcc's hooks, and with clang's sleds, whose logs LLVM also verifies.

use std::collections::{BTreeMap, HashMap};

use fdr_indexer::{CallStatus, EventKind, Log, WarningKind};

use crate::support::{CLANG, CLANG_CXX, GCC, Scratch, counts, named};

#[derive(Clone, Copy, PartialEq)]
enum Build {
    Hooks,
    Sleds,
}

macro_rules! with_hooks_and_sleds {
    ($($test:ident,)*) => {
        mod hooks {
            $(#[test] fn $test() { super::$test(super::Build::Hooks) })*
        }
        mod sleds {
            $(#[test] #[ignore = "needs LLVM 22"] fn $test() { super::$test(super::Build::Sleds) })*
        }
    };
}

with_hooks_and_sleds! {
    a_call_after_a_catch_or_a_jump_has_its_true_parent,
    signal_handlers_are_counted_exactly,
    recording_goes_on_after_handlers_jump_out,
    a_change_of_fibers_unwinds_nothing,
    fibers_that_never_end_do_not_fill_the_shadow_stack,
    short_and_idle_threads_and_their_destructors_are_counted_exactly,
    a_traced_allocator_is_not_reentered,
    short_calls_are_dropped_as_they_end,
    calls_of_every_shape_have_their_true_parents,
        unwinders_get_through_the_recorder,
    the_recorder_takes_little_address_space_and_none_of_a_core_dump,

    the_program_sees_the_state_that_it_sees_alone,
    a_sandbox_need_allow_only_the_listed_system_calls,
        a_child_may_reuse_the_stacks_of_its_parents_threads,
    a_busy_periodic_handler_lets_the_program_go_on,
}

struct Program(Scratch, Build);

/// A log, and the numbers that the program printed.
struct Run(Log, Vec<u64>);

impl Program {
    fn new(source: &str, build: Build) -> Self {
        let compiler = match (build, source.ends_with(".cpp")) {
            (Build::Hooks, false) => GCC.to_owned(),
            (Build::Hooks, true) => GCC.replace("gcc", "g++"),
            (Build::Sleds, false) => CLANG.to_owned(),
            (Build::Sleds, true) => CLANG_CXX.to_owned(),
        };
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "{compiler} -U_FORTIFY_SOURCE @unnoticed/{source} -o program"
        ));
        Self(scratch, build)
    }

    fn record(&self, flags: &str, arguments: &str) -> Run {
        let Self(scratch, build) = self;
        let ran = scratch.ok(&format!(
            "fdr record -o run.fdr {flags} -- ./program {arguments}"
        ));
        if *build == Build::Sleds {
            scratch.verify_with_llvm("run.fdr");
        }
        Run(scratch.log("run.fdr"), numbers(&ran.stdout))
    }

    fn alone(&self, arguments: &str) -> Vec<u64> {
        numbers(&self.0.ok(&format!("./program {arguments}")).stdout)
    }
}

fn numbers(text: &str) -> Vec<u64> {
    Vec::from_iter(text.split_whitespace().map(|word| word.parse().unwrap()))
}

/// The number of calls for each `parent>function`, with the status after it unless they are complete.
fn calls(log: &Log) -> BTreeMap<String, u64> {
    let mut by_ids = HashMap::<_, u64>::new();
    for thread in log.threads() {
        // A call comes after those that it made.
        let mut callees = HashMap::<_, HashMap<_, u64>>::new();
        for call in thread.calls() {
            assert!(!call.uncertain_parent);
            for (callee, count) in callees.remove(&Some(call.id)).unwrap_or_default() {
                *by_ids.entry((Some(call.function), callee)).or_default() += count;
            }
            *callees
                .entry(call.parent)
                .or_default()
                .entry((call.function, call.status.name()))
                .or_default() += 1;
        }
        for (callee, count) in callees.into_values().flatten() {
            *by_ids.entry((None, callee)).or_default() += count;
        }
    }
    let name = |id| log.symbols().name(id).into_owned();
    let describe = |(parent, (function, status)): (Option<u32>, (u32, &str))| {
        let text = format!(
            "{}>{} {status}",
            parent.map_or(String::new(), name),
            name(function)
        );
        text.trim_end_matches(" complete").to_owned()
    };
    by_ids
        .into_iter()
        .map(|(edge, count)| (describe(edge), count))
        .collect()
}

/// The calls of `function`, under any parent, whose status is `status`.
fn total(calls: &BTreeMap<String, u64>, function_and_status: &str) -> u64 {
    let matching = calls
        .iter()
        .filter(|(edge, _)| edge.ends_with(&format!(">{function_and_status}")));
    matching.map(|(_, count)| count).sum()
}

fn dropped_events(log: &Log) -> u64 {
    log.events().for_each(drop);
    let warnings = log.warnings().into_iter();
    warnings
        .filter(|warning| warning.kind == WarningKind::Dropped)
        .map(|warning| warning.count)
        .sum()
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
    scratch.ok("env RUSTC_BOOTSTRAP=1 rustc --edition 2024 -O -Zinstrument-xray=always @unnoticed/panics.rs -o program");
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

fn a_traced_allocator_is_not_reentered(build: Build) {
    let Run(log, printed) = Program::new("allocator.c", build).record("", "");
    let complete = counts(&log, CallStatus::Complete);
    assert!(printed[0] >= 80_000);
    assert_eq!(complete["carve"], printed[0]);
    assert!(
        !complete.contains_key("mmap") && !complete.contains_key("clock_gettime"),
        "{complete:?}"
    );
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

fn unwinders_get_through_the_recorder(build: Build) {
    let Run(log, printed) = Program::new("backtraces.c", build).record("--size 256K", "");
    assert!(printed[0] >= 100 && printed[1] == 0, "{printed:?}");
    assert_eq!(counts(&log, CallStatus::Complete)["root"], 1);
}

fn the_recorder_takes_little_address_space_and_none_of_a_core_dump(build: Build) {
    let program = Program::new("footprint.c", build);
    let alone = program.alone("");
    // The library is unoptimised here, and so 5 MB larger.
    let library = 9 << 10;
    for (flags, ring) in [("--size 256K --ring kept.ring", 3 << 10), ("", 77 << 10)] {
        let Run(_, recorded) = program.record(flags, "");
        assert!(recorded[0] - alone[0] < library + ring, "{recorded:?}");
        assert!(recorded[1] - alone[1] <= 64, "{recorded:?}");
        assert_eq!(recorded[2], 0);
    }
}

#[test]
fn a_process_with_nothing_to_record_maps_next_to_none_of_the_ring() {
    let maps = Scratch::new().ok("fdr record cat /proc/self/maps").stdout;
    let bytes = |line: &str| {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()
    };
    let ring = maps.lines().filter(|line| line.contains("fdr-ring"));
    assert!((1..256 << 10).contains(&ring.map(bytes).sum::<u64>()));
}

fn the_program_sees_the_state_that_it_sees_alone(build: Build) {
    let program = Program::new("state.c", build);
    let alone = program.alone("");
    for flags in [
        "",
        "--paused",
        "--overhead 2% --when 'leaf>1ns' --off-cpu --alloc",
        "--sample 1000 --sample-source timer --stream",
    ] {
        assert_eq!(program.record(flags, "").1, alone, "{flags}");
    }
}

fn a_sandbox_need_allow_only_the_listed_system_calls(build: Build) {
    let program = Program::new("sandboxed.c", build);
    for flags in ["", "--when 'slow>1ms'", "--stream --size 256K"] {
        let log = program.record(flags, "").0;
        let expected = named([("descend", 120_000), ("slow", 4)]);
        assert_eq!(counts(&log, CallStatus::Complete), expected, "{flags}");
    }
}

fn a_busy_periodic_handler_lets_the_program_go_on(build: Build) {
    let Program(scratch, _) = Program::new("busy_handler.c", build);
    let calls = numbers(
        &scratch
            .ok("fdr record --size 256M timeout -s KILL 60 ./program")
            .stdout,
    )[0];
    let log = scratch.log("run.fdr");
    assert_eq!(
        log.events().count() as u64 + dropped_events(&log),
        2 * calls
    );
}

#[test]
fn the_first_event_of_a_late_plugin_allocates_nothing() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O2 @unnoticed/late_plugin.c -o program");
    scratch.ok(&format!(
        "{GCC} -DPLUGIN -shared -fPIC @unnoticed/late_plugin.c -o plugin.so"
    ));
    scratch.ok("fdr record ./program");
    assert_eq!(calls(&scratch.log("run.fdr")), named([(">plugged", 1)]));
}

fn a_child_may_reuse_the_stacks_of_its_parents_threads(build: Build) {
    let log = Program::new("forks_over_stack.c", build).record("", "").0;
    assert_eq!(calls(&log), named([(">leaf", 10_001)]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_register_and_errno_survive_every_sled() {
    let program = Program::new("registers.c", Build::Sleds);
    let log = program.record("--events", "").0;
    let expected = named([
        ("plain", 20_000),
        ("logged", 10_000),
        ("tail", 10_000),
        ("custom", 10_000),
    ]);
    assert_eq!(counts(&log, CallStatus::Complete), expected);
    assert_eq!(log.events().count(), 110_000);
    // With a rule that every call breaks, each exit takes the slow path.
    program.record("--events --when '*>1ns'", "");
    program.record("--events --min-duration 1ms", "");
}

#[test]
#[ignore = "needs LLVM 22 and qemu"]
fn every_register_survives_on_a_cpu_without_xsave() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{CLANG} -DNO_XSAVE @unnoticed/registers.c -o program"
    ));
    scratch.ok("fdr record --events --size 8M qemu-x86_64 -cpu Nehalem ./program");
    assert_eq!(scratch.log("run.fdr").events().count(), 110_000);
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
