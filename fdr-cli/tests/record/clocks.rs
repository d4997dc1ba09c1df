//! The tick rate and the date, while the system's clocks are slewed and stepped.

use std::time::{SystemTime, UNIX_EPOCH};

use fdr_indexer::Log;

use crate::support::{GCC, Scratch};

/// Records with `flags`, while `CLOCK_MONOTONIC` is slewed and the date is stepped by a day.
fn under_wrong_clocks(scratch: &Scratch, wrapper: &str, flags: &str) -> Log {
    scratch.ok("gcc -O1 -shared -fPIC @wrong_clocks.c -o wrong_clocks.so");
    let line = format!(
        "{wrapper} env LD_PRELOAD=./wrong_clocks.so fdr record {flags} -- \
         sh -c './rounds 1; sleep 0.6; touch stepped; ./rounds 1'"
    );
    scratch.ok("rm -f stepped");
    scratch.ok(&line);
    let log = scratch.log("run.fdr");
    let date = log.snapshot().unwrap().unix_nanoseconds.unwrap() / 1_000_000_000;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    assert!(date.abs_diff(now.as_secs() + 86_400) < 600, "{date}");
    log
}

#[test]
fn a_slew_leaves_the_rate_alone_and_a_step_moves_the_date() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    scratch.ok("fdr record -o plain.fdr -- ./rounds 1");
    let wanted = scratch.log("plain.fdr").clock().ticks_per_second();
    for flags in ["", "--stream"] {
        let rate = under_wrong_clocks(&scratch, "", flags)
            .clock()
            .ticks_per_second();
        assert!(rate.abs_diff(wanted) < wanted / 200, "{rate}, not {wanted}");
        scratch.ok("fdr account --strict run.fdr");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root, clang-22 and llvm-xray-22"]
fn without_the_tsc_ticks_are_those_of_the_raw_clock() {
    let scratch = Scratch::new();
    let hide = "echo hpet > sources && \
        mount --bind sources /sys/devices/system/clocksource/clocksource0/available_clocksource && exec \"$@\"";
    std::fs::write(scratch.path("no_tsc"), hide).unwrap();
    let raw = || fdr_ring::clock::Clock::Raw.now();
    for compiler in [GCC, crate::support::CLANG] {
        scratch.ok(&format!("{compiler} @slow_requests.c -o rounds"));
        let before = raw();
        let log = under_wrong_clocks(&scratch, "unshare --mount sh no_tsc", "--stream");
        assert_eq!(log.clock().ticks_per_second(), 1_000_000_000);
        assert!((before..raw()).contains(&log.snapshot().unwrap().tick));
        // Time would go back if the fast and the slow path read different clocks.
        assert!(crate::support::counts(&log, fdr_indexer::CallStatus::Untrusted).is_empty());
        scratch.ok("fdr account --strict run.fdr");
        scratch.verify_with_llvm("run.fdr");
    }
}
