//! What a later run keeps of the runs before it.

use std::fs;

use crate::support::{GCC, Scratch};

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @exits.c -o exits"));
    fs::create_dir(scratch.path("out")).unwrap();
    scratch
}

fn record(scratch: &Scratch, flags: &str, status: i32) {
    let ran = scratch.run(&format!(
        "fdr record --size 256K -o out/run.fdr {flags} -- ./exits {status}"
    ));
    assert_eq!(ran.status.code(), Some(status), "{}", ran.stderr);
}

fn names(scratch: &Scratch) -> String {
    let entries = fs::read_dir(scratch.path("out")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names.join(" ")
}

#[test]
fn a_crash_loop_keeps_every_crash_log_and_snapshot() {
    let scratch = built();
    for status in [1, 2, 0, 0] {
        record(&scratch, "--when 'work>1ms'", status);
    }
    assert_eq!(
        names(&scratch),
        "run.1.fdr run.1.fdr.old run.1.fdr.old.1 run.1.fdr.old.2 run.fdr run.fdr.old.1 run.fdr.old.2"
    );
    for status in [1, 2] {
        let log = scratch.log(&format!("out/run.fdr.old.{status}"));
        let reason = &log.snapshot().unwrap().reason;
        assert!(reason.ends_with(&format!(" {status}")), "{reason}");
    }
}

#[test]
fn the_oldest_crash_logs_go_at_either_limit() {
    for limit in ["--max-snapshot-bytes", "--disk-budget"] {
        let scratch = built();
        record(&scratch, "", 1);
        let bytes = fs::metadata(scratch.path("out/run.fdr")).unwrap().len();
        let flags = format!("{limit} {}", bytes * 5 / 2);
        (0..5).for_each(|_| record(&scratch, &flags, 1));
        let expected = match limit {
            "--disk-budget" => "run.fdr run.fdr.old run.fdr.old.3 run.fdr.old.4",
            _ => "run.fdr run.fdr.old run.fdr.old.4",
        };
        assert_eq!(names(&scratch), expected);
    }
}

#[test]
fn the_stream_of_a_crash_is_kept_and_so_is_a_file_that_is_not_ours() {
    let scratch = built();
    fs::write(scratch.path("out/run.fdr.old"), "notes").unwrap();
    record(&scratch, "--stream", 1);
    let crash = fs::read(scratch.path("out/run.fdr")).unwrap();
    record(&scratch, "--stream", 0);
    assert_eq!(fs::read(scratch.path("out/run.fdr.old")).unwrap(), b"notes");
    assert_eq!(fs::read(scratch.path("out/run.fdr.old.2")).unwrap(), crash);
}

#[test]
fn recover_keeps_what_it_recovered_before() {
    let scratch = built();
    scratch.ok("fdr record --size 256K --ring ring -- ./exits 0");
    (0..3).for_each(|_| _ = scratch.ok("fdr recover ring -o out/crash.fdr"));
    assert_eq!(names(&scratch), "crash.fdr crash.fdr.old crash.fdr.old.1");
}

#[test]
fn the_log_of_a_crashed_child_is_kept_though_the_program_succeeds() {
    for (how, expected) in [
        ("crash", "run.fdr run.fdr.old"),
        ("exec-crash", "run.fdr run.fdr.old"),
        ("exit", "run.fdr"),
        ("_exit", "run.fdr"),
        ("exec", "run.fdr"),
        ("thread-exit", "run.fdr"),
    ] {
        let scratch = built();
        scratch.ok(&format!("{GCC} @worker.c -o worker"));
        for _ in 0..2 {
            scratch.ok(&format!("fdr record -o out/run.fdr ./worker {how}"));
        }
        assert_eq!(names(&scratch), expected, "{how}");
    }
}

#[test]
fn a_crash_log_that_appears_during_a_run_is_kept() {
    let scratch = built();
    scratch.run("fdr record --size 256K -o crash.fdr -- ./exits 3");
    scratch.ok("fdr record -o out/run.fdr -- cp crash.fdr out/run.fdr");
    let crash = fs::read(scratch.path("crash.fdr")).unwrap();
    assert!(fs::read(scratch.path("out/run.fdr.old")).unwrap() == crash);
}
