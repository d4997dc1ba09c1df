//! Waits for locks.

use fdr_format::extension::SideKind;
use pretty_assertions::assert_eq;

use super::*;

#[test]
fn the_holder_and_its_libc_call_are_the_cause_not_a_thread_that_barges_in() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.syncs(A, START - 500..END - 1000);
    scene.release(A, "start_thread worker", END - 20);
    scene.release(INNOCENT, "innocent_work", END - 10);
    let found = scene.explain();
    assert_eq!(
        found["summary"],
        "handle waited 80.0 ms in pthread_mutex_lock (from lookup). Thread alpha held that lock, \
         and spent 79.0 ms of it in compact > fdatasync on /data/12.log."
    );
    assert_eq!(tids(&found), [VICTIM, A]);
    assert_eq!(found["root_cause"]["path"], json!(["worker", "compact"]));
}

#[test]
fn a_thread_that_is_handed_the_lock_passes_the_blame_on() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.calls(A, &[(START - 500, 2), (END - 100, -2)]);
    scene.release(A, "worker", END - 90);
    scene.wait(B, "peek", START - 100..END - 50, WaitKind::Lock, LOCK);
    scene.release(B, "peek", END - 49);
    let found = scene.explain();
    assert_root(&found, A, "running", "compact", 80);
    assert_says(&found, &["alpha"], &["beta", "peek"]);
}

#[test]
fn a_holder_that_waits_leads_on_to_a_third_and_a_fourth_thread() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.wait(A, "index", START - 10..END - 30, WaitKind::Lock, 71);
    scene.release(A, "index", END - 20);
    scene.wait(B, "page", START - 20..END - 50, WaitKind::Join, 72);
    scene.wake(B, "page", END - 40, WakeKind::Release, 71);
    scene.syncs(C, START - 30..END - 70);
    scene.wake(C, "", END - 60, WakeKind::Exit, 72);
    let found = scene.explain();
    assert_root(&found, C, "blocked", "compact", 80);
    assert_eq!(tids(&found), [VICTIM, A, B, C]);
}

#[test]
fn a_writer_waited_for_the_reader_that_stayed_not_for_those_that_came_and_went() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.syncs(A, START - 10..END - 100);
    scene.wake(A, "worker", END - 90, WakeKind::ReleaseShared, LOCK);
    for time in (START + 1000..END).step_by(1000).chain([END - 80]) {
        scene.wake(B, "peek", time, WakeKind::ReleaseShared, LOCK);
    }
    assert_root(&scene.explain(), A, "blocked", "compact", 80);
}

#[test]
fn many_short_holds_are_a_convoy_summed_by_function() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    for turn in 1..=80 {
        let (tid, path) = [(A, "load put"), (B, "sweep put"), (C, "load put")][turn as usize % 3];
        scene.release(tid, path, START + turn * 1000 - 1);
    }
    let found = scene.explain();
    let root = &found["root_cause"];
    assert_eq!(
        json!([
            root["function"],
            root["convoy"],
            root["threads"],
            root["count"],
            root["basis"]
        ]),
        json!(["put", true, 3, 80, "wake_up"])
    );
    assert_says(&found, &["convoy"], &[]);
}

#[test]
fn a_futex_is_a_lock_only_if_its_stack_says_so() {
    let hop = |inner: &str| {
        let mut scene = Scene::new();
        scene.wait(
            VICTIM,
            &format!("handle {inner}"),
            CALL,
            WaitKind::Futex,
            LOCK,
        );
        scene.syncs(A, START..END - 20);
        scene.signal(A, "worker", END - 10, LOCK);
        let found = scene.explain();
        assert_root(&found, A, "blocked", "compact", 80);
        let hop = &found["critical_path"][0];
        json!([hop["activity"], hop["function"]])
    };
    for lock in [
        "std::sys::sync::mutex::futex::Mutex::lock_contended",
        "std::sys::sync::rwlock::futex::RwLock::read_contended",
    ] {
        assert_eq!(hop(lock), json!(["waiting_for_lock", "handle"]));
    }
    for signal in [
        "std::sys::sync::condvar::futex::Condvar::wait",
        "std::thread::park",
    ] {
        assert_eq!(hop(signal), json!(["waiting_for_thread", "handle"]));
    }
}

