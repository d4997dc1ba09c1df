//! Programs that embed `fdr-writer`, under `fdr record` or beside `libfdr_runtime`.

#[path = "../../../testdata/programs/embedded.rs"]
mod program;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, fs};

use fdr_indexer::CallStatus::Unfinished;
use pretty_assertions::assert_eq;

use crate::support::*;

/// The calling test runs itself as the program: this makes `./program` in a new folder.
fn with_self_as_program() -> Scratch {
    if let Ok(words) = env::var("EMBEDDED_WORDS") {
        program::run(&words);
        std::process::exit(0);
    }
    let scratch = Scratch::new();
    let (tests, thread) = (env::current_exe().unwrap(), std::thread::current());
    let script = format!(
        "exec '{}' {} --exact --nocapture --include-ignored",
        tests.display(),
        thread.name().unwrap()
    );
    fs::write(scratch.path("program"), script).unwrap();
    scratch
}

fn record(scratch: &Scratch, words: &str, rest: &str) -> Ran {
    scratch.ok(&format!(
        "env 'EMBEDDED_WORDS={words}' '{}' record --size 4M {rest}",
        env!("CARGO_BIN_EXE_fdr")
    ))
}

fn calls(scratch: &Scratch, log: &str) -> BTreeMap<String, u64> {
    calls_by_parent(&scratch.log(log))
}

fn requests(count: u64) -> BTreeMap<String, u64> {
    named([("request", count), ("request > inside step", 3 * count)])
}

#[test]
fn it_is_recorded_without_a_start_and_with_the_patterns() {
    let scratch = with_self_as_program();
    assert!(
        record(&scratch, "ask request request", "sh program")
            .stdout
            .contains("recording: true")
    );
    assert_eq!(calls(&scratch, "run.fdr"), requests(2));
    let dump = scratch.ok("fdr convert -f yaml run.fdr").stdout;
    assert_eq!(
        (
            dump.matches("done").count(),
            dump.matches("args: [ 7 ]").count()
        ),
        (2, 2),
        "{dump}"
    );

    record(&scratch, "request", "--skip request sh program");
    assert_eq!(calls(&scratch, "run.fdr"), named([("inside step", 3)]));
}

#[test]
fn its_own_snapshots_show_the_shared_ring_and_it_cannot_stop_that() {
    let scratch = with_self_as_program();
    let ran = record(
        &scratch,
        "request start request snapshot stop request start panic",
        "sh program",
    );
    assert!(
        ran.stdout
            .contains("cannot write the log missing/own.fdr: No such file or directory"),
        "{ran:?}"
    );
    assert!(
        ran.stdout
            .contains("cannot write the log: failed to write whole buffer"),
        "{ran:?}"
    );
    assert_eq!(calls(&scratch, "own.fdr"), requests(2));
    assert_eq!(calls(&scratch, "streamed.fdr"), requests(2));
    assert_eq!(calls(&scratch, "panic.fdr"), requests(3));
    assert_eq!(
        counts(&scratch.log("panic.fdr"), Unfinished),
        named([("doomed", 1)])
    );
    let mut all = requests(3);
    all.insert("doomed".into(), 1);
    assert_eq!(calls(&scratch, "exit.fdr"), all);
    assert_eq!(calls(&scratch, "run.fdr"), all);
}

