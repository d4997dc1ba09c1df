//! The programs in `testdata/api`. `consumers/test_python.py` runs the one in Python.

#[path = "../../../../testdata/api/reading.rs"]
mod reading;
#[path = "../../../../testdata/api/recording.rs"]
mod recording;

use std::env;

use fdr_indexer::CallStatus::Complete;
use fdr_indexer::SampleKind::{Allocation, Backtrace, Cpu};
use pretty_assertions::assert_eq;

use crate::c_api::built_library;
use crate::support::{GCC, Scratch, checkout, counts, named};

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

fn check_c(headers: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} -std=c99 -Wall -Wextra -pedantic -Werror '-I{}' '{}' '{}' -o program",
        checkout(headers).display(),
        checkout("testdata/api/recording.c").display(),
        built_library().display()
    ));
    scratch.ok("./program");
    let calls = |log| counts(&scratch.log(log), Complete);
    assert_eq!(calls("run.fdr"), named([("handle", 1), ("noise", 1)]));
    assert_eq!(calls("slow.1.fdr"), named([("handle", 1), ("nap", 1)]));
    assert_eq!(calls("paused.fdr"), named([]));
    assert_eq!(calls("exit.fdr"), calls("run.fdr"));

    let log = scratch.log("run.fdr");
    let of = |kind| log.samples().filter(move |sample| sample.kind == kind);
    let allocations = of(Allocation).map(|sample| (sample.value, sample.class));
    assert_eq!(
        Vec::from_iter(allocations),
        [(100, &b""[..]), (300, b"parser")]
    );
    assert_eq!((of(Backtrace).count(), of(Cpu).count() > 0), (1, true));
    assert_eq!((log.phases().count(), log.events().count()), (3, 5));
}

#[test]
fn c_built_with_the_first_header_records() {
    check_c("testdata/api");
}

#[test]
fn c_built_with_the_present_header_records() {
    check_c("fdr-runtime/include");
}
