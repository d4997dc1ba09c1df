//! Waits that a signal, data or a thread's end ends.

use pretty_assertions::assert_eq;

use super::*;

#[test]
fn each_kind_of_wait_leads_to_its_waker() {
    use WaitKind::{Barrier, Child, Condition, Join, Poll, Read, Semaphore, Write};
    for kind in [
        Condition, Semaphore, Barrier, Join, Child, Poll, Read, Write,
    ] {
        let mut scene = Scene::victim_waits(kind, SIGNAL);
        // In another process.
        scene.wait_with(
            7,
            "main compact",
            START..END - 20,
            WaitKind::Sync,
            0,
            |it| it.pid = 7,
        );
        scene.0.wake("main", |it| {
            (it.pid, it.tid, it.tick, it.object) = (7, 7, (END - 10) * US, SIGNAL);
        });
        let found = scene.explain();
        assert_root(&found, 7, "blocked", "compact", 80);
        assert_says(&found, &["process 7", "fdatasync"], &[]);
    }
}

#[test]
fn retaking_the_mutex_is_the_fault_of_its_holder() {
    let mut scene = Scene::new();
    scene.wait_with(VICTIM, "handle", CALL, WaitKind::Condition, SIGNAL, |it| {
        it.mutex = LOCK
    });
    scene.signal(B, "post", START + 1000, SIGNAL);
    scene.release(B, "post", START + 1010);
    scene.syncs(A, START + 1020..END - 20);
    scene.release(A, "worker", END - 10);
    assert_root(&scene.explain(), A, "blocked", "compact", 79);
}

#[test]
fn repeated_waits_at_one_place_are_one_that_the_last_waker_ends() {
    for timed_out in [false, true] {
        let mut scene = Scene::new();
        for start in CALL.step_by(10_000) {
            let (end, is_last) = (start + 9990, start + 10_000 == END);
            scene.wait_with(
                VICTIM,
                "handle",
                start..end,
                WaitKind::Condition,
                SIGNAL,
                |it| {
                    it.timed_out = timed_out && !is_last;
                },
            );
            scene.signal(
                if is_last { A } else { INNOCENT },
                "worker",
                end - 5,
                SIGNAL,
            );
        }
        scene.syncs(A, START..END - 20);
        assert_root(&scene.explain(), A, "blocked", "compact", 80);
    }
}

#[test]
fn a_wait_that_timed_out_has_no_waker() {
    let mut scene = Scene::new();
    scene.wait_with(VICTIM, "handle", CALL, WaitKind::Condition, SIGNAL, |it| {
        it.timed_out = true
    });
    scene.signal(INNOCENT, "innocent_work", END - 5, SIGNAL);
    assert_root(&scene.explain(), VICTIM, "timed_out", "handle", 80);
}

#[test]
fn a_signal_that_woke_a_later_waiter_is_not_the_victims() {
    let mut scene = Scene::victim_waits(WaitKind::Condition, SIGNAL);
    scene.wait(B, "other", START..END + 5, WaitKind::Condition, SIGNAL);
    scene.syncs(A, START..END - 30);
    for (tid, time) in [(A, END - 20), (INNOCENT, END - 10)] {
        scene.wake_in(
            "pthread_cond_signal",
            tid,
            "worker",
            time,
            WakeKind::Signal,
            SIGNAL,
        );
    }
    assert_root(&scene.explain(), A, "blocked", "compact", 80);
}

#[test]
fn a_job_is_queued_only_behind_a_worker_that_was_busy() {
    let explain = |idle_until: u64| {
        let mut scene = Scene::victim_waits(WaitKind::Condition, SIGNAL);
        scene.wait(A, "worker", 1000..idle_until, WaitKind::Condition, 81);
        scene.calls(
            A,
            &[
                (idle_until + 1, 2),
                (END - 100, -2),
                (END - 90, 3),
                (END - 20, -3),
            ],
        );
        scene.signal(A, "worker", END - 10, SIGNAL);
        let found = scene.explain();
        assert_root(&found, A, "running", "compact", 80);
        found["critical_path"][0]["activity"].clone()
    };
    assert_eq!(explain(START - 5000), "queued");
    assert_eq!(explain(START + 60), "waiting_for_thread");
}

#[test]
fn a_request_that_an_idle_peer_took_before_the_call_began_is_not_queued() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.wait(A, "fetch", START - 5000..END - 50, WaitKind::Read, SIGNAL);
    scene.release(A, "fetch", END - 20);
    scene.wait(B, "worker", 1000..START - 4900, WaitKind::Read, 81);
    scene.calls(B, &[(START - 4800, 2), (END - 100, -2)]);
    scene.signal(B, "worker", END - 60, SIGNAL);
    let found = scene.explain();
    assert_root(&found, B, "running", "compact", 80);
    assert_eq!(found["critical_path"][1]["activity"], "waiting_for_thread");
}

#[test]
fn an_idle_waker_is_not_the_cause_but_whoever_woke_it_or_nobody() {
    let relayed = |is_woken: bool| {
        let mut scene = Scene::victim_waits(WaitKind::Condition, SIGNAL);
        scene.wait(B, "relay", START - 9000..END - 30, WaitKind::Poll, 81);
        scene.signal(B, "relay", END - 20, SIGNAL);
        scene.syncs(A, START..END - 50);
        scene.signal(A, "worker", END - 40, if is_woken { 81 } else { 82 });
        scene.explain()
    };
    let found = relayed(true);
    assert_root(&found, A, "blocked", "compact", 80);
    assert_says(&found, &["alpha"], &["beta", "relay"]);
    let found = relayed(false);
    assert_root(&found, B, "blocked", "relay", 80);
    assert_says(&found, &["poll"], &["alpha"]);
}

#[test]
fn a_thread_is_not_blamed_for_the_time_before_it_began() {
    let mut scene = Scene::victim_waits(WaitKind::Condition, SIGNAL);
    scene.state(A, END - 1000..END, ThreadState::Running);
    scene.signal(A, "worker", END - 10, SIGNAL);
    let root = &scene.explain()["root_cause"];
    assert_eq!(
        json!([root["activity"], root["function"]]),
        json!(["not_started", null])
    );
}
