//! Starts, options, rules and snapshots.

use fdr_indexer::{EventKind, Log};
use pretty_assertions::assert_eq;

use crate::support::c_api::{
    FILE_ERROR, Installed, RULE_ERROR, STRICT, built, calls, plugin_loads,
};
use crate::support::{CLANG_CXX, GCC, Scratch, calls_by_parent, named, shared_flags};

fn events_with(log: &Log, text: &[u8]) -> usize {
    let has_text =
        |kind: EventKind| matches!(kind, EventKind::User { payload, .. } if payload == text);
    log.events().filter(|event| has_text(event.kind)).count()
}

fn check(compiler: &str, flags: &str) -> Scratch {
    let (scratch, plugins) = (built(compiler, flags), plugin_loads(compiler));
    let ran = scratch.ok("./program ./one.so");
    let told = [
        "61 recording has not started",
        RULE_ERROR,
        "114 recording has already started",
        "recording: 0",
        "ok",
        FILE_ERROR,
        "ok",
        "ok",
    ];
    assert_eq!(
        (ran.stdout.lines().collect(), ran.stderr.as_str()),
        (told.to_vec(), "")
    );
    let mut first = named([
        ("work", 2),
        ("work > leaf", 4),
        ("one", plugins),
        ("run", plugins),
        ("run > one", plugins),
        ("one > leaf", plugins),
    ]);
    first.retain(|_, count| *count > 0);
    assert_eq!(calls_by_parent(&scratch.log("first.fdr")), first);
    assert_eq!(events_with(&scratch.log("first.fdr"), b"worked"), 2);
    assert_eq!(calls(&scratch, "second.fdr"), named([("noise", 1)]));
    assert_eq!(calls(&scratch, "exit.fdr"), named([("noise", 2)]));
    scratch
}

#[test]
fn a_c99_program_uses_the_shared_library() {
    check(&format!("{GCC} -std=c99"), &shared_flags());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_start_patches_the_sleds_of_a_cxx_program() {
    check(
        &format!("{CLANG_CXX} -x c++"),
        &format!("-x none {}", shared_flags()),
    )
    .verify_with_llvm("first.fdr");
}

#[test]
#[ignore = "builds the library for release, and needs LLVM 22"]
fn the_installed_libraries_link_in_each_way() {
    Installed::new().link_in_each_way(|compiler, flags| _ = check(compiler, flags));
}

#[test]
fn a_rule_saves_the_slow_call() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} @c_api_rule.c {} -o program",
        shared_flags()
    ));
    scratch.ok("./program");
    assert_eq!(
        calls_by_parent(&scratch.log("own.1.fdr"))["handle > stall"],
        1
    );
    assert!(!scratch.path("own.2.fdr").exists());
}

#[test]
fn options_of_later_releases_and_wrong_ones_are_told_apart() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "gcc {STRICT} @c_api_options.c {} -o program",
        shared_flags()
    ));
    let told = [
        "ok",
        "7 cannot use the options: one of them needs a later release of libfdr_runtime",
        "22 cannot use the options: struct_size is 0; begin with FDR_OPTIONS_INIT",
        "22 cannot use the options: struct_size is 112; begin with FDR_OPTIONS_INIT",
        "22 the ring's size is 1, but must be from 8192 to 4294967296",
        "17 cannot create the ring file ring: File exists (os error 17)",
    ];
    assert_eq!(
        scratch.ok("./program").stdout.lines().collect::<Vec<_>>(),
        told
    );
}

#[test]
fn a_plugin_that_has_recorded_may_be_unloaded() {
    let scratch = Scratch::new();
    let flags = shared_flags();
    scratch.ok(&format!(
        "gcc -DPLUGIN -shared -fPIC @modules/unloaded.c {flags} -o plugin.so"
    ));
    scratch.ok("gcc -pthread @modules/unloaded.c -o program");
    scratch.ok("env GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096 ./program ./plugin.so");
}
