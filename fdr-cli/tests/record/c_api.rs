//! Programs that link `libfdr_runtime` and use `fdr.h`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::parents::calls_by_parent;
use crate::support::*;

const STRICT: &str = "-Wall -Wextra -pedantic -Werror";
const RULE_ERROR: &str = "22 cannot use the options: \"work\": give a function, > and a duration, as in \
                          'handle_request>300us'; quote it for the shell";
const FILE_ERROR: &str =
    "2 cannot write the log missing/first.fdr: No such file or directory (os error 2)";

/// The shared library that cargo has built for `fdr`.
pub fn built_library() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_fdr")).with_file_name("deps/libfdr_runtime.so")
}

pub fn shared_flags() -> String {
    format!(
        "'-I{}' '{}'",
        checkout("fdr-runtime/include").display(),
        built_library().display()
    )
}

fn built(compiler: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} {STRICT} @c_api.c {flags} -o program"));
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    scratch
}

fn calls(scratch: &Scratch, log: &str) -> BTreeMap<String, u64> {
    counts(&scratch.log(log), Complete)
}

/// `plugins` is how many times the program loads one: 1, or 0 if it is static.
fn check_alone(scratch: &Scratch, plugins: u64) {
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
    assert_eq!(
        scratch
            .ok("fdr convert -f yaml first.fdr")
            .stdout
            .matches("worked")
            .count(),
        2
    );
    assert_eq!(calls(scratch, "second.fdr"), named([("noise", 1)]));
    assert_eq!(calls(scratch, "exit.fdr"), named([("noise", 2)]));
}

fn check_under_fdr_record(scratch: &Scratch, plugins: u64) {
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
    assert_eq!(calls(scratch, "run.fdr"), all);
    assert_eq!(calls(scratch, "exit.fdr"), all);
    assert_eq!(scratch.log("run.fdr").threads().len(), 1);
}

fn check(compiler: &str, flags: &str) -> Scratch {
    let (scratch, plugins) = (
        built(compiler, flags),
        u64::from(!compiler.contains("-DSTATIC")),
    );
    check_alone(&scratch, plugins);
    check_under_fdr_record(&scratch, plugins);
    scratch
}

#[test]
fn a_c99_program_uses_the_shared_library_alone_and_under_fdr_record() {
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
fn a_rule_saves_the_slow_call_and_gives_way_to_those_of_fdr_record() {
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
        "22 the ring's size is 1, but must be from 8192 to 4294967296",
        "17 cannot create the ring file ring: File exists (os error 17)",
    ];
    assert_eq!(
        scratch.ok("./program").stdout.lines().collect::<Vec<_>>(),
        told
    );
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
fn the_installed_libraries_link_in_each_way_and_export_only_their_own_symbols() {
    let prefix = Scratch::new();
    prefix.ok(&format!(
        "'{}' .",
        checkout("scripts/install-c-library").display()
    ));
    let flags = |rest: &str| {
        let ran = prefix.ok(&format!(
            "sh -c 'PKG_CONFIG_PATH=lib/pkgconfig pkg-config --cflags --libs {rest}'"
        ));
        ran.stdout.trim().to_owned()
    };
    let exported = [
        "__cyg_profile_func_enter",
        "__cyg_profile_func_exit",
        "__gmon_start__",
        "fdr_alloc_rate",
        "fdr_alloc_report",
        "fdr_alloc_switch",
        "fdr_alloc_switch_class",
        "fdr_backtrace",
        "fdr_class_named",
        "fdr_error",
        "fdr_event",
        "fdr_is_recording",
        "fdr_now",
        "fdr_phase_begin",
        "fdr_phase_begin_at",
        "fdr_phase_end",
        "fdr_phase_end_at",
        "fdr_recorder_v1",
        "fdr_register_thread",
        "fdr_sampling_collect",
        "fdr_sampling_start",
        "fdr_sampling_stop",
        "fdr_set_class",
        "fdr_snapshot",
        "fdr_start",
        "fdr_stop",
        "fdr_ticks_per_second",
        "fdr_unregister_thread",
    ];
    for (library, more) in [
        (
            "--dynamic lib/libfdr_runtime.so",
            &[
                "__sysv_signal",
                "_Exit",
                "_exit",
                "dl_iterate_phdr",
                "dlmopen",
                "dlopen",
                "dlsym",
                "execl",
                "execle",
                "execlp",
                "execv",
                "execve",
                "execveat",
                "execvp",
                "execvpe",
                "fexecve",
                "prctl",
                "popen",
                "posix_spawn",
                "posix_spawnp",
                "pthread_create",
                "pthread_setname_np",
                "pthread_sigmask",
                "setegid",
                "seteuid",
                "setgid",
                "setns",
                "setregid",
                "setresgid",
                "setresuid",
                "setreuid",
                "setuid",
                "sigaction",
                "sigaltstack",
                "signal",
                "sigprocmask",
                "system",
                "thrd_create",
                "unshare",
                "vfork",
            ][..],
        ),
        ("lib/libfdr_runtime.a", &[]),
    ] {
        let symbols = prefix
            .ok(&format!(
                "env LC_ALL=C nm --extern-only --defined-only -j {library}"
            ))
            .stdout;
        let mut expected = [&exported, more].concat();
        expected.sort_unstable();
        assert_eq!(symbols.lines().collect::<Vec<_>>(), expected);
    }
    // Without frame pointers, a static executable's stacks depend on these flags.
    let linking = flags("--static fdr");
    prefix.ok(&format!(
        "gcc -O2 -fno-optimize-sibling-calls -static @sampled/itself.c {linking} -o sampled"
    ));
    prefix.ok("./sampled");
    check(
        GCC,
        &format!(
            "{} '-Wl,-rpath,{}'",
            flags("fdr"),
            prefix.path("lib").display()
        ),
    );
    for compiler in [GCC, CLANG] {
        check(compiler, &flags("fdr-static"));
        check(
            &format!("{compiler} -static -DSTATIC"),
            &flags("--static fdr"),
        );
    }
    check(&format!("{GCC} -static-pie -DSTATIC"), &flags("fdr-static"));
    #[cfg(target_arch = "x86_64")]
    for way in ["-static", "-static-pie"] {
        crate::backtraces::check_static(&format!("{way} {}", flags("--static fdr")));
    }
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
