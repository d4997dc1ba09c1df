//! Builds `phases.c`, and reads the phases of a log.

use fdr_analysis::phases::{Cycle, Phases};

use super::{GCC, Scratch, shared_flags};

pub fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} -std=c99 -Wall -Wextra -pedantic -Werror @phases.c {} -o program",
        shared_flags()
    ));
    scratch
}

/// Each cycle as `name: phase, phase`, with a dot for each level and a `?` after what is unfinished.
pub fn outline(scratch: &Scratch, log: &str) -> Vec<String> {
    let doubt = |unfinished| if unfinished { "?" } else { "" };
    let line = |cycle: &Cycle<'_>| {
        let phases = cycle.phases.iter();
        let phases = phases
            .map(|phase| ".".repeat(phase.level.into()) + &phase.name + doubt(phase.unfinished));
        format!(
            "{}{}: {}",
            cycle.name,
            doubt(cycle.unfinished),
            phases.collect::<Vec<_>>().join(", ")
        )
    };
    Phases::of(&scratch.log(log))
        .cycles
        .iter()
        .map(line)
        .collect()
}

/// Runs a command `line` that ends in `./program blunder`, and checks its `log`.
pub fn check_mistakes(line: &str, log: &str) {
    let scratch = built();
    assert_eq!(
        scratch.ok(line).stdout,
        "no cycle or phase of this kind is open on this thread\n"
    );
    assert_eq!(outline(&scratch, log), [": timed, backwards?, forgotten?"]);
    let log = scratch.log(log);
    let paused = log.clock().nanoseconds(Phases::of(&log).pauses().sum());
    assert!(paused.abs_diff(3_000_000) < 30_000, "{paused}");
}
