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

fn with_plugin(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("gcc @plugin_host.c -o host");
    scratch.ok(&format!(
        "{GCC} -shared -fPIC {flags} @named.c -o plugin.so"
    ));
    scratch
}

#[test]
fn a_plugin_without_a_path_keeps_its_names() {
    for way in ["deleted", "memfd"] {
        for source in ["", "--sample-source timer"] {
            assert_churn_is_named(
                &with_plugin("-Wl,--build-id"),
                &format!("{source} ./host {way}"),
            );
        }
    }
}

#[test]
fn a_plugin_that_binds_deeply_is_recorded() {
    for (flags, way) in [
        ("", "deep"),
        ("", "deep-lazy"),
        ("-fno-plt -Wl,-z,now", "deep"),
    ] {
        let scratch = with_plugin(flags);
        scratch.ok(&format!("fdr record --size 1M ./host {way}"));
        let calls = counts(&scratch.log("run.fdr"), Complete);
        assert_eq!(calls, named([("run", 1), ("churn", 20)]), "{flags} {way}");
    }
}

#[test]
#[ignore = "needs g++"]
fn an_inlined_function_of_a_library_has_its_name_without_pie() {
    let scratch = Scratch::new();
    let source =
        "#include <string>\nint main(int, char **words) { return std::string(words[0]).empty(); }";
    std::fs::write(scratch.path("app.cpp"), source).unwrap();
    scratch.ok("g++ -std=c++17 -O2 -finstrument-functions -fno-pie -no-pie app.cpp -o app");
    scratch.ok("fdr record --size 1M ./app");
    let calls = counts(&scratch.log("run.fdr"), Complete);
    assert!(
        calls.keys().any(|it| it.ends_with("::_M_data() const")),
        "{calls:?}"
    );
    assert!(!calls.contains_key("(unknown function)"), "{calls:?}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_clones_behind_an_ifunc_have_its_name() {
    for flags in ["", "-fno-pie -no-pie", "-fcf-protection -Wl,-z,ibtplt"] {
        let scratch = Scratch::new();
        scratch.ok(&format!("{GCC} {flags} @clones.c -o app"));
        scratch.ok("fdr record --size 1M --only add ./app");
        assert_eq!(
            counts(&scratch.log("run.fdr"), Complete),
            named([("add", 10)]),
            "{flags}"
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs clang-22"]
fn a_pattern_matches_a_clone() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG} @clones.c -o app"));
    scratch.ok("fdr record --size 1M --only add ./app");
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete)
            .into_values()
            .sum::<u64>(),
        10
    );
}

#[test]
#[ignore = "needs g++"]
fn very_long_symbols_stay_apart_and_readable() {
    let scratch = Scratch::new();
    let source =
        "template <int...> void visit() {}\nint main() { visit<L, 1, L>(); visit<L, 2, L>(); }";
    let list = ["1000"; 500].join(",");
    std::fs::write(scratch.path("app.cpp"), source.replace('L', &list)).unwrap();
    scratch.ok(&format!("{GCC} app.cpp -o app"));
    scratch.ok("fdr record --size 1M --only visit ./app");
    let calls = counts(&scratch.log("run.fdr"), Complete);
    assert_eq!(calls.len(), 2, "{calls:?}");
    assert!(
        calls
            .keys()
            .all(|it| it.starts_with("void visit<1000, ") && it.ends_with("1000>()"))
    );
}
