//! Live control of programs that confine themselves, or that a further thread would harm.

use pretty_assertions::assert_eq;

use crate::controlled::{Running, built, complete};
use crate::support::*;

#[test]
#[ignore = "needs clang-22, root and user namespaces"]
fn a_program_can_change_its_namespaces_and_privileges_and_still_follows() {
    let scratch = built(CLANG);
    for words in ["setns unshare", "fork unshare", "close drop"] {
        let mut running = Running::record(&scratch, "");
        for word in words.split(' ') {
            running.tell(word).follows();
        }
        running.finish();
    }
}

#[test]
#[ignore = "needs clang-22"]
fn a_sandbox_that_forbids_changes_to_code_still_follows() {
    let scratch = built(CLANG);
    let mut running = Running::record(&scratch, "");
    running.tell("sandbox").tell("fork").follows();
    running.finish();
    let expected = named([("outer", 1), ("inner", 2)]);
    assert_eq!(complete(&scratch, "run.fdr"), expected);
}

#[test]
#[ignore = "needs clang-22"]
fn no_order_waits_for_a_program_that_exec_has_replaced() {
    let scratch = built(CLANG);
    let mut running = Running::record(&scratch, "");

    running.tell("confine").tell("shell");
    assert_eq!(running.ctl("pause").stderr, "");
    running.finish();
}

#[test]
#[ignore = "needs clang-22 and root"]
fn a_program_without_proc_follows() {
    // `pthread_exit` could not load it after the `chroot`.
    let scratch = built(&format!("{CLANG} -Wl,--no-as-needed -lgcc_s"));
    let mut running = Running::record(&scratch, "");
    running.tell("chroot").follows().send("leave");
    running.finish();
}

#[test]
#[ignore = "needs clang-22"]
fn an_executable_with_its_own_allocator_follows() {
    let scratch = built(&format!("{CLANG} -DALLOCATOR -fno-builtin"));
    let mut running = Running::record(&scratch, "--paused");
    assert!(running.work_after("resume").is_patched);
    running.tell("fork").follows().send("leave");
    running.finish();
}

#[test]
#[ignore = "needs clang-22"]
fn a_program_under_a_sanitizer_is_recorded() {
    let scratch = built(&format!("{CLANG} -fsanitize=address -fno-xray-link-deps"));
    let mut running = Running::record(&scratch, "");
    running.tell("fork").tell("work");
    running.finish();
    assert_eq!(complete(&scratch, "run.fdr")["inner"], 2);
}

#[test]
#[ignore = "needs clang-22 and root"]
fn a_change_of_user_leaves_a_process_and_its_children_under_control() {
    let scratch = built(CLANG);
    // Without this capability, root may not open a process that has changed its user.
    let line = "setpriv --bounding-set -sys_ptrace fdr record --paused ./program";
    let mut running = Running::start(&scratch, scratch.command(line));
    running.tell("fork").tell("drop");
    assert!(running.work_after("resume").is_patched);
    assert!(!running.work_after("pause").is_patched);
    // Its child has every sled patched, and follows by the flags.
    assert!(running.tell("fork").tell("work").is_patched);
    running.ctl("resume").says("does not let fdr change");
    running.work_after("skip inner").work_after("skip");
    running.finish();
    let expected = named([("outer", 3), ("inner", 4)]);
    assert_eq!(complete(&scratch, "run.fdr"), expected);
}

#[test]
#[ignore = "needs clang-22"]
fn a_process_whose_first_thread_has_ended_follows() {
    let scratch = built(CLANG);
    let mut running = Running::record(&scratch, "");
    running.tell("fork").send("hand-over");
    running.tell("nothing").follows();
    running.finish();
}

#[test]
#[ignore = "needs clang-22"]
fn more_processes_than_descriptors_follow() {
    let scratch = built(CLANG);
    let line = "prlimit --nofile=64 fdr record --size 1M ./program";
    let mut running = Running::start(&scratch, scratch.command(line));
    (0..80).for_each(|_| _ = running.tell("fork"));
    assert_eq!(running.follows().ctl("pause").stderr, "");
    running.finish();
}
