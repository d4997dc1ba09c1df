//! The Rust programs in `testdata/api`. The tests of `fdr-runtime` run the one in C, and `consumers/test_python.py` the
//! one in Python.

#[path = "../../../../testdata/api/reading.rs"]
mod reading;
#[path = "../../../../testdata/api/recording.rs"]
mod recording;

use std::env;

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::support::{Scratch, checkout, counts, named};

#[test]
fn rust_reads() {
    reading::main(&checkout("testdata"));
}

#[test]
fn rust_records() {
    // It needs a process and a folder of its own.
    if env::var_os("IS_PROGRAM").is_some() {
        return recording::main();
    }
    let (scratch, tests) = (Scratch::new(), env::current_exe().unwrap());
    let name = std::thread::current().name().unwrap().to_owned();
    scratch.ok(&format!(
        "env IS_PROGRAM=1 '{}' {name} --exact",
        tests.display()
    ));
    let expected = named([("app::serve", 3), ("doomed", 1)]);
    assert_eq!(counts(&scratch.log("exit.fdr"), Complete), expected);
}
