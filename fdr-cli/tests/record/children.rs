//! Children, and programs that replace themselves.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeMap;

use fdr_indexer::CallStatus::Complete;

use crate::modules::{BY_HAND, record};
use crate::support::{Scratch, counts, named};

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{BY_HAND} @modules/children.c -o children"));
    scratch
}

#[test]
fn each_child_is_recorded_under_its_own_pid() {
    let scratch = built();
    for how in ["fork", "close", "vfork", "posix_spawn", "_Fork", "clone"] {
        let ran = scratch.ok(&format!("fdr record --size 1M -- ./children {how} 3"));
        let log = scratch.log("run.fdr");
        let mut by_pid = BTreeMap::<_, Vec<_>>::new();
        for thread in log.threads() {
            let names = thread
                .calls()
                .map(|call| log.symbols().name(call.function).into_owned());
            by_pid
                .entry(thread.pid().to_string())
                .or_default()
                .extend(names);
        }
        let expected: &[_] = if how == "posix_spawn" {
            &["after_exec"]
        } else {
            &["in_child", "after_exec"]
        };
        for pid in ran.stdout.lines() {
            assert_eq!(by_pid.remove(pid).unwrap(), expected, "{how}");
        }
        assert_eq!(
            by_pid.into_values().collect::<Vec<_>>(),
            [["in_parent"; 4]],
            "{how}"
        );
    }
}

#[test]
fn programs_that_start_at_once_share_their_ids_and_others_get_their_own() {
    let scratch = built();
    scratch.ok(&format!("{BY_HAND} @modules/leaves.c -o leaves"));
    let script = "for i in 1 2 3 4 5 6; do ./children posix_spawn 20 & ./leaves & done; wait";
    let expected = named([
        ("after_exec", 120),
        ("first", 6),
        ("in_parent", 126),
        ("second", 12),
    ]);
    assert_eq!(record(&scratch, &format!("-- sh -c '{script}'")), expected);
    assert_eq!(scratch.log("run.fdr").symbols().iter().count(), 4);
}

#[test]
fn threads_that_exec_has_ended_give_their_buffers_back() {
    let scratch = built();
    let ran = scratch.ok("fdr record --size 256K -- ./children exec 200");
    assert!(!ran.stderr.contains("dropped"), "{}", ran.stderr);
    // Each thread has one buffer, so the newest threads fill the ring.
    let calls = counts(&scratch.log("run.fdr"), Complete);
    assert!(
        calls["in_thread"] >= 8 && calls["in_parent"].abs_diff(calls["in_thread"]) <= 1,
        "{calls:?}"
    );
}

#[test]
fn a_program_with_one_thread_may_fork_in_a_handler_that_interrupts_malloc() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{BY_HAND} @modules/forks_in_handler.c -o forks"));
    let expected = |forks| named([("in_child", forks), ("in_parent", forks)]);
    let limit = "timeout -s KILL 60";
    assert_eq!(record(&scratch, &format!("{limit} ./forks")), expected(20));
    assert_eq!(record(&scratch, "./forks handlers"), expected(1));
}
