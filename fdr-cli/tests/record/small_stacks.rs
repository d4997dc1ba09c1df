//! How much of the program's stack the recorder takes. Only optimised code keeps to that.

use fdr_indexer::CallStatus::Complete;

use crate::support::*;

/// Installs the optimised library, and gives the words that have a program preload it.
fn optimised(scratch: &Scratch) -> String {
    scratch.ok(&format!(
        "'{}' .",
        checkout("scripts/install-c-library").display()
    ));
    format!(
        "env 'LD_PRELOAD={}'",
        scratch.path("lib/libfdr_runtime.so").display()
    )
}

#[test]
#[ignore = "builds the library for release, and needs LLVM 22"]
fn an_event_takes_at_most_512_bytes() {
    let scratch = Scratch::new();
    let preload = optimised(&scratch);
    let used = |line: &str| scratch.ok(line).stdout.trim().parse::<u64>().unwrap();
    for compiler in [GCC, CLANG] {
        scratch.ok(&format!("{compiler} @hard_cases/stack_use.c -o program"));
        for program in ["./program fiber", "./program signal"] {
            for flags in [
                "--when 'leaf>100us'",
                "--min-duration 100us",
                "--sample 5000 --sample-source perf",
            ] {
                let more = used(&format!("fdr record {flags} {preload} {program}")) - used(program);
                assert!(more <= 512, "{compiler} {program} {flags}: {more}");
                assert!(counts(&scratch.log("run.fdr"), Complete)["leaf"] >= 5);
            }
        }
    }
}

#[test]
#[ignore = "builds the library for release"]
fn exec_fits_in_a_page_whatever_the_environment() {
    let scratch = Scratch::new();
    let preload = optimised(&scratch);
    scratch.ok("gcc -O2 -Wl,-z,now @hard_cases/exec_on_small_stack.c -o program");
    for count in [0, 100, 700] {
        let variables: String = (0..count).map(|number| format!("V{number}=1 ")).collect();
        let ran = scratch.ok(&format!(
            "fdr record {preload} {variables} ./program /bin/echo ran"
        ));
        assert_eq!(ran.stdout, "ran\n");
    }
}

#[test]
#[ignore = "builds the library for release"]
fn a_wrapped_call_takes_little_stack_and_can_be_cancelled_at_any_instruction() {
    let scratch = Scratch::new();
    let record = format!("fdr record --waits --size 1M {}", optimised(&scratch));
    scratch.ok("gcc -O2 -pthread -Wl,-z,now @waits/hazards.c -o program");
    let number = |line: &str| scratch.ok(line).stdout.trim().parse::<u64>().unwrap();
    assert_eq!(
        number(&format!("{record} ./program cancelled_anywhere")),
        60
    );
    let more = number(&format!("{record} ./program stack_bytes")) - number("./program stack_bytes");
    assert!(more <= 1280, "{more}");
    assert!(
        scratch
            .log("run.fdr")
            .waits()
            .any(|it| it.call == b"usleep")
    );
}

#[test]
#[ignore = "builds the library for release"]
fn the_smallest_recording_fits_under_the_usual_limit_of_locked_memory() {
    let scratch = Scratch::new();
    let preload = optimised(&scratch);
    scratch.ok(&format!("{GCC} @hard_cases/footprint.c -o program"));
    let ran = scratch.ok(&format!("fdr record --size 256K {preload} ./program"));
    // The smallest program has no heap.
    let kilobytes = crate::hard_cases::numbers(&ran.stdout)[0] - 132;
    assert!(kilobytes <= 8 << 10, "{kilobytes}");
}
