//! The memory that the end of a run takes.

use crate::support::{GCC, Scratch};

#[test]
#[ignore = "needs prlimit"]
fn the_open_phases_of_a_long_stream_are_found_in_little_memory() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @many_phases.c -o many_phases"));
    let limited = "env RAYON_NUM_THREADS=2 prlimit --data=100000000";
    scratch
        .ok(&format!(
            "{limited} fdr record --size 1M --stream -- ./many_phases 400000"
        ))
        .says("final > last");
}

#[test]
#[ignore = "needs prlimit"]
fn a_summary_that_runs_out_of_memory_leaves_the_status_alone() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @exits.c -o exits"));
    // The stacks of the threads that read the log do not fit.
    let limited = "env RAYON_NUM_THREADS=200 prlimit --data=100000000";
    for status in [0, 3] {
        let ran = scratch.run(&format!(
            "{limited} fdr record --size 1M -- ./exits {status}"
        ));
        assert_eq!(ran.status.code(), Some(status), "{}", ran.stderr);
        assert_eq!(scratch.log("run.fdr").warnings(), []);
    }
}
