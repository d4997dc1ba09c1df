//! The stacks of Rust programs.

use pretty_assertions::assert_eq;

use super::*;

/// The path in which the holder of a lock is said to have waited.
fn holders_path(stack: &str) -> Vec<String> {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.wait(A, stack, START..END - 100, WaitKind::Poll, 0);
    scene.release(A, "app::main::{{closure}}", END - 20);
    path(&scene.explain())
}

fn path(found: &Value) -> Vec<String> {
    let names = items(&found["root_cause"]["path"]).iter();
    names.map(|it| it.as_str().unwrap().into()).collect()
}

#[test]
fn rayon_and_closures_of_main_are_not_in_a_path() {
    let stack = "rayon_core::registry::ThreadBuilder::run app::main::{{closure}} rayon::iter::for_each app::load";
    assert_eq!(holders_path(stack), ["app::load"]);
}

#[test]
fn a_wait_for_a_childs_output_says_so() {
    let stack = "app::run std::process::Command::output std::sys::read_output";
    assert_eq!(
        holders_path(stack),
        ["app::run", "std::process::Command::output"]
    );
}

#[test]
fn a_traced_function_that_was_inlined_is_not_the_caller_of_main() {
    let mut scene = Scene::new();
    scene.wait(VICTIM, "main app::main app::save", CALL, WaitKind::Sync, 0);
    assert_eq!(path(&scene.explain()), ["app::main", "handle", "app::save"]);
}

/// The victim yields for 60 ms, and then waits.
fn yields(scene: &mut Scene) {
    for start in (START..START + 60_000).step_by(6000) {
        scene.state(VICTIM, start..start + 10, ThreadState::Running);
        scene.state(VICTIM, start + 10..start + 6000, ThreadState::Preempted);
    }
    scene.state(VICTIM, START + 60_000..END, ThreadState::Blocked);
}

#[test]
fn the_yields_before_a_futex_are_part_of_the_wait() {
    let explain = |library: &str| {
        let mut scene = Scene::new();
        yields(&mut scene);
        let stack = format!("handle {library}::sleep");
        scene.wait(VICTIM, &stack, START + 60_000..END, WaitKind::Futex, SIGNAL);
        scene.syncs(A, START..END - 50);
        scene.signal(A, "worker", END - 10, SIGNAL);
        scene.explain()
    };
    assert_root(&explain("rayon_core"), A, "blocked", "compact", 80);
    assert_ne!(
        explain("std")["root_cause"]["ns"],
        explain("rayon_core")["root_cause"]["ns"]
    );
}

#[test]
fn a_thread_that_parked_during_the_yields_is_ahead_in_the_queue() {
    let park = "peek parking_lot::raw_mutex::RawMutex::lock_slow";
    let mut scene = Scene::new();
    yields(&mut scene);
    scene.wait(VICTIM, park, START + 60_000..END, WaitKind::Futex, 71);
    scene.wait(B, park, START + 1000..END - 30, WaitKind::Futex, 72);
    scene.signal(B, "peek", END - 20, 71);
    scene.syncs(A, START - 20..END - 50);
    scene.signal(A, "worker", END - 40, 72);
    assert_eq!(tids(&scene.explain()), [VICTIM, A]);
}
