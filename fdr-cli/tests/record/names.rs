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
    assert_churn_is_named_under(scratch, "", rest);
}

#[track_caller]
fn assert_churn_is_named_under(scratch: &Scratch, wrapper: &str, rest: &str) {
    scratch.ok(&format!(
        "{wrapper} fdr record --size 1M --only churn --sample 1000 {rest}"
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
    assert_is_of_another_build(&scratch, "app.other");
}

#[track_caller]
fn assert_is_of_another_build(scratch: &Scratch, file: &str) {
    for logs in ["run.fdr", "run.fdr run.fdr"] {
        let refused = scratch.run(&format!("fdr account {logs} -m {file}"));
        assert!(!refused.status.success());
        refused.says(&format!("{file}: it is of another build"));
    }
}

fn assert_the_build_id_finds_names(compiler: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{compiler} -Wl,--build-id=0xabcdef0123 @named.c -o full"
    ));
    scratch.ok("strip -o bare full");
    scratch.ok("mkdir -p debug/.build-id/ab");
    scratch.ok("objcopy --only-keep-debug full debug/.build-id/ab/cdef0123.debug");
    scratch.ok("fdr record --size 1M --ring ring ./bare");
    scratch.ok("fdr recover ring -o recovered.fdr");
    scratch.ok("fdr convert run.fdr --format=fdr --min-duration 1ns -o copy.fdr");
    for command in [
        "account run.fdr -m full",
        "account run.fdr run.fdr -m full",
        "account recovered.fdr -m full",
        "account copy.fdr -m debug/.build-id/ab/cdef0123.debug",
        "graph-diff run.fdr copy.fdr --m1 full --m2 full",
        "explain run.fdr churn --debug-dir debug",
        "tree run.fdr --debug-dir debug",
        "convert run.fdr -f folded --debug-dir debug",
        "report run.fdr --debug-dir debug",
    ] {
        let ran = scratch.ok(&format!("fdr {command}"));
        assert!(
            ran.stdout.contains("churn") && !ran.stdout.contains("bare+"),
            "{command}"
        );
        assert!(!ran.stderr.contains("does not fit"), "{command}");
    }
    scratch.ok(&format!(
        "{compiler} -Wl,--build-id=0x12345678 @named.c -o bare.debug"
    ));
    assert_is_of_another_build(&scratch, "bare.debug");
}

#[test]
fn the_build_id_finds_the_names_of_stripped_hooks() {
    assert_the_build_id_finds_names(GCC);
}

#[test]
#[ignore = "needs clang-22"]
fn the_build_id_finds_the_names_of_stripped_sleds() {
    assert_the_build_id_finds_names(CLANG);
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

#[test]
fn a_debug_file_is_welcome_when_the_log_has_all_its_names() {
    let scratch = stripped(GCC);
    scratch.ok("objcopy --add-gnu-debuglink=app.debug app");
    scratch.ok("fdr record --size 1M ./app");
    let alone = scratch.ok("fdr account run.fdr").stdout;
    assert_eq!(scratch.ok("fdr account run.fdr -m app.debug").stdout, alone);
    assert!(
        !scratch
            .run("fdr account run.fdr -m /bin/true")
            .status
            .success()
    );
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn the_systems_build_id_folder_names_calls_and_samples() {
    let scratch = stripped(&format!("{GCC} -Wl,--build-id=0xabcdef0123"));
    scratch.ok("mkdir -p above/debug/.build-id/ab");
    scratch.ok("mv app.debug above/debug/.build-id/ab/cdef0123.debug");
    // An overlay, since the system may have no such folder to mount on.
    let with_folder = "unshare --mount sh -c \
        'mount -t overlay -o lowerdir=above:/usr/lib overlay /usr/lib && exec \"$@\"' sh";
    assert_churn_is_named_under(&scratch, with_folder, "./app");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_pattern_matches_the_parts_that_are_split_off_a_function() {
    let scratch = Scratch::new();
    let parts = ["parse", "parse.cold", "parse.cold.1", "parse.part.0"];
    let mut source = String::new();
    for (index, name) in parts.iter().chain(&["parser.cold"]).enumerate() {
        source += &format!(
            "void f{index}(void) __asm__(\"{name}\");\n\
             __attribute__((constructor)) void f{index}(void) {{}}\n"
        );
    }
    std::fs::write(scratch.path("app.c"), source + "int main(void) {}").unwrap();
    scratch.ok("gcc -finstrument-functions app.c -o app");
    scratch.ok("fdr record --size 1M --only parse ./app");
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named(parts.map(|it| (it, 1)))
    );
}
