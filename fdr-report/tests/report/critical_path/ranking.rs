//! Sums, typical calls and groups.

use fdr_report::input::Input;
use fdr_report::{Diagnostics, explain};
use pretty_assertions::assert_eq;

use super::*;
use crate::support::open;

#[test]
fn a_thousand_short_waits_are_one_cause_also_with_no_call_to_compare() {
    let mut scene = Scene::of(0, 0, &[CALL]);
    for start in CALL.step_by(80) {
        scene.wait(
            VICTIM,
            "main handle commit",
            start..start + 70,
            WaitKind::Sync,
            0,
        );
    }
    let found = scene.explain();
    assert_root(&found, VICTIM, "blocked", "commit", 70);
    assert_eq!(found["root_cause"]["count"], 1000);
    assert_eq!(found["verdict"], "too_few_calls");
    assert_says(&found, &["commit > fdatasync on /data/12.log"], &[]);
}

#[test]
fn a_wait_that_every_call_has_is_not_blamed() {
    let slow = START..START + 7000;
    let mut scene = Scene::of(20, 3000, &[slow]);
    for start in (0..20).map(|n| 1000 + n * 4000).chain([START]) {
        scene.wait(
            VICTIM,
            "handle commit",
            start..start + 2990,
            WaitKind::Sync,
            0,
        );
    }
    scene.wait(
        VICTIM,
        "handle retry",
        START + 3000..START + 5800,
        WaitKind::Sleep,
        0,
    );
    let found = scene.explain();
    assert_root(&found, VICTIM, "blocked", "retry", 3);
    assert_says(&found, &[], &["fdatasync"]);
}

#[test]
fn time_in_no_wait_keeps_the_answer_by_path_and_no_wait_is_guessed() {
    let found = Scene::new().explain();
    assert_root(&found, VICTIM, "running", "handle", 80);
    assert_says(&found, &["in no recorded wait"], &["a lock"]);

    let mut scene = Scene::new();
    scene.runs(VICTIM, "main handle inflate", CALL);
    assert_says(&scene.explain(), &["in inflate"], &["wait"]);
}

#[test]
fn a_busy_machine_hides_neither_the_samples_nor_the_libc_call() {
    let mut scene = Scene::new();
    scene.state(VICTIM, START..START + 5000, ThreadState::Running);
    scene.runs(VICTIM, "main handle inflate", START..START + 5000);
    scene.state(VICTIM, START + 5000..END, ThreadState::Preempted);
    assert_says(&scene.explain(), &["in inflate", "CPU"], &[]);

    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.calls(A, &[(START - 500, 2), (END - 20, -2)]);
    scene.syncs(A, START..START + 10_000);
    scene.state(A, START + 10_000..END - 30, ThreadState::Preempted);
    scene.release(A, "worker", END - 10);
    assert_says(&scene.explain(), &["for a CPU", "fdatasync"], &[]);
}

/// Four slow calls at two places. `compact` holds up three of them, and `rehash` the last.
fn two_causes() -> (Scene, [Range<u64>; 4]) {
    let calls = [0, 1, 2, 3].map(|n| START + n * 100_000..END + n * 99_000);
    let mut scene = Scene::of(20, 10, &calls);
    for (call, place) in calls.iter().zip(["get", "put", "get", "get"]) {
        scene.wait(
            VICTIM,
            &format!("handle {place}"),
            call.clone(),
            WaitKind::Lock,
            LOCK,
        );
        scene.release(A, "worker", call.end - 10);
    }
    let edges = calls.iter().zip([2, 2, 2, 3]);
    scene.calls(
        A,
        &Vec::from_iter(edges.flat_map(|(it, id)| [(it.start, id), (it.end - 20, -id)])),
    );
    (scene, calls)
}

fn groups(found: &Value) -> Value {
    let group = |it: &Value| json!([it["root_cause"]["function"], it["slow_calls"]]);
    items(&found["groups"]).iter().map(group).collect()
}

#[test]
fn calls_are_grouped_by_root_cause_wherever_they_stood() {
    let found = two_causes().0.explain();
    assert_eq!(groups(&found), json!([["compact", 3], ["rehash", 1]]));
    assert_says(&found, &["compact"], &["rehash"]);
    assert_says(&found["groups"][1], &["rehash"], &["compact"]);
}

