//! The libraries that `scripts/install-c-library` builds.

use pretty_assertions::assert_eq;

use crate::support::c_api::Installed;

#[test]
#[ignore = "builds the library for release"]
fn they_export_only_their_own_symbols() {
    let Installed(prefix) = Installed::new();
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
}

#[test]
#[ignore = "builds the library for release"]
fn a_static_program_without_frame_pointers_samples_itself() {
    let installed = Installed::new();
    let (prefix, linking) = (&installed.0, installed.flags("--static fdr"));
    prefix.ok(&format!(
        "gcc -O2 -fno-optimize-sibling-calls -static @sampled/itself.c {linking} -o sampled"
    ));
    prefix.ok("./sampled");
}
