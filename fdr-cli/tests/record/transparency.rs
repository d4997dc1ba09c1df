//! The recorder must not change what the program sees: its registers, memory, signals and system calls.

use fdr_indexer::CallStatus;

use crate::hard_cases::{
    Build, Program, Run, calls, dropped_events, numbers, with_hooks_and_sleds,
};
use crate::support::{CLANG, GCC, Scratch, counts, named};

with_hooks_and_sleds! {
    a_traced_allocator_is_not_reentered,
    unwinders_get_through_the_recorder,
    the_recorder_takes_little_address_space_and_none_of_a_core_dump,
    the_program_sees_the_state_that_it_sees_alone,
    a_sandbox_need_allow_only_the_listed_system_calls,
    a_child_may_reuse_the_stacks_of_its_parents_threads,
    a_busy_periodic_handler_lets_the_program_go_on,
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

fn unwinders_get_through_the_recorder(build: Build) {
    let Run(log, printed) = Program::new("backtraces.c", build).record("--size 256K", "");
    assert!(printed[0] >= 100 && printed[1] == 0, "{printed:?}");
    assert_eq!(counts(&log, CallStatus::Complete)["root"], 1);
}

fn the_recorder_takes_little_address_space_and_none_of_a_core_dump(build: Build) {
    let program = Program::new("footprint.c", build);
    let alone = program.alone("");
    // The library is unoptimised here, and so 7.5 MB larger.
    let library = 11 << 10;
    for (flags, ring) in [("--size 256K --ring kept.ring", 3 << 10), ("", 78 << 10)] {
        let Run(_, recorded) = program.record(flags, "");
        assert!(recorded[0] - alone[0] < library + ring, "{recorded:?}");
        assert!(recorded[1] - alone[1] <= 64, "{recorded:?}");
        assert_eq!(recorded[2], 0);
    }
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

fn a_child_may_reuse_the_stacks_of_its_parents_threads(build: Build) {
    let log = Program::new("forks_over_stack.c", build).record("", "").0;
    assert_eq!(calls(&log), named([(">leaf", 10_001)]));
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
fn a_process_with_nothing_to_record_maps_next_to_none_of_the_ring() {
    let maps = Scratch::new().ok("fdr record cat /proc/self/maps").stdout;
    let bytes = |line: &str| {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()
    };
    let ring = maps.lines().filter(|line| line.contains("fdr-ring"));
    assert!((1..256 << 10).contains(&ring.map(bytes).sum::<u64>()));
}

#[test]
fn the_first_event_of_a_late_plugin_allocates_nothing() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O2 @hard_cases/late_plugin.c -o program");
    scratch.ok(&format!(
        "{GCC} -DPLUGIN -shared -fPIC @hard_cases/late_plugin.c -o plugin.so"
    ));
    scratch.ok("fdr record ./program");
    assert_eq!(calls(&scratch.log("run.fdr")), named([(">plugged", 1)]));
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
        "{CLANG} -DNO_XSAVE @hard_cases/registers.c -o program"
    ));
    scratch.ok("fdr record --events --size 8M qemu-x86_64 -cpu Nehalem ./program");
    assert_eq!(scratch.log("run.fdr").events().count(), 110_000);
}
