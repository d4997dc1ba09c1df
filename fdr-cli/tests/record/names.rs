//! Functions have their names, however their files were built, stripped or loaded.

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::support::*;

/// Builds `app`, and moves its symbols to `app.debug`.
fn stripped(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @named.c -o app"));
    scratch.ok("objcopy --only-keep-debug app app.debug");
    scratch.ok("strip app");
    scratch
}

/// Records only `churn`, and expects its name for calls and for samples, in the log itself.
#[track_caller]
fn assert_churn_is_named(scratch: &Scratch, rest: &str) {
    scratch.ok(&format!(
        "fdr record --size 1M --only churn --sample 1000 {rest}"
    ));
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("churn", 20)])
    );
    let stacks = scratch
        .ok("fdr convert run.fdr --of samples -f folded")
        .stdout;
    assert!(stacks.contains("run;churn"), "{rest}: {stacks}");
}

#[test]
fn a_debug_link_names_calls_and_samples() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = stripped(&format!("{GCC} {flags}"));
        scratch.ok("objcopy --add-gnu-debuglink=app.debug app");
        assert_churn_is_named(&scratch, "./app");

        scratch.ok(&format!("{GCC} {flags} -O0 @named.c -o app.debug"));
        scratch.ok("fdr record --size 1M ./app");
        let names = counts(&scratch.log("run.fdr"), Complete);
        assert!(names.keys().all(|it| it.starts_with("app+0x")), "{names:?}");
    }
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_names_what_is_not_exported() {
    let scratch = stripped(&format!("{GCC} -rdynamic"));
    scratch.ok("objcopy -S -K churn app.debug");
    scratch.ok("xz app.debug");
    scratch.ok("objcopy --add-section .gnu_debugdata=app.debug.xz app");
    assert_churn_is_named(&scratch, "./app");
}

#[test]
fn a_debug_file_names_calls_afterwards_unless_it_is_of_another_build() {
    let scratch = stripped(GCC);
    scratch.ok("fdr record --size 1M ./app");
    for logs in ["run.fdr", "run.fdr run.fdr"] {
        let table = scratch
            .ok(&format!("fdr account {logs} -m app.debug"))
            .stdout;
        assert!(
            table.contains("churn") && !table.contains("app+"),
            "{table}"
        );
    }
    scratch.ok(&format!("{GCC} -O0 @named.c -o app.other"));
    assert!(
        !scratch
            .run("fdr account run.fdr -m app.other")
            .status
            .success()
    );
}
