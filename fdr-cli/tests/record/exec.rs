//! `fdr record --exec`: the process that was started becomes the program.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use fdr_indexer::CallStatus;
use pretty_assertions::assert_eq;

use crate::supervised::{Supervised, kill, state};
use crate::support::{Scratch, counts, wait_until};

/// Waits for the supervisor, which holds standard error. The program is not reaped before, so any kernel tells its status.
fn reason_of_log(run: &mut Supervised) -> String {
    let mut errors = run.started.stderr.take().unwrap();
    errors.read_to_end(&mut Vec::new()).unwrap();
    let log = run.scratch.log("run.fdr");
    log.snapshot().unwrap().reason.to_string()
}

#[test]
fn the_program_has_the_pid_and_no_child_and_is_recorded() {
    let mut run = Supervised::start("--exec", "catch");
    assert_eq!((run.program, run.children()), (run.pid, vec![]));
    kill(-run.pid, libc::SIGTERM);
    assert_eq!(run.next(), (libc::SIGTERM, 0));
    kill(run.pid, libc::SIGUSR2);
    assert_eq!(run.next(), (libc::SIGUSR2, 0));
    run.scratch.ok(&format!("fdr ctl {} status", run.pid));
    drop(run.started.stdin.take());
    assert_eq!(reason_of_log(&mut run), "./signals exited with status 7");
    assert_eq!(run.started.wait().unwrap().code(), Some(7));
    let calls = counts(&run.scratch.log("run.fdr"), CallStatus::Complete);
    assert_eq!((calls["main"], calls["on_signal"]), (1, 2));
}

#[test]
fn the_log_is_written_after_the_pid_or_its_group_is_killed() {
    for sign in [1, -1] {
        let mut run = Supervised::start("--exec", "");
        kill(sign * run.pid, libc::SIGKILL);
        assert_eq!(reason_of_log(&mut run), "./signals was killed by SIGKILL");
        assert_eq!(run.started.wait().unwrap().signal(), Some(libc::SIGKILL));
    }
}

#[test]
fn ctl_finds_the_ring_of_a_program_that_has_not_mapped_it() {
    let scratch = Scratch::new();
    let mut command = scratch.command("fdr record --exec --size 1M env -i sleep 60");
    let mut started = command.stderr(Stdio::null()).spawn().unwrap();
    let pid = started.id() as i32;
    let name = || std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
    wait_until(|| name() == "sleep\n" && state(pid) == Some('S'));
    let status = scratch.run(&format!("fdr ctl {pid} status"));
    started.kill().unwrap();
    started.wait().unwrap();
    wait_until(|| scratch.path("run.fdr").exists());
    assert!(status.status.success(), "{status:?}");
}

#[test]
fn the_program_inherits_what_it_would_alone() {
    let scratch = Scratch::new();
    for probe in [
        "grep -E 'Sig(Blk|Ign)|Pnd' /proc/self/status",
        "ls /proc/self/fd",
    ] {
        for signals in ["--ignore-signal=HUP,CHLD,PIPE", "--block-signal=CHLD,USR1"] {
            let recorded = scratch.ok(&format!("env {signals} fdr record --exec -- {probe}"));
            let alone = scratch.ok(&format!("env {signals} {probe}"));
            assert_eq!(recorded.stdout, alone.stdout);
        }
    }
}

#[test]
fn what_cannot_run_gives_a_shells_status_and_leaves_nothing() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("text"), "").unwrap();
    for (rest, status) in [
        ("./absent", 127),
        ("./text", 126),
        ("-o no/folder touch ran", 1),
    ] {
        let ran = scratch.run(&format!("fdr record --exec --ring ring {rest}"));
        assert_eq!(ran.says("error: ").status.code(), Some(status));
        let left = ["ring", "run.fdr", "ran"].map(|name| scratch.path(name).exists());
        assert_eq!(left, [false; 3]);
    }
}
