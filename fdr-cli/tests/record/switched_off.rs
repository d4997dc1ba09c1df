//! The answers for a program whose function was switched off and on in the middle of its calls.

use fdr_indexer::CallStatus::Complete;
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::support::*;

/// The log of `switching.c`.
fn check(log: &Log) {
    let expected = named([("main", 1), ("request", 32), ("hash", 20), ("mix", 32)]);
    assert_eq!(counts(log, Complete), expected);
    let id = |name| log.symbols().find(name).unwrap();
    let off = log.switched_off();
    assert_eq!(
        (Vec::from_iter(off.functions), off.all),
        (vec![id("hash")], false)
    );
    let calls = log.threads().iter().flat_map(|thread| thread.calls());
    let depths = calls
        .filter(|call| call.function == id("mix"))
        .map(|call| call.depth);
    assert_eq!(
        Vec::from_iter(depths),
        [&[3; 10][..], &[2; 12], &[3; 10]].concat()
    );
}

fn is_read_right(compiler: &str, flags: &str) {
    let (scratch, fdr) = (Scratch::new(), env!("CARGO_BIN_EXE_fdr"));
    scratch.ok(&format!("{compiler} -w @switching.c -o program"));
    scratch.ok(&format!("fdr record --size 1M {flags} ./program '{fdr}'"));
    check(&scratch.log("run.fdr"));
    scratch
        .ok("fdr account run.fdr")
        .says("switched off for a time: hash;");
}

#[test]
#[ignore = "needs clang-22"]
fn sleds_that_are_switched_in_mid_call_give_right_answers() {
    is_read_right(CLANG, "--stream");
}

#[test]
fn hooks_that_are_switched_in_mid_call_give_right_answers() {
    is_read_right(GCC, "");
}

#[test]
fn the_first_release_s_log_with_a_switch_still_opens() {
    check(&Log::open(checkout("testdata/formats/switched-v1.fdr")).unwrap());
}