#[test]
fn a_restart_sets_the_log_of_a_panic_aside() {
    let scratch = with_self_as_program();
    for words in [
        "start request panic",
        "start request request panic",
        "start",
    ] {
        record(&scratch, words, "sh program");
    }
    assert!(!scratch.path("panic.fdr").exists());
    assert_eq!(calls(&scratch, "panic.fdr.old"), requests(2));
    assert_eq!(calls(&scratch, "panic.fdr.old.1"), requests(1));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn its_backtraces_go_to_the_shared_ring() {
    let scratch = with_self_as_program();
    record(&scratch, "backtrace", "sh program");
    let log = scratch.log("run.fdr");
    let innermost = log.samples().map(|sample| {
        let name = &log
            .code_name(sample.frames.iter().next().unwrap())
            .unwrap()
            .name;
        (name.contains("7program3run"), sample.cut)
    });
    assert_eq!(innermost.collect::<Vec<_>>(), [(true, false)]);
}

#[test]
fn a_site_keeps_its_id_in_each_run_of_the_program() {
    let scratch = with_self_as_program();
    record(&scratch, "request", "sh -c 'sh program; sh program'");
    let ids = ids_of(&scratch.log("run.fdr"), "request");
    assert_eq!(ids, [ids[0]; 2]);
}

fn calls_through_plugin() -> BTreeMap<String, u64> {
    let calls = [
        "call plugin",
        "call plugin > construct",
        "construct > one",
        "call plugin > run",
        "run > one",
    ];
    let mut calls = named(calls.map(|call| (call, 1)));
    calls.insert("one > inside step".into(), 1);
    calls
}

#[test]
fn its_calls_and_a_c_plugins_have_each_other_as_parents() {
    let scratch = with_self_as_program();
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    record(&scratch, "./one.so", "sh program");
    assert_eq!(calls(&scratch, "run.fdr"), calls_through_plugin());
}

#[test]
fn it_starts_and_stops_a_library_that_is_merely_there() {
    let scratch = with_self_as_program();
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    let library = built_library();
    let words = "ask request start ask ./one.so stop ask request";
    let ran = scratch.ok(&format!(
        "env 'EMBEDDED_WORDS={words}' 'LD_PRELOAD={}' sh program",
        library.display()
    ));
    assert!(
        ran.stdout
            .contains("recording: false\nrecording: true\nrecording: false\n"),
        "{ran:?}"
    );
    assert_eq!(calls(&scratch, "exit.fdr"), calls_through_plugin());
}

#[test]
fn rules_reach_its_sites_from_either_side() {
    let scratch = with_self_as_program();
    record(&scratch, "request stall", "--when 'stall>1ms' sh program");
    assert_eq!(calls(&scratch, "run.1.fdr")["stall"], 1);
    let library = built_library();
    scratch.ok(&format!(
        "env 'EMBEDDED_WORDS=watch request stall stop' 'LD_PRELOAD={}' sh program",
        library.display()
    ));
    assert_eq!(
        calls(&scratch, "own.1.fdr"),
        named([("inside step", 3), ("stall", 1)])
    );
}

#[test]
fn a_library_that_is_loaded_later_has_names_without_fdr_record() {
    let scratch = with_self_as_program();
    for id in ["sha1", "none"] {
        scratch.ok(&format!(
            "gcc -shared -fPIC -DNAME=inner -Wl,--build-id={id} @hooked_plugin.c -o plugin.so"
        ));
        scratch.ok("env 'EMBEDDED_WORDS=start backtrace backtrace-in-plugin' sh program");
        scratch.ok("rm plugin.so");
        let stacks = scratch
            .ok("fdr convert exit.fdr --of backtraces -f folded")
            .stdout;
        assert!(stacks.contains("run;inner;"), "{id}: {stacks}");
    }
}

/// Builds the program as a crate of its own, into `./program`.
fn with_crate(rustflags: &str) -> Scratch {
    // The builds share a folder, to compile the macros only once.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let scratch = Scratch::new();
    let (source, writer) = (
        checkout("testdata/programs/embedded.rs"),
        checkout("fdr-writer"),
    );
    let manifest = format!(
        "[workspace]\n[package]\nname = 'embedded'\nedition = '2024'\n[[bin]]\nname = 'embedded'\npath = {source:?}\n\
         [dependencies]\nfdr-writer.path = {writer:?}\n{QUICK_BUILD}"
    );
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::copy(checkout("Cargo.lock"), scratch.path("Cargo.lock")).unwrap();
    let target = format!("{}/embedded", env!("CARGO_TARGET_TMPDIR"));
    let triple = "x86_64-unknown-linux-gnu";
    scratch.ok(&format!(
        "env RUSTC_BOOTSTRAP=1 'RUSTFLAGS={rustflags}' cargo build --offline --release --target {triple} --target-dir '{target}'"
    ));
    scratch.ok(&format!("cp '{target}/{triple}/release/embedded' program"));
    scratch
}

#[test]
#[ignore = "builds a crate"]
fn a_static_program_joins_the_ring_by_itself() {
    let scratch = with_crate("-C target-feature=+crt-static");
    let ran = record(&scratch, "request start request stop request", "./program");
    assert!(!ran.stderr.contains("warning"), "{ran:?}");
    assert_eq!(calls(&scratch, "run.fdr"), requests(3));
    assert_eq!(calls(&scratch, "exit.fdr"), requests(3));
}

#[test]
#[ignore = "builds a crate"]
fn with_sleds_in_every_function_the_recorders_own_are_left_out() {
    let scratch = with_crate("-Zinstrument-xray=always");
    record(&scratch, "start request request snapshot", "./program");
    let calls = calls(&scratch, "run.fdr");
    assert_eq!(
        (calls["request > step"], calls["step > inside step"]),
        (6, 6),
        "{calls:#?}"
    );
    assert!(!calls.keys().any(|call| call.contains("fdr")), "{calls:#?}");
    assert_eq!(
        counts(&scratch.log("run.fdr"), fdr_indexer::CallStatus::Unwound),
        named([])
    );
}

#[test]
fn its_phases_and_their_errors_are_forwarded() {
    let scratch = with_self_as_program();
    let ran = record(&scratch, "phases", "sh program");
    assert!(ran.stdout.contains("Err(NotOpen)"), "{ran:?}");
    assert_eq!(
        phases::outline(&scratch, "run.fdr"),
        ["batch: flush, .sort"]
    );
}
