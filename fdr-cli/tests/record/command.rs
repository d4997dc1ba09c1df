//! What `fdr record` passes on, and what it says when there is nothing to record.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use pretty_assertions::assert_eq;

use crate::support::{Ran, Scratch};

#[test]
fn input_output_arguments_and_status_are_the_programs() {
    let scratch = Scratch::new();
    let mut command = scratch
        .command(r#"fdr record -o log.fdr sh -c 'cat; echo "$@" >&2; exit 7' sh -o=x -sort --"#);
    let mut fdr = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    fdr.stdin.take().unwrap().write_all(b"hello").unwrap();
    let ran = Ran::from(fdr.wait_with_output().unwrap()).says("-o=x -sort --\n");
    assert_eq!((ran.status.code(), ran.stdout.as_str()), (Some(7), "hello"));
    assert_eq!(
        scratch.log("log.fdr").snapshot().unwrap().reason,
        "sh exited with status 7"
    );
}

#[test]
fn the_programs_cpu_time_counts_as_ours() {
    let scratch = Scratch::new();
    // Of a process's stat, field 14 has its own user time in ticks, and 16 that of the children it has waited for.
    let spin = "while read -a stat </proc/$$/stat; ((stat[13] < 50)); do :; done";
    let report = r#""$@"; cut -d' ' -f16 /proc/$$/stat"#;
    let mut command = scratch.command("bash -c");
    command.args([report, "bash", env!("CARGO_BIN_EXE_fdr")]);
    command.args(["record", "--size=256K", "bash", "-c", spin]);
    let ran = Ran::from(command.output().unwrap());
    assert!(ran.stdout.trim().parse::<u32>().unwrap() >= 50, "{ran:?}");
}

#[test]
fn a_signal_reaches_the_program_and_its_death_is_ours() {
    for signal in [
        libc::SIGTERM,
        libc::SIGHUP,
        libc::SIGUSR1,
        libc::SIGRTMIN() + 2,
    ] {
        let scratch = Scratch::new();
        // The tests may run under `nohup`.
        let line = "env --default-signal fdr record -j 2 -- sh -c 'echo ready; exec sleep 60'";
        let mut command = scratch.command(line);
        let mut fdr = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(fdr.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        scratch.ok(&format!("sh -c 'kill -{signal} {}'", fdr.id()));
        let ran = Ran::from(fdr.wait_with_output().unwrap()).says("sh was killed by");
        assert_eq!(ran.status.signal(), Some(signal));
        assert!(scratch.path("run.fdr").exists());
    }
}

#[test]
fn an_alarm_that_was_set_before_the_start_reaches_the_program() {
    let scratch = Scratch::new();
    let source = "#include <unistd.h>\nint main(int n, char **a) { alarm(1); execv(a[1], a + 1); }";
    fs::write(scratch.path("alarm.c"), source).unwrap();
    scratch.ok("gcc alarm.c -o alarm");
    let ran = scratch.run("./alarm fdr record --size 256K sleep 60");
    assert_eq!(ran.status.signal(), Some(libc::SIGALRM));
}

#[test]
fn the_program_inherits_blocked_and_ignored_signals_and_no_descriptor() {
    let scratch = Scratch::new();
    for probe in [
        "grep -E 'Sig(Blk|Ign)' /proc/self/status",
        "ls /proc/self/fd",
    ] {
        let start = "env --ignore-signal=HUP,CHLD,PIPE --block-signal=USR1";
        assert_eq!(
            scratch.ok(&format!("{start} fdr record -- {probe}")).stdout,
            scratch.ok(&format!("{start} {probe}")).stdout
        );
    }
}

#[test]
fn a_program_with_nothing_to_record_is_told_how_to_build() {
    let scratch = Scratch::new();
    fs::write(scratch.path("plain.c"), "int main(void) { return 0; }").unwrap();
    scratch.ok("gcc plain.c -o plain");
    scratch
        .ok("fdr record ./plain")
        .says("no instrumented functions")
        .says("-fxray-instrument");
    assert_eq!(
        scratch.run("fdr record --strict ./plain").status.code(),
        Some(1)
    );

    scratch.ok("gcc -static plain.c -o static");
    scratch.ok("fdr record ./static").says("without -static");
    // The bit counts only where it changes the user, so this one is kept from preloading by being static.
    fs::set_permissions(scratch.path("static"), fs::Permissions::from_mode(0o4755)).unwrap();
    scratch.ok("fdr record ./static").says("setuid");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_for_the_other_cpu_is_refused() {
    let scratch = Scratch::new();
    let refused = scratch
        .run("fdr record --ring ring @../aarch64/calls")
        .says("it is built for aarch64");
    assert_eq!(refused.status.code(), Some(126));
    assert!(!scratch.path("ring").exists() && !scratch.path("run.fdr").exists());
}

#[test]
fn what_cannot_run_leaves_no_ring_and_no_log() {
    let scratch = Scratch::new();
    let missing = scratch
        .run("fdr record --ring ring ./absent")
        .says("cannot run ./absent");
    assert_eq!(missing.status.code(), Some(127));
    assert_eq!(
        scratch
            .run("fdr record --ring ring -o no/folder touch ran")
            .says("cannot write")
            .status
            .code(),
        Some(1)
    );
    assert_eq!(
        scratch
            .run("fdr record --ring ring -o ring touch ran")
            .says("is the input")
            .status
            .code(),
        Some(1)
    );
    for wrong in ["--size 255K", "--size lots", "-o -", "--only ''"] {
        assert_eq!(
            scratch
                .run(&format!("fdr record {wrong} touch ran"))
                .status
                .code(),
            Some(2),
            "{wrong}"
        );
    }
    assert_eq!(
        ["ring", "run.fdr", "ran"].map(|name| scratch.path(name).exists()),
        [false; 3]
    );
}

#[test]
fn a_ring_file_is_private_and_never_overwritten() {
    let scratch = Scratch::new();
    scratch.ok("fdr record --size 256K --ring ring true");
    let before = fs::read(scratch.path("ring")).unwrap();
    assert_eq!(
        fs::metadata(scratch.path("ring"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert_eq!(
        scratch
            .run("fdr record --ring ring true")
            .says("fdr recover")
            .status
            .code(),
        Some(1)
    );
    assert_eq!(
        scratch
            .run("fdr recover ring -o ring")
            .says("is the input")
            .status
            .code(),
        Some(1)
    );
    assert!(fs::read(scratch.path("ring")).unwrap() == before);
    scratch
        .run("fdr recover run.fdr -o log")
        .says("not an fdr ring");
}

#[test]
fn the_library_comes_from_the_cache_folder_or_else_from_memory() {
    let scratch = Scratch::new();
    // Root would pass over a folder that other users cannot reach.
    let cache = tempfile::tempdir_in("/tmp").unwrap();
    let set_mode = |path: &_, mode| {
        fs::set_permissions(cache.path().join(path), fs::Permissions::from_mode(mode))
    };
    set_mode("", 0o755).unwrap();
    let cache_name = cache.path().display();
    let library = || {
        scratch
            .ok(&format!(
                "env XDG_CACHE_HOME={cache_name} fdr record sh -c 'echo $LD_PRELOAD'"
            ))
            .says("no instrumented functions")
            .stdout
    };
    let first = library();
    assert!(
        first.starts_with(&format!("{cache_name}/fdr/libfdr_runtime-")),
        "{first}"
    );
    fs::write(first.trim(), "not a library").unwrap();
    assert_eq!(library(), first);
    set_mode("fdr", 0o777).unwrap();
    assert!(library().starts_with("/proc/"));
}