#[test]
fn one_holder_for_each_of_several_calls_is_no_convoy() {
    let calls = [0, 1, 2].map(|n| START + n * 100_000..END + n * 100_000);
    let mut scene = Scene::of(20, 10, &calls);
    for (call, holder) in calls.into_iter().zip([A, B, C]) {
        scene.wait(VICTIM, "handle", call.clone(), WaitKind::Lock, LOCK);
        scene.release(holder, "worker", call.end - 5);
        call.step_by(8000)
            .for_each(|at| scene.syncs(holder, at..at + 7990));
    }
    let root = &scene.explain()["root_cause"];
    assert_eq!(
        json!([root["convoy"], root["threads"], root["count"]]),
        json!([false, 1, 10])
    );
}

#[test]
fn the_triggers_of_a_snapshot_are_grouped_too() {
    let (mut scene, calls) = two_causes();
    for call in calls {
        scene.0.table(Extension::Trigger {
            pid: 1,
            tid: VICTIM,
            incarnation: 0,
            id: 1,
            cut_short: false,
            start_tick: call.start * US,
            end_tick: call.end * US,
            limit_ticks: 1000 * US,
        });
    }
    let input = Input::default();
    let logs = open(&[&scene.0.finish()], &input, explain::READS).unwrap();
    let found = explain::Query::default().run(&logs, &input, &mut Diagnostics::default());
    let found = json!(found.unwrap());
    assert_eq!(found["slow_calls"], 1);
    assert_eq!(groups(&found), json!([["compact", 3], ["rehash", 1]]));
}

#[test]
fn untraced_causes_at_one_place_form_different_groups() {
    let calls = [CALL, 200_000..270_000];
    let mut scene = Scene::of(20, 10, &calls);
    scene.runs(VICTIM, "handle inflate", calls[0].clone());
    scene.runs(VICTIM, "handle encrypt", calls[1].clone());
    assert_eq!(
        groups(&scene.explain()),
        json!([["inflate", 1], ["encrypt", 1]])
    );
}

#[test]
fn a_hog_whose_turns_are_shorter_than_the_sampling_period_is_named() {
    let mut scene = Scene::new();
    scene.state(VICTIM, CALL, ThreadState::Preempted);
    for start in CALL.step_by(1000) {
        scene.state(B, start..start + 900, ThreadState::Running);
    }
    for start in CALL.step_by(5000) {
        scene.runs(B, "main mine", start..start + 1);
    }
    // It runs the same code, but only for a moment.
    scene.state(C, START + 900..START + 1000, ThreadState::Running);
    scene.runs(C, "main mine", START + 450..START + 451);
    let found = scene.explain();
    assert_root(&found, B, "running", "mine", 72);
    assert_eq!(found["root_cause"]["threads"], 1);
}

#[test]
fn addresses_in_a_library_do_not_split_a_cause() {
    let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
    scene.runs(A, "pack deflate z.so+0x10 z.so+0x20", START..START + 50_000);
    scene.runs(A, "pack deflate z.so+0x30", START + 50_000..END - 1000);
    scene.release(A, "worker", END - 10);
    let found = scene.explain();
    assert_says(&found, &["deflate"], &["0x"]);
}

#[test]
fn a_lambda_does_not_bring_in_the_function_that_it_is_written_in() {
    let explain = |calls: &[(u64, i32)]| {
        let mut scene = Scene::victim_waits(WaitKind::Semaphore, SIGNAL);
        scene.0.name_function(6, "_ZZ6submitvENKUlvE_clEv");
        scene.calls(A, calls);
        scene.signal(A, "", END - 10, SIGNAL);
        scene.explain()
    };
    let found = explain(&[(START, 6), (START + 1, 2), (END - 30, -2), (END - 20, -6)]);
    assert_says(&found, &["compact"], &["submit"]);
    assert_says(&explain(&[(START, 6), (END - 20, -6)]), &["submit"], &[]);
}

#[test]
fn a_new_path_that_is_preempted_or_silent_takes_three_sentences_at_most() {
    for has_states in [false, true] {
        let mut scene = Scene::of(20, 10, &[]);
        let (entries, exits) = (
            [(START, 1), (START, 2), (START, 3)],
            [(END, -3), (END, -2), (END, -1)],
        );
        scene.calls(VICTIM, &[entries, exits].concat());
        if has_states {
            scene.state(VICTIM, START..START + 9000, ThreadState::Running);
            scene.runs(VICTIM, "handle compact rehash inflate", START..START + 9000);
            scene.state(VICTIM, START + 9000..END, ThreadState::Preempted);
        }
        let found = scene.explain();
        let summary = found["summary"].as_str().unwrap();
        assert!(summary.split(". ").count() <= 3, "{summary}");
        assert_says(
            &found,
            &[if has_states { "inflate" } else { "rehash" }],
            &[],
        );
    }
}
