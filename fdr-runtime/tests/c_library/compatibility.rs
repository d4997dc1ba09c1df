//! `testdata/api/recording.c`, which was written for the first release.

use fdr_indexer::CallStatus::Complete;
use fdr_indexer::SampleKind::{Allocation, Backtrace, Cpu};
use pretty_assertions::assert_eq;

use crate::support::{GCC, Scratch, built_library, checkout, counts, named};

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
