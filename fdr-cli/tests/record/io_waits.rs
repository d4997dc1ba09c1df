//! Waits on descriptors, files and children: their targets, and who ended them.

use fdr_format::extension::{Frames, Wait, WakeKind};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::support::Scratch;

const BUILD: &str = "gcc -O0 -g -pthread -finstrument-functions @io_waits.c -o app";

/// The innermost function whose name has this prefix.
fn function(log: &Log, frames: Frames, prefix: &str) -> Option<String> {
    let mut names = frames.iter().filter_map(|it| log.code_name(it));
    Some(
        names
            .find(|it| it.name.starts_with(prefix))?
            .name
            .to_string(),
    )
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The longest wait in `call` under `waiter`.
fn wait_in<'a>(log: &'a Log, waiter: &str, call: &str) -> Wait<'a> {
    let is_it = |it: &Wait| {
        text(it.call) == call && function(log, it.frames, "in_").as_deref() == Some(waiter)
    };
    let longest = log.waits().filter(is_it).max_by_key(Wait::duration_ticks);
    longest.unwrap_or_else(|| panic!("no {call} in {waiter}"))
}

/// Runs the program, and checks rows of a waiter, its libc call, its target, and the waker with its call.
fn check(scratch: &Scratch, mode: &str, rows: &[&str]) -> Log {
    let ran = scratch.ok(&format!("fdr record --waits -o run.fdr -- ./app {mode}"));
    let folder = format!("{}/", scratch.path("").canonicalize().unwrap().display());
    let log = scratch.log("run.fdr");
    let describe = |row: &&str| {
        let [waiter, call, ..] = *row.split(' ').collect::<Vec<_>>() else {
            panic!()
        };
        let wait = wait_in(&log, waiter, call);
        let target = text(wait.target).replace(&folder, "./");
        let mut row = format!(
            "{waiter} {call} [{}]",
            target.replace(&format!(":{}", ran.stdout.trim()), ":PORT")
        );
        let during = wait.start_tick..=wait.end_tick;
        for wake in log
            .wakes()
            .filter(|it| it.object == wait.object && during.contains(&it.tick))
        {
            let waker = function(&log, wake.frames, "").unwrap_or_default();
            row += &format!(" {waker} {}", text(wake.call));
            row += if wake.pid == wait.pid {
                ""
            } else {
                " elsewhere"
            };
        }
        row + if wait.timed_out { " timed out" } else { "" }
    };
    assert_eq!(rows.iter().map(describe).collect::<Vec<_>>(), rows);
    log
}

#[test]
fn each_wait_has_its_target_and_its_waker_and_the_program_notices_nothing() {
    let scratch = Scratch::new();
    scratch.ok(BUILD);
    let rows = [
        "in_pipe read [pipe] by_write write elsewhere",
        "in_fgets fgets [pipe] by_flush fflush",
        "in_select select [pipe] by_write write",
        "in_timeout poll [pipe] timed out",
        "in_full write [pipe] by_read read",
        "in_printf fprintf [pipe] by_read read",
        "in_open open [./fifo]",
        "in_fifo read [./fifo] by_write write elsewhere",
        "in_renamed read [./renamed] by_write write",
        "in_reused read [pipe] by_write write",
        "in_eventfd read [eventfd] by_write write",
        "in_epoll epoll_wait [eventfd] by_write write elsewhere",
        "in_pair read [socketpair] by_write write elsewhere",
        "in_replaced read [socketpair] by_replacing write",
        "in_unix_client read [socket] by_send send elsewhere",
        "in_unix_server read [socket] by_write write elsewhere",
        "in_tcp recv [127.0.0.1:PORT] by_send send elsewhere",
        "in_poll poll [127.0.0.1:PORT] by_send send",
        "in_closed read [127.0.0.1:PORT] by_close close",
        "in_flock flock [./data] by_unlock flock",
        "in_flock_closed flock [./data] by_locked_close close",
        "in_range fcntl [./data] by_range fcntl",
        "in_lockf lockf [./data] by_locked_exit exit elsewhere",
        "in_child wait [] by_exit exit elsewhere",
        "in_sleep thrd_sleep [] timed out",
        "in_system system []",
    ];
    let log = check(&scratch, "", &rows);
    let child = wait_in(&log, "in_child", "wait");
    let exit = log.wakes().find(|it| it.object == child.object).unwrap();
    assert_eq!(
        (exit.kind, child.holder),
        (WakeKind::Exit, Some((exit.pid, exit.tid)))
    );
    // On a file system in memory, there may be none.
    let mut syncs = log.waits().filter(|it| it.call == b"fdatasync");
    assert!(syncs.all(|it| it.target.ends_with(b"/data")));
}

#[test]
fn a_program_with_a_seccomp_filter_survives_and_keeps_what_is_known() {
    for mode in ["prctl", "syscall"] {
        let scratch = Scratch::new();
        scratch.ok(BUILD);
        let rows = [
            "in_tcp recv [127.0.0.1:PORT] by_send send",
            "in_accept accept [socket]",
            "in_unix_client read [socket]",
            "in_fifo read [fifo]",
            "in_eventfd read [eventfd] by_write write",
            "in_pipe read [pipe] by_write write",
        ];
        check(&scratch, mode, &rows);
    }
}

#[test]
fn a_filter_around_the_whole_recording_costs_no_names() {
    let scratch = Scratch::new();
    scratch.ok(BUILD);
    let mut command = scratch.command("./app around");
    let fdr = scratch.command("fdr record --waits -o run.fdr -- ./app");
    command.arg(fdr.get_program()).args(fdr.get_args());
    assert!(command.output().unwrap().status.success());
    let log = scratch.log("run.fdr");
    assert!(
        wait_in(&log, "in_renamed", "read")
            .target
            .ends_with(b"/renamed")
    );
    assert!(
        wait_in(&log, "in_tcp", "recv")
            .target
            .starts_with(b"127.0.0.1:")
    );
}

#[test]
fn a_descriptor_is_followed_through_changes_of_its_blocking_mode() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O0 -g -pthread @waits/modes.c -o app");
    let rows = [
        "in_poll poll [socketpair] by_write write",
        "in_read_after_fcntl read [socketpair] by_write write",
        "in_read_after_ioctl read [socketpair] by_write write",
    ];
    check(&scratch, "", &rows);
}
