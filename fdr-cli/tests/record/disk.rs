//! The disk budget, and what the program survives: a full disk, a deleted folder, a dead `fdr record`.

use std::fs;
use std::os::unix::fs::symlink;

use fdr_indexer::CallStatus;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::stream::{Paused, rounds};
use crate::support::{GCC, Ran, Scratch, counts, wait_until};

/// Each round wraps the ring, and breaks the rule once.
const RECORD: &str = "fdr record --size 256K --when 'work>1us' -o out/run.fdr";

fn with_folder() -> Scratch {
    let scratch = rounds(GCC);
    fs::create_dir(scratch.path("out")).unwrap();
    scratch
}

fn start(scratch: &Scratch, flags: &str, rounds: u32) -> Paused {
    let line = format!("{RECORD} {flags} -- ./rounds 1 20000 {rounds} pause");
    Paused::start(scratch, &line)
}

#[track_caller]
fn wait_for(scratch: &Scratch, name: &str) {
    wait_until(|| scratch.path(name).exists());
    assert_eq!(scratch.log(name).warnings(), []);
}

fn names(scratch: &Scratch) -> String {
    let entries = fs::read_dir(scratch.path("out")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names.join(" ")
}

/// Has a run save the snapshots with these numbers, one in each round.
fn save(scratch: &Scratch, flags: &str, numbers: &[u32]) -> Ran {
    let mut running = start(scratch, flags, numbers.len() as u32);
    for number in numbers {
        running.run_round();
        wait_for(scratch, &format!("out/run.{number}.fdr"));
    }
    running.finish()
}

#[test]
fn the_oldest_snapshots_go_also_across_restarts() {
    let scratch = with_folder();
    save(&scratch, "", &[1]);
    save(&scratch, "", &[1]);
    assert_eq!(names(&scratch), "run.1.fdr run.1.fdr.old run.fdr");
    // There is room for two.
    save(&scratch, "--disk-budget 700K", &[2]);
    assert_eq!(names(&scratch), "run.1.fdr run.2.fdr run.fdr");
    let ran = save(&scratch, "--disk-budget 700K", &[3, 4, 5]).says("deleted 3 older snapshots");
    assert!(!ran.stderr.contains("run.3.fdr"), "{}", ran.stderr);
    assert_eq!(names(&scratch), "run.4.fdr run.5.fdr run.fdr");
    scratch.ok("fdr record -o out/run.fdr --disk-budget 400K true");
    assert_eq!(names(&scratch), "run.5.fdr run.fdr");
}

#[test]
fn only_our_own_snapshots_are_deleted_and_those_by_hand_count() {
    let scratch = with_folder();
    let path = |name: &str| scratch.path("out").join(name);
    save(&scratch, "", &[1]);
    fs::rename(path("run.1.fdr"), path("kept.1.fdr")).unwrap();
    symlink("kept.1.fdr", path("run.1.fdr")).unwrap();
    fs::copy(path("run.fdr"), path("run.2.fdr")).unwrap();
    let mut running = start(&scratch, "--disk-budget 700K", 2);
    running.run_round();
    wait_for(&scratch, "out/run.3.fdr");
    for number in 4..=7 {
        running.signal(Signal::USR2);
        wait_for(&scratch, &format!("out/run.{number}.fdr"));
        if number == 4 {
            fs::write(path("run.3.fdr"), "notes").unwrap();
        }
    }
    running.finish();
    assert_eq!(
        names(&scratch),
        "kept.1.fdr run.1.fdr run.2.fdr run.3.fdr run.7.fdr run.8.fdr run.fdr"
    );
}

#[test]
fn a_snapshot_that_is_too_large_is_missed_and_a_given_limit_still_holds() {
    let scratch = with_folder();
    start(&scratch, "--disk-budget 400K", 1)
        .finish()
        .says("more than half of the disk budget")
        .says("missed 1 trigger");
    assert_eq!(names(&scratch), "run.fdr");
    start(&scratch, "--disk-budget 1M --max-snapshots 0", 1)
        .finish()
        .says("missed 1 trigger: --max-snapshots is 0");
}

/// Lets the program run to its end, and expects `fdr record` to fail only then.
fn outlives_the_log(mut running: Paused) -> Ran {
    assert_eq!(running.run_round(), "ready\n");
    assert_eq!(running.run_round(), "done\n");
    let ran = Ran::from(running.fdr.wait_with_output().unwrap());
    assert_eq!(ran.status.code(), Some(1));
    assert_eq!(ran.stderr.matches("cannot write the snapshot").count(), 1);
    ran.says("missed 2 triggers")
        .says("cannot write out/run.fdr")
}

#[test]
fn a_disk_that_takes_no_more_stops_nothing_and_keeps_no_part_of_a_file() {
    let scratch = with_folder();
    let running = start(&scratch, "--disk-budget 1M", 2);
    let limit = Rlimit {
        current: Some(1000),
        maximum: None,
    };
    prlimit(Some(Pid::from_child(&running.fdr)), Resource::Fsize, limit).unwrap();
    outlives_the_log(running);
    assert_eq!(names(&scratch), "");
}

#[test]
fn a_deleted_folder_stops_nothing_even_with_the_ring_in_it() {
    let scratch = with_folder();
    let running = start(&scratch, "--ring out/ring", 2);
    fs::remove_dir_all(scratch.path("out")).unwrap();
    outlives_the_log(running);
}

#[test]
fn a_stream_that_was_deleted_or_replaced_is_not_said_to_be_written() {
    for is_replaced in [false, true] {
        let scratch = rounds(GCC);
        let line = "fdr record --stream --size 256K -- ./rounds 1 100 1 pause";
        let mut running = Paused::start(&scratch, line);
        let log = scratch.path("run.fdr");
        wait_until(|| fs::metadata(&log).is_ok_and(|found| found.len() > 0));
        fs::remove_file(&log).unwrap();
        if is_replaced {
            fs::write(&log, "other").unwrap();
        }
        assert_eq!(running.run_round(), "done\n");
        let ran = Ran::from(running.fdr.wait_with_output().unwrap());
        assert_eq!(ran.status.code(), Some(1));
        assert!(!ran.stderr.contains("wrote"), "{ran:?}");
        ran.says("it was deleted or replaced");
    }
}

#[test]
fn a_ring_file_that_is_cut_short_under_the_recorder_gives_an_error_and_no_log() {
    let scratch = with_folder();
    let running = start(&scratch, "--ring ring", 1);
    fs::write(scratch.path("ring"), "").unwrap();
    let ran = Ran::from(running.fdr.wait_with_output().unwrap());
    assert_eq!(ran.status.code(), Some(1));
    ran.says("the ring file was cut short");
    assert_eq!(names(&scratch), "");
}

#[test]
fn snapshots_go_on_in_a_folder_that_is_made_again() {
    let scratch = with_folder();
    let mut running = start(&scratch, "--disk-budget 700K", 2);
    running.run_round();
    wait_for(&scratch, "out/run.1.fdr");
    fs::remove_dir_all(scratch.path("out")).unwrap();
    fs::create_dir(scratch.path("out")).unwrap();
    assert_eq!(running.run_round(), "done\n");
    wait_for(&scratch, "out/run.2.fdr");
    running.fdr.wait().unwrap();
}

#[test]
fn with_fdr_dead_a_program_that_breaks_rules_runs_on_and_is_still_recorded() {
    let scratch = with_folder();
    let mut running = start(&scratch, "--ring ring --when 'step>0ns'", 3);
    running.signal(Signal::KILL);
    for said in ["ready\n", "ready\n", "done\n"] {
        assert_eq!(running.run_round(), said);
    }
    running.fdr.wait().unwrap();
    scratch.ok("fdr recover ring -o last.fdr");
    let calls = counts(&scratch.log("last.fdr"), CallStatus::Complete);
    assert_eq!(calls["late"], 1);
}
