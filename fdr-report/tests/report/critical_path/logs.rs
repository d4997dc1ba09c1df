//! Logs that are large, or that overlap.

use fdr_report::explain::Choice;
use fdr_report::input::Cut;

use super::*;

#[test]
fn a_call_with_more_waits_than_are_kept_still_has_its_cause() {
    const WAITS: u64 = 265_000;
    let call = START..START + 100 * WAITS;
    let mut scene = Scene::of(20, 10, std::slice::from_ref(&call));
    for start in call.step_by(100) {
        scene.wait(VICTIM, "handle", start..start + 90, WaitKind::Sync, 0);
    }
    assert_says(&scene.explain(), &["fdatasync on /data/12.log"], &[]);
}

#[test]
fn overlapping_snapshots_give_the_cause_that_one_gives() {
    let snapshot = |is_later| {
        let mut scene = Scene::victim_waits(WaitKind::Lock, LOCK);
        scene.syncs(A, START - 500..END - 1000);
        scene.release(A, "start_thread worker", END - 20);
        if is_later {
            scene.calls(VICTIM, &[(END + 100, 1), (END + 110, -1)]);
            scene.syncs(A, END + 10..END + 200);
        }
        scene.0.finish()
    };
    let (earlier, later) = (snapshot(false), snapshot(true));
    for logs in [[&earlier[..], &later], [&later, &earlier]] {
        let found = Explained::of(&logs, "handle", Cut::default(), Choice::Outliers).json();
        assert_root(&found, A, "blocked", "compact", 79);
    }
}
