//! Forks, crashes, exits and panics.

use std::process::{Command, Output};

use fdr_supervisor::RingFile;
use fdr_writer::scope;
use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

/// Runs `work` in a forked child that then vanishes without a word, and returns its pid.
fn in_child(work: impl FnOnce()) -> u32 {
    in_child_of(libc::fork, work)
}

fn in_child_of(fork: unsafe extern "C" fn() -> libc::pid_t, work: impl FnOnce()) -> u32 {
    // SAFETY: the child runs only traced code, which is async-signal-safe.
    unsafe {
        let child = fork();
        if child == 0 {
            work();
            libc::_exit(0);
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
        child as u32
    }
}

#[test]
fn a_child_records_under_its_own_pid_with_its_parents_open_calls_and_ids() {
    let _turn = record(roomy());
    let outer = scope!("outer");
    let child = in_child(|| numbered(1));
    numbered(2);
    drop(outer);
    let log = Log::snapshot();
    assert_eq!(
        log.story(),
        "+outer +numbered(2) -numbered -outer +numbered(1) -numbered"
    );
    let block = &log.blocks[1];
    assert_eq!((block.pid, block.tid, block.depth), (child, child, 1));
    assert_eq!(log.names.len(), 2);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_child_that_runs_no_fork_handlers_leaves_its_parents_buffer_alone() {
    unsafe extern "C" fn raw_fork() -> libc::pid_t {
        // SAFETY: the call has no arguments, and the child gets a copy of all memory.
        unsafe { libc::syscall(libc::SYS_fork) as libc::pid_t }
    }
    let _turn = record(roomy());
    (0..9).for_each(numbered);
    let child = in_child_of(raw_fork, || numbered(10));
    numbered(9);
    let log = Log::snapshot();
    assert_eq!(log.arguments(), Vec::from_iter(0..=10));
    assert_eq!(log.blocks[1].pid, child);
}

#[test]
fn dead_children_give_their_buffers_back() {
    let _turn = record(tiny(4));
    for number in 0..100 {
        in_child(|| numbered(number));
    }
    let log = Log::snapshot();
    assert_eq!(log.arguments().last(), Some(&99));
    assert_eq!(log.counts(), [8, 192, 0]);
}

/// Runs the calling test again in a process of its own, in a new folder, where it runs `program`.
pub fn as_program(program: fn()) -> (tempfile::TempDir, Output) {
    if std::env::var_os("FDR_TEST_PROGRAM").is_some() {
        program();
        std::process::exit(0);
    }
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    // The kernel cannot start a program of another CPU by itself.
    let runner = std::env::var_os("FDR_TEST_RUNNER");
    let mut line = runner
        .into_iter()
        .chain([std::env::current_exe().unwrap().into()]);
    let output = Command::new(line.next().unwrap())
        .args(line)
        .args([
            std::thread::current().name().unwrap(),
            "--exact",
            "--nocapture",
        ])
        .env("FDR_TEST_PROGRAM", "1")
        .current_dir(&folder)
        .output();
    (folder, output.unwrap())
}

#[test]
fn a_killed_process_leaves_every_event_in_its_ring_file() {
    let (folder, output) = as_program(|| {
        roomy().ring_file("ring").start();
        let _doomed = scope!("doomed");
        (0..1000).for_each(numbered);
        // SAFETY: it does not return.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(output.status.code(), None);
    let mut bytes = Vec::new();
    let ring = RingFile::open(&folder.path().join("ring")).unwrap();
    ring.snapshot_to("crash", &mut bytes).unwrap();
    let log = Log::parse(&bytes);
    assert_eq!(log.counts(), [2001, 0, 0]);
    assert!(log.story().ends_with("+numbered(999) -numbered"));
}

#[test]
fn snapshots_are_taken_at_a_panic_and_at_exit() {
    let (folder, output) = as_program(|| {
        roomy()
            .snapshot_at_exit("exit.fdr")
            .snapshot_on_panic("panic.fdr")
            .start();
        std::env::set_current_dir("..").unwrap();
        let failing = || {
            let _failing = scope!("failing");
            panic!("out of cheese");
        };
        std::panic::catch_unwind(failing).unwrap_err();
    });
    let read = |name| Log::parse(&std::fs::read(folder.path().join(name)).unwrap());
    let (at_panic, at_exit) = (read("panic.fdr"), read("exit.fdr"));
    assert_eq!(at_panic.story(), "+failing");
    assert!(at_panic.reason.ends_with("out of cheese"));
    assert_eq!(
        (at_exit.story().as_str(), at_exit.reason.as_str()),
        ("+failing -failing", "exit")
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("out of cheese"));
}

#[test]
fn a_program_that_cannot_record_runs_on_and_is_told_once() {
    let (_, output) = as_program(|| {
        let limit = libc::rlimit {
            rlim_cur: 4096,
            rlim_max: 4096,
        };
        // SAFETY: it only reads `limit`.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) };
        fdr_writer::start();
        fdr_writer::start();
        leaf();
        assert!(matches!(
            fdr_writer::snapshot("log"),
            Err(fdr_writer::Error::NotStarted)
        ));
    });
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "warning: fdr: cannot start: cannot create the ring: File too large (os error 27)\n"
    );
}
