//! Programs that link `libfdr_runtime`, under `fdr record`. The tests of `fdr-runtime` run them alone.

use pretty_assertions::assert_eq;

use crate::support::c_api::{
    FILE_ERROR, Installed, RULE_ERROR, STRICT, built, calls, plugin_loads,
};
use crate::support::{CLANG_CXX, GCC, Scratch, named, shared_flags};

fn check(compiler: &str, flags: &str) -> Scratch {
    let (scratch, plugins) = (built(compiler, flags), plugin_loads(compiler));
    let ran = scratch.ok("fdr record --size 1M ./program ./one.so");
    let told = [
        "ok",
        RULE_ERROR,
        "ok",
        "recording: 1",
        "ok",
        FILE_ERROR,
        "ok",
        "ok",
    ];
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), told);
    assert!(!ran.stderr.contains("warning"), "{ran:?}");
    let mut all = named([
        ("main", 1),
        ("work", 6),
        ("leaf", 12 + plugins),
        ("noise", 6),
        ("construct", plugins),
        ("run", plugins),
        ("one", 2 * plugins),
    ]);
    all.retain(|_, count| *count > 0);
    assert_eq!(calls(&scratch, "run.fdr"), all);
    assert_eq!(calls(&scratch, "exit.fdr"), all);
    assert_eq!(scratch.log("run.fdr").threads().len(), 1);
    scratch
}

#[test]
fn a_c99_program_uses_the_shared_library_under_fdr_record() {
    check(&format!("{GCC} -std=c99"), &shared_flags());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_cxx_program_with_sleds_uses_the_shared_library_under_fdr_record() {
    check(
        &format!("{CLANG_CXX} -x c++"),
        &format!("-x none {}", shared_flags()),
    )
    .verify_with_llvm("first.fdr");
}

#[test]
fn a_rule_gives_way_to_those_of_fdr_record() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} @c_api_rule.c {} -o program",
        shared_flags()
    ));
    scratch
        .ok("fdr record --size 1M --when 'stall>500ms' ./program")
        .says("take the place of the program's own");
    assert_eq!(calls(&scratch, "run.1.fdr")["stall"], 1);
    assert!(!scratch.path("own.1.fdr").exists());
}

#[test]
fn the_ring_file_of_a_c_program_can_be_recovered() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "gcc {STRICT} @c_api_options.c {} -o program",
        shared_flags()
    ));
    scratch.ok("./program");
    scratch.ok("fdr recover ring -o ring.fdr");
    assert_eq!(
        scratch
            .ok("fdr convert -f yaml ring.fdr")
            .stdout
            .matches("kept")
            .count(),
        1
    );
}

#[test]
#[ignore = "builds the library for release, and needs LLVM 22"]
fn the_installed_libraries_link_in_each_way_under_fdr_record() {
    let installed = Installed::new();
    installed.link_in_each_way(|compiler, flags| _ = check(compiler, flags));
    #[cfg(target_arch = "x86_64")]
    for way in ["-static", "-static-pie"] {
        crate::backtraces::check_static(&format!("{way} {}", installed.flags("--static fdr")));
    }
}
