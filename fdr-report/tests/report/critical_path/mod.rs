//! Root causes in built logs. Times are in microseconds, and every log has innocent threads.

mod locks;
mod logs;
mod ranking;
mod rust;
mod signals;

use std::ops::Range;

use fdr_fixtures::stack_log::StackLog;
use fdr_format::Extension;
use fdr_format::extension::{Stretch, ThreadState, Wait, WaitKind, WakeKind};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{Explained, items};

const US: u64 = 1000;
/// The slow call of `handle`, unless a test has others.
const START: u64 = 100_000;
const END: u64 = 180_000;
const CALL: Range<u64> = START..END;
/// The thread of `handle`, and those that hold it up.
const VICTIM: u32 = 2;
const A: u32 = 3;
const B: u32 = 4;
const C: u32 = 5;
const INNOCENT: u32 = 9;
const LOCK: u64 = 70;
const SIGNAL: u64 = 80;

struct Scene(StackLog);

impl Scene {
    /// Twenty calls of `handle` that take 10 us, and a slow one.
    fn new() -> Self {
        Self::of(20, 10, &[CALL])
    }

    /// A typical call begins each 4 ms from 1 ms on.
    fn of(typical_calls: u64, typical_us: u64, slow: &[Range<u64>]) -> Self {
        let mut log = StackLog::new();
        for (id, name) in (1..).zip(["handle", "compact", "rehash", "innocent_work", "worker"]) {
            log.name_function(id, name);
        }
        let names = ["server", "alpha", "beta", "gamma"];
        for (tid, name) in (VICTIM..).zip(names).chain([(INNOCENT, "innocent")]) {
            log.name_thread(tid, name);
        }
        let typical = (0..typical_calls).map(|n| 1000 + n * 4000..1000 + n * 4000 + typical_us);
        let mut scene = Self(log);
        let calls = typical.chain(slow.iter().cloned());
        scene.calls(
            VICTIM,
            &Vec::from_iter(calls.flat_map(|it| [(it.start, 1), (it.end, -1)])),
        );
        // It ends a long call, and releases another lock, just as the victim's wait ends.
        scene.calls(INNOCENT, &[(START, 4), (END - 2, -4)]);
        scene.wait(
            INNOCENT,
            "innocent_work",
            START + 9..END - 3,
            WaitKind::Sync,
            0,
        );
        scene.wake(INNOCENT, "innocent_work", END - 1, WakeKind::Release, 99);
        scene
    }

    fn calls(&mut self, tid: u32, edges: &[(u64, i32)]) {
        let edges = Vec::from_iter(edges.iter().map(|&(time, id)| (time * US, id)));
        self.0.calls(tid, &edges);
    }

    fn wait(&mut self, tid: u32, path: &str, time: Range<u64>, kind: WaitKind, object: u64) {
        self.wait_with(tid, path, time, kind, object, |_| {});
    }

    fn wait_with(
        &mut self,
        tid: u32,
        path: &str,
        time: Range<u64>,
        kind: WaitKind,
        object: u64,
        change: impl FnOnce(&mut Wait<'static>),
    ) {
        self.0.wait(path, |wait| {
            (wait.tid, wait.kind, wait.object) = (tid, kind, object);
            (wait.start_tick, wait.end_tick) = (time.start * US, time.end * US);
            let (call, target) = match kind {
                WaitKind::Sync => ("fdatasync", "/data/12.log"),
                WaitKind::Lock => ("pthread_mutex_lock", ""),
                WaitKind::Condition => ("pthread_cond_wait", ""),
                _ => (kind.name(), ""),
            };
            (wait.call, wait.target) = (call.as_bytes(), target.as_bytes());
            change(wait);
        });
    }

    fn wake(&mut self, tid: u32, path: &str, time: u64, kind: WakeKind, object: u64) {
        self.wake_in("futex", tid, path, time, kind, object);
    }

    fn wake_in(
        &mut self,
        call: &'static str,
        tid: u32,
        path: &str,
        time: u64,
        kind: WakeKind,
        object: u64,
    ) {
        self.0.wake(path, |wake| {
            (wake.tid, wake.tick, wake.kind) = (tid, time * US, kind);
            (wake.object, wake.call) = (object, call.as_bytes());
        });
    }

    fn release(&mut self, tid: u32, path: &str, time: u64) {
        self.wake(tid, path, time, WakeKind::Release, LOCK);
    }

    fn signal(&mut self, tid: u32, path: &str, time: u64, object: u64) {
        self.wake(tid, path, time, WakeKind::Signal, object);
    }

    /// The victim waits throughout the slow call.
    fn victim_waits(kind: WaitKind, object: u64) -> Self {
        let mut scene = Self::new();
        scene.wait(VICTIM, "main handle lookup", CALL, kind, object);
        scene
    }

    /// The thread spends this time in `compact > fdatasync`.
    fn syncs(&mut self, tid: u32, time: Range<u64>) {
        self.wait(tid, "start_thread worker compact", time, WaitKind::Sync, 0);
    }

    /// A sample each millisecond.
    fn runs(&mut self, tid: u32, path: &str, time: Range<u64>) {
        for time in time.step_by(1000) {
            (self.0).add(path, |it| (it.tid, it.tick) = (tid, (time + 500) * US));
        }
    }

    /// On CPU 0.
    fn state(&mut self, tid: u32, time: Range<u64>, state: ThreadState) {
        let mut stretch = Stretch::default();
        (stretch.pid, stretch.tid, stretch.state, stretch.cpu) = (1, tid, state, Some(0));
        (stretch.start_tick, stretch.end_tick) = (time.start * US, time.end * US);
        self.0.side(&Extension::Stretch(stretch));
    }

    #[track_caller]
    fn explain(self) -> Value {
        let found = Explained::outliers(&self.0.finish(), "handle").json();
        let summary = found["summary"].as_str().unwrap();
        assert!(!summary.contains("innocent"), "{summary}");
        found
    }
}

/// Checks the root cause's thread, activity, function and milliseconds.
#[track_caller]
fn assert_root(found: &Value, tid: u32, activity: &str, function: &str, ms: u64) {
    let root = &found["root_cause"];
    let rounded = (root["ns"].as_u64().unwrap() + 500_000) / 1_000_000;
    assert_eq!(
        json!([root["tid"], root["activity"], root["function"], rounded]),
        json!([tid, activity, function, ms]),
        "{}",
        found["summary"]
    );
}

/// The threads of the critical path.
fn tids(found: &Value) -> Vec<u32> {
    let hops = items(&found["critical_path"]).iter();
    hops.map(|hop| hop["tid"].as_u64().unwrap() as u32)
        .collect()
}

#[track_caller]
fn assert_says(found: &Value, words: &[&str], never: &[&str]) {
    let summary = found["summary"].as_str().unwrap();
    assert!(words.iter().all(|it| summary.contains(it)), "{summary}");
    assert!(!never.iter().any(|it| summary.contains(it)), "{summary}");
}
