//! The recorder's thread for orders, in programs that a further thread could harm.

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
fn a_sandbox_never_meets_a_thread_of_the_recorder() {
    let scratch = built(CLANG);
    let mut running = Running::record(&scratch, "");
    running.tell("sandbox").tell("fork").tell("work");
    running.finish();
    let expected = named([("outer", 1), ("inner", 2)]);
    assert_eq!(complete(&scratch, "run.fdr"), expected);
}

#[test]
#[ignore = "needs clang-22"]
fn no_order_waits_for_a_program_that_exec_has_replaced() {
    let scratch = built(CLANG);
    let mut running = Running::record(&scratch, "");
    // The sandbox leaves the process among those that must act, and without a thread.
    running.tell("confine").tell("shell");
    assert_eq!(running.ctl("pause").stderr, "");
    running.finish();
}

#[test]
#[ignore = "needs clang-22 and root"]
fn a_program_without_proc_ends_with_its_last_thread() {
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
fn a_sanitizer_meets_no_thread_that_it_does_not_know() {
    let scratch = built(&format!("{CLANG} -fsanitize=address -fno-xray-link-deps"));
    let mut running = Running::record(&scratch, "");
    running.tell("fork").tell("work");
    running.finish();
    assert_eq!(complete(&scratch, "run.fdr")["inner"], 2);
}
