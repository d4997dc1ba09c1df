//! Real programs that mark their phases, alone and under `fdr record`.

use std::fs::File;

use fdr_analysis::phases::Phases;
use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::support::phases::{built, check_mistakes, outline};
use crate::support::*;

const COLLECTION: &str = "full collection: mark, .remark, ..weak references";
const CRASH: &str = "compaction?: plan, move?";

#[test]
fn the_c_api_tells_of_mistakes_and_takes_explicit_times() {
    check_mistakes("fdr record --size 1M ./program blunder", "run.fdr");
}

#[test]
fn explain_finds_the_pause_of_a_thread_that_has_no_calls() {
    let scratch = built();
    scratch.ok("fdr record --size 1M ./program serve");
    assert_eq!(outline(&scratch, "run.fdr"), [COLLECTION; 3]);
    let report = scratch
        .ok("fdr explain --strict -f json run.fdr handle_request --above 1ms")
        .stdout;
    let pause = &serde_json::from_str::<Value>(&report).unwrap()["pauses"][0];
    assert_eq!(
        (&pause["name"], &pause["cycle"]),
        (&"remark".into(), &"full collection".into()),
        "{report}"
    );
    let own = scratch.ok(&format!(
        "fdr phases --strict run.fdr --thread {}",
        pause["tid"]
    ));
    assert!(
        own.stdout.starts_with("1 cycle, 1 pause.") && own.stdout.contains("(collector)"),
        "{own:?}"
    );
    assert_eq!(own.stderr, "");
}

#[test]
fn open_phases_survive_a_kill() {
    let scratch = built();
    for (flags, log) in [
        ("-o killed.fdr", "killed.fdr"),
        ("--stream -o streamed.fdr", "streamed.fdr"),
    ] {
        scratch
            .run(&format!("fdr record --size 1M {flags} ./program crash"))
            .says("was in compaction > move");
        assert_eq!(outline(&scratch, log), [CRASH]);
        let log = scratch.log(log);
        let last_call = log.threads()[0].calls().last().unwrap();
        assert_eq!(
            Phases::of(&log).cycles[0].phases[1].end_tick,
            last_call.end_tick
        );
    }
}

#[test]
fn a_forked_child_has_its_own_phases() {
    let scratch = built();
    scratch.ok("fdr record --size 1M ./program split");
    assert_eq!(
        outline(&scratch, "run.fdr"),
        ["parent: after", "child: child"]
    );
}

#[test]
fn a_stream_keeps_all_and_a_ring_counts_the_rest() {
    let scratch = built();
    let counts = |flags: &str| {
        scratch.ok(&format!("fdr record --size 256K {flags} ./program flood"));
        let log = scratch.log("run.fdr");
        assert_eq!(Phases::of(&log).cycles[0].name, "level");
        (
            log.phases().count() as u64,
            log.losses().overwritten_phases,
            log.losses().dropped_phases,
        )
    };
    assert_eq!(counts("--stream"), (40_001, 0, 0));
    let (kept, overwritten, dropped) = counts("");
    assert_eq!((kept + overwritten, dropped), (40_001, 0));
    assert!((400..=447).contains(&kept), "{kept}");
}

#[test]
fn a_stream_that_cannot_grow_counts_the_phases_that_it_lacks() {
    let scratch = built();
    let program = "sh -c 'prlimit --pid $PPID --fsize=1000000: && exec ./program flood'";
    scratch
        .run(&format!("fdr record --size 256K --stream {program}"))
        .says("run.fdr ends early");
    let log = scratch.log("run.fdr");
    let kept = log.phases().count() as u64;
    assert!(kept > 5000, "{kept}");
    assert_eq!(kept + log.losses().overwritten_phases, 40_001);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_logs_with_phases() {
    let scratch = built();
    for flags in ["", "--stream"] {
        scratch.ok(&format!("fdr record --size 1M {flags} ./program serve"));
        scratch.ok("fdr convert --format=fdr run.fdr --from 10ms -o cut.fdr");
        scratch.verify_with_llvm("run.fdr");
        scratch.verify_with_llvm("cut.fdr");
        let account = scratch.ok("llvm-xray-22 account run.fdr").stdout;
        assert!(account.contains(" 300 ["), "{account}");
    }
}

#[test]
fn the_released_ring_and_log_with_phases_still_open() {
    let scratch = Scratch::new();
    let packed = File::open(checkout("testdata/formats/phases-v1.ring.zst")).unwrap();
    zstd::stream::copy_decode(packed, File::create(scratch.path("ring")).unwrap()).unwrap();
    std::fs::copy(
        checkout("testdata/formats/phases-v1.fdr"),
        scratch.path("kept"),
    )
    .unwrap();
    scratch.ok("fdr recover --strict ring -o log");
    assert_eq!(
        outline(&scratch, "kept"),
        [COLLECTION, COLLECTION, COLLECTION, CRASH]
    );
    assert_eq!(
        Phases::of(&scratch.log("log")),
        Phases::of(&scratch.log("kept"))
    );
}

#[test]
fn a_log_without_phases_says_so() {
    let log = checkout("testdata/formats/ring-v1.fdr");
    let ran = Scratch::new().ok(&format!("fdr phases '{}'", log.display()));
    assert_eq!(
        ran.says("there are no phases").stdout,
        "0 cycles, 0 pauses.\n"
    );
}
