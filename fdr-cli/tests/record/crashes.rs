//! A log holds every event up to a crash, and a ring file gives it back.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use fdr_indexer::{CallStatus, Log};
use pretty_assertions::assert_eq;

use crate::support::{CLANG, GCC, Scratch, counts, named, region_offset};

#[track_caller]
fn check_is_whole(log: &Log) {
    assert_eq!(counts(log, CallStatus::Complete), named([("step", 2000)]));
    let open = ["main", "serve", "die", "worker", "wait_for_work"];
    assert_eq!(
        counts(log, CallStatus::Unfinished),
        named(open.map(|name| (name, 1)))
    );
    assert_eq!(log.warnings(), []);
}

fn built_with(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @crash.c -o crash"));
    scratch
}

fn every_death_leaves_every_event(scratch: &Scratch) {
    for (how, signal) in [
        ("segv", Some(11)),
        ("abort", Some(6)),
        ("kill", Some(9)),
        ("_exit", None),
    ] {
        let ran = scratch.run(&format!("fdr record --size 1M -o {how}.fdr ./crash {how}"));
        assert_eq!(
            (ran.status.signal(), ran.status.code()),
            (signal, signal.is_none().then_some(9))
        );
        ran.says("was in main > serve > die\n")
            .says("was in worker > wait_for_work\n");
        check_is_whole(&scratch.log(&format!("{how}.fdr")));
    }
}

#[test]
fn every_death_leaves_every_event_of_the_hooks() {
    every_death_leaves_every_event(&built_with(GCC));
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_death_leaves_every_event_of_the_sleds() {
    let scratch = built_with(CLANG);
    every_death_leaves_every_event(&scratch);
    scratch.verify_with_llvm("segv.fdr");
}

#[test]
fn a_ring_file_gives_the_same_log_even_if_fdr_was_killed() {
    let scratch = built_with(GCC);
    scratch.run("fdr record --size 1M --ring first.ring ./crash segv");
    scratch
        .ok("fdr recover --strict first.ring -o first.fdr")
        .says("was in main > serve > die");
    let events = |log| scratch.ok(&format!("fdr convert -f jsonl {log}")).stdout;
    assert!(events("first.fdr") == events("run.fdr"));

    scratch.run("fdr record --size 1M --ring second.ring -o never.fdr ./crash kill-both");
    scratch.ok("fdr recover --strict second.ring -o second.fdr");
    assert!(!scratch.path("never.fdr").exists());
    check_is_whole(&scratch.log("second.fdr"));
}

#[test]
fn a_damaged_ring_gives_what_survives() {
    let scratch = built_with(GCC);
    scratch.run("fdr record --size 256K --ring whole.ring ./crash kill");
    let ring = fs::read(scratch.path("whole.ring")).unwrap();
    let buffers = region_offset(&ring, 6);
    let mut scribbled = ring.clone();
    scribbled[buffers + 6000..buffers + 7000].fill(0xFF);
    for damaged in [&ring[..buffers + 20_000], &scribbled] {
        fs::write(scratch.path("damaged.ring"), damaged).unwrap();
        scratch
            .ok("fdr recover damaged.ring -o damaged.fdr")
            .says("warning: damaged.ring");
        let steps = counts(&scratch.log("damaged.fdr"), CallStatus::Complete)["step"];
        assert!((900..2000).contains(&steps), "{steps}");
    }
}

#[test]
fn no_output_replaces_a_ring_file() {
    let scratch = built_with(GCC);
    scratch.run("fdr record --size 256K --ring kept.ring ./crash kill");
    let ring = fs::read(scratch.path("kept.ring")).unwrap();
    for line in [
        "fdr record -o kept.ring true",
        "fdr record --stream -o kept.ring true",
        "fdr convert run.fdr -f jsonl -o kept.ring",
    ] {
        let ran = scratch.run(line).says("it is a ring file");
        assert_eq!(ran.status.code(), Some(1));
        assert!(
            fs::read(scratch.path("kept.ring")).unwrap() == ring,
            "{line}"
        );
    }
}

#[test]
fn the_summary_counts_more_open_calls_than_a_buffer_lists() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @deep.c -o deep"));
    // `main` is open too, and 16 calls are shown.
    scratch
        .run("fdr record --size 4M ./deep 10015")
        .says("> (10,000 more) >");
    // A thread has room for 65,536 open calls.
    scratch
        .run("fdr record --size 4M ./deep 65635")
        .says("; 100 could not be recorded");
}

#[test]
fn a_thread_has_the_name_that_another_gave_it_before_a_crash() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @worker.c -o worker"));
    scratch
        .run("fdr record ./worker crash alone")
        .says("(worker-7) was in crash");
}
