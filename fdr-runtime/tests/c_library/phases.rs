//! Cycles and phases.

use std::collections::BTreeMap;

use fdr_analysis::phases::Phases;
use fdr_indexer::overlap::{self, Coverage};
use pretty_assertions::assert_eq;

use crate::support::phases::{built, check_mistakes, outline};

#[test]
fn mistakes_are_reported_and_explicit_times_are_kept() {
    check_mistakes("./program blunder", "own.fdr");
}

#[test]
fn an_open_phase_lasts_until_the_snapshot_only_while_recording() {
    let scratch = built();
    scratch.ok("./program hang");
    let [running, stopped] = ["running.fdr", "own.fdr"].map(|name| {
        assert_eq!(outline(&scratch, name), ["stuck?: stuck?"]);
        let log = scratch.log(name);
        log.clock()
            .nanoseconds(Phases::of(&log).cycles[0].elapsed_ticks())
    });
    assert!(running > 4_900_000 && stopped == 0, "{running} {stopped}");
}

#[test]
fn overlapping_snapshots_count_each_phase_once() {
    let scratch = built();
    scratch.ok("./program serve straddle serve hang");
    for names in [
        ["early.fdr", "running.fdr", "own.fdr"],
        ["own.fdr", "early.fdr", "early.fdr"],
    ] {
        let logs = names.map(|name| scratch.log(name));
        let shares = overlap::partition(&logs.each_ref().map(Coverage::of));
        let mut counts = BTreeMap::new();
        for (log, share) in logs.into_iter().zip(&shares) {
            let log = log.keep_partition(share, false).unwrap();
            for phase in Phases::of(&log).cycles.iter().flat_map(|it| &it.phases) {
                *counts
                    .entry((phase.name.to_string(), phase.unfinished))
                    .or_insert(0) += 1;
            }
        }
        let wanted = [
            ("mark", false, 6),
            ("remark", false, 6),
            ("straddling", false, 1),
            ("stuck", true, 1),
            ("weak references", false, 6),
        ];
        let wanted = wanted.map(|(name, is_open, count)| ((name.to_owned(), is_open), count));
        assert_eq!(counts, BTreeMap::from(wanted), "{names:?}");
    }
}
