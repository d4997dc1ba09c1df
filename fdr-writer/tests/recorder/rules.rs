//! Rules and patterns in the embedded writer, under a scripted clock.

use std::path::Path;
use std::time::Duration;

use fdr_writer::Error;
use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::processes::as_program;
use crate::*;

const LIMIT: u64 = 1000;
const SECOND: u64 = 1_000_000_000;

/// Makes `leaves` calls, and takes `ticks`.
#[trace]
fn request(ticks: u64, leaves: u64) {
    TICK.set(TICK.get() + ticks);
    (0..leaves).for_each(|_| leaf());
}

/// Runs `work` under a rule, and returns the snapshots and the log after them.
fn with_rule(config: Config, work: impl FnOnce()) -> (Vec<Log>, Log) {
    let folder = tempfile::tempdir().unwrap();
    let config = config.snapshot_when("request", Duration::from_nanos(LIMIT));
    let _turn = record(scripted(config).snapshot_path(folder.path().join("app.fdr")));
    work();
    fdr_writer::stop();
    (snapshots(&folder.path().join("app")), Log::snapshot())
}

fn snapshots(stem: &Path) -> Vec<Log> {
    let files =
        (1..).map_while(|number| std::fs::read(stem.with_extension(format!("{number}.fdr"))).ok());
    files.map(|bytes| Log::parse(&bytes)).collect()
}

/// Each trigger's duration, and whether it is cut short.
fn triggers(logs: &[Log]) -> Vec<(u64, bool)> {
    logs.iter().flat_map(|log| log.triggers.clone()).collect()
}

/// It has a tick to itself. Otherwise its buffers would seem to belong to a neighbouring call, and use up the pins.
fn wrap_the_ring() {
    TICK.set(TICK.get() + 1);
    (0..2000).for_each(numbered);
    TICK.set(TICK.get() + 1);
}

#[test]
fn only_a_call_over_the_limit_triggers_and_distant_ones_do_not_share() {
    let (logs, last) = with_rule(roomy(), || {
        [LIMIT, LIMIT + 1, 5, SECOND, 2 * SECOND]
            .into_iter()
            .for_each(|ticks| request(ticks, 1))
    });
    assert_eq!(
        triggers(&logs),
        [(LIMIT + 1, false), (SECOND, false), (2 * SECOND, false)]
    );
    assert_eq!(logs.len(), 3);
    assert_eq!(logs[1].reason, "by rule request>1us: a call took 1.0s");
    assert_eq!(last.missed_triggers, 0);
}

#[test]
fn calls_that_share_a_snapshot_are_whole_though_the_ring_wraps_between_them() {
    let (logs, _) = with_rule(tiny(32), || {
        for _ in 0..3 {
            wrap_the_ring();
            request(2 * LIMIT, 80);
        }
        wrap_the_ring();
    });
    assert_eq!(triggers(&logs), [(2 * LIMIT, false); 3]);
    let whole = format!("+request {}-request", "+leaf -leaf ".repeat(80));
    for log in &logs {
        assert!(log.story().matches(&whole).count() >= log.triggers.len());
    }
}

#[test]
fn a_call_whose_start_is_overwritten_is_cut_short() {
    let (logs, _) = with_rule(tiny(8), || request(2 * LIMIT, 1000));
    assert_eq!(triggers(&logs), [(2 * LIMIT, true)]);
}

#[test]
fn beyond_the_limit_triggers_are_counted_and_pin_nothing() {
    let (logs, last) = with_rule(tiny(8).max_snapshots(2), || {
        (0..5).for_each(|_| request(SECOND, 1))
    });
    assert_eq!((logs.len(), last.missed_triggers), (2, 3));
    let (logs, last) = with_rule(tiny(8).max_snapshots(0), || {
        request(SECOND, 1);
        wrap_the_ring();
    });
    assert_eq!((logs.len(), last.missed_triggers), (0, 1));
    assert!(!last.story().contains("request"));
}

#[test]
fn under_a_disk_budget_the_snapshots_rotate_beyond_the_default_limit() {
    const BUDGET: u64 = 32 << 10;
    let folder = tempfile::tempdir().unwrap();
    let config = tiny(8)
        .snapshot_when("request", Duration::from_nanos(LIMIT))
        .snapshot_path(folder.path().join("app.fdr"))
        .disk_budget(BUDGET);
    let _turn = record(scripted(config));
    for number in 1..=60 {
        request(SECOND, 1);
        // The saver may have few snapshots waiting. A later one makes it take this one at once.
        let earlier = folder
            .path()
            .join(format!("app.{}.fdr", (number - 2).max(1)));
        repeat_until(|| {
            std::thread::sleep(Duration::from_millis(1));
            earlier.exists()
        });
    }
    fdr_writer::stop();
    let files = std::fs::read_dir(folder.path()).unwrap();
    let sizes = files.map(|file| file.unwrap().metadata().unwrap().len());
    assert!((BUDGET / 2..=BUDGET).contains(&sizes.sum()));
    assert!(folder.path().join("app.60.fdr").exists());
    assert!(!folder.path().join("app.1.fdr").exists());
}

#[test]
fn a_trigger_just_before_the_exit_is_saved() {
    let (folder, output) = as_program(|| {
        scripted(roomy())
            .snapshot_when("request", Duration::from_nanos(LIMIT))
            .snapshot_when("absent", Duration::ZERO)
            .start();
        request(SECOND, 1);
    });
    assert_eq!(
        triggers(&snapshots(&folder.path().join("slow"))),
        [(SECOND, false)]
    );
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("no function that ran matches `absent`")
    );
}

#[test]
fn patterns_choose_the_functions_and_a_rule_keeps_its_own() {
    let (_, last) = with_rule(
        roomy()
            .only("l*")
            .only("numbered")
            .skip("numb*")
            .skip("request"),
        || {
            request(1, 1);
            numbered(1);
        },
    );
    assert_eq!(
        (last.story().as_str(), last.counts()),
        ("+request +leaf -leaf -request", [4, 0, 0])
    );
    let _turn = take_turn();
    assert!(matches!(
        roomy().skip("").try_start(),
        Err(Error::Pattern { .. })
    ));
}

#[test]
fn a_budget_that_cannot_work_is_refused() {
    let _turn = take_turn();
    let budget = || Config::new().overhead_percent(5.0);
    for (config, words) in [
        (Config::new().overhead_percent(0.0), "from 0.1% to 1000%"),
        (Config::new().keep("main"), "without one"),
        (budget().no_control(), "live control"),
        (budget().min_duration(Duration::from_micros(1)), "minimum"),
        (budget().clock(|| 0, 1), "real clock"),
    ] {
        let error = config.try_start().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
