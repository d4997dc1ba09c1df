//! Programs with thousands of threads or children.

use std::collections::BTreeMap;

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::support::*;

fn record(flags: &str, arguments: &str) -> (Scratch, BTreeMap<String, u64>) {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @crowd.c -o crowd"));
    let ran = scratch.ok(&format!("fdr record {flags} ./crowd {arguments}"));
    assert!(!ran.stderr.contains("could not"), "{}", ran.stderr);
    let calls = counts(&scratch.log("run.fdr"), Complete);
    (scratch, calls)
}

fn all_with(others: u64) -> BTreeMap<String, u64> {
    named([
        ("first", 20_000),
        ("other", others),
        ("slow", 1),
        ("last", 20_000),
    ])
}

#[test]
fn ten_thousand_live_threads_all_record() {
    for flags in ["--when 'slow>10ms'", "--size 16M --when 'slow>10ms'"] {
        let (scratch, calls) = record(flags, "idle 10000 3");
        assert_eq!(calls, all_with(30_000), "{flags}");
        assert_eq!(counts(&scratch.log("run.1.fdr"), Complete)["last"], 20_000);
    }
}

#[test]
fn threads_that_were_busy_before_they_idled_leave_room_for_a_latecomer() {
    let (_, calls) = record("--size 4M", "idle 1500 1000");
    assert_eq!((calls["slow"], calls["last"]), (1, 20_000));
}

#[test]
fn short_threads_and_children_take_the_room_that_their_events_need() {
    for (arguments, others) in [
        ("short 5000 2", 10_000),
        ("short 1500 500", 750_000),
        ("children 1500 2", 3000),
    ] {
        assert_eq!(record("", arguments).1, all_with(others), "{arguments}");
    }
}

#[test]
fn zombies_give_their_buffers_back() {
    let (_, calls) = record("--size 1M", "zombies 1500 2");
    assert_eq!((calls["slow"], calls["last"]), (1, 20_000));
}

#[test]
fn a_stream_keeps_each_threads_buffers_of_every_size_in_order() {
    for (arguments, others) in [("idle 500 100", 50_000), ("short 100 3000", 300_000)] {
        assert_eq!(
            record("--stream --size 16M", arguments).1,
            all_with(others),
            "{arguments}"
        );
    }
}

#[test]
fn a_late_thread_that_wraps_the_ring_has_no_gap() {
    let (scratch, calls) = record("--size 256K", "short 5 2");
    assert_eq!(calls["slow"], 1);
    assert!(counts(&scratch.log("run.fdr"), fdr_indexer::CallStatus::Untrusted).is_empty());
}

#[test]
fn a_thread_whose_end_is_overwritten_does_not_seem_to_stop_early() {
    // Each of the five begins in slices, and ends in a whole buffer that the last thread overwrites.
    let (scratch, _) = record("--size 256K", "short 5 300");
    let log = scratch.log("run.fdr");
    let totals = (log.threads().iter())
        .map(|thread| thread.events().count() as u64 + thread.overwritten_events());
    assert!(
        totals.clone().all(|events| events >= 600),
        "{:?}",
        Vec::from_iter(totals)
    );
}

#[test]
fn every_forked_child_has_its_whole_stack() {
    let (scratch, _) = record("", "deep 80 1");
    let folded = scratch.ok("fdr convert run.fdr -f folded").stdout;
    let stacks = folded.lines().filter(|line| line.contains("other"));
    let depths = Vec::from_iter(stacks.map(|line| line.matches("nest").count()));
    assert_eq!(depths, [100]);
}

#[test]
fn a_busy_thread_gets_the_room_of_ended_ones_back() {
    let alone = record("--size 4M", "short 0 0 1000000").1["last"];
    let after_many = record("--size 4M", "short 1500 250 1000000").1;
    assert!(
        after_many["last"] > alone * 9 / 10,
        "{alone} {after_many:?}"
    );
}