#[test]
fn a_thread_that_was_parked_ahead_on_its_own_futex_is_not_named() {
    let park = "parking_lot::raw_mutex::RawMutex::lock_slow parking_lot_core::park";
    let mut scene = Scene::new();
    scene.wait(VICTIM, &format!("handle {park}"), CALL, WaitKind::Futex, 71);
    scene.wait(
        B,
        &format!("peek {park}"),
        START - 10..END - 30,
        WaitKind::Futex,
        72,
    );
    scene.signal(B, "peek", END - 20, 71);
    scene.syncs(A, START - 20..END - 50);
    scene.signal(A, "worker", END - 40, 72);
    assert_eq!(tids(&scene.explain()), [VICTIM, A]);
}

#[test]
fn the_time_after_the_release_is_scheduling() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.release(A, "worker compact", START + 1000);
    let found = scene.explain();
    assert_root(&found, VICTIM, "scheduling", "lookup", 79);
    assert_says(&found, &[], &["alpha", "compact"]);
}

#[test]
fn a_missing_release_a_cycle_and_lost_records_end_the_walk() {
    let unreleased = Scene::victim_waits(WaitKind::Lock, LOCK).explain();
    assert_root(&unreleased, VICTIM, "blocked", "lookup", 80);

    let mut scene = Scene::new();
    let held_by = |tid| move |it: &mut Wait<'_>| (it.holder, it.timed_out) = (Some((1, tid)), true);
    scene.wait_with(VICTIM, "handle", CALL, WaitKind::Lock, LOCK, held_by(A));
    scene.wait_with(A, "swap", CALL, WaitKind::Lock, 71, held_by(VICTIM));
    assert_root(&scene.explain(), A, "cycle", "swap", 80);

    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.release(A, "worker", END - 10);
    let (kind, overwritten) = (SideKind::Wait, 1000);
    scene.0.table(Extension::Lost {
        kind,
        overwritten,
        dropped: 0,
    });
    assert_root(&scene.explain(), A, "lost", "worker", 80);
}

#[test]
fn samples_name_a_holders_untraced_code_without_its_plumbing() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.runs(
        A,
        "clone3 start_thread std::thread::_State_impl db::Table::grow zip::squeeze std::sort",
        CALL,
    );
    scene.release(
        A,
        "start_thread db::Table::grow db::port::Mutex::Unlock",
        END - 10,
    );
    let found = scene.explain();
    assert_root(&found, A, "running", "zip::squeeze", 80);
    assert_says(
        &found,
        &["in Table::grow > squeeze, by 80 CPU samples"],
        &[],
    );
}

#[test]
fn other_programs_that_stretch_a_holders_work_do_not_hide_it() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.state(A, START - 500..START + 10_000, ThreadState::Running);
    scene.runs(A, "worker squeeze", START..START + 10_000);
    scene.state(A, START + 10_000..END - 30, ThreadState::Preempted);
    scene.release(A, "worker", END - 10);
    let found = scene.explain();
    assert_root(&found, A, "running", "squeeze", 10);
    assert_eq!(found["other_causes"][0]["function"], "squeeze");
}

#[test]
fn a_preempted_holder_leads_to_the_thread_with_its_cpu_unless_its_work_is_long_too() {
    let explain = |work_us: u64| {
        let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
        scene.calls(A, &[(START - 500, 2), (END - 20, -2)]);
        scene.state(A, START - 500..START + work_us, ThreadState::Running);
        scene.state(A, START + work_us..END - 30, ThreadState::Preempted);
        scene.state(B, START + work_us..END - 30, ThreadState::Running);
        scene.runs(B, "mine", START + work_us..END - 1000);
        scene.release(A, "worker", END - 10);
        scene.explain()
    };
    let found = explain(5000);
    assert_root(&found, B, "running", "mine", 75);
    assert_eq!(tids(&found), [VICTIM, A, B]);
    let found = explain(35_000);
    assert_root(&found, A, "running", "compact", 35);
    assert_says(&found, &["45.0 ms for a CPU"], &["beta"]);
}
