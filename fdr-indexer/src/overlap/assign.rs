//! Assigns each time of each thread to one of the logs that cover it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::coverage::{Coverage, Interval};
use crate::clock::TickRanges;
use crate::threads::{CallKey, Partition, Track};

/// A time that one log keeps, and the calls that are open around it.
struct OwnedInterval {
    log: usize,
    from: u64,
    to: u64,
    open_before: Vec<CallKey>,
    open_after: Vec<CallKey>,
}

/// What each of these logs keeps. It is empty for one that has nothing in common with another.
pub fn partition(coverages: &[Coverage]) -> Vec<Partition> {
    let mut tracks = BTreeMap::<_, Vec<usize>>::new();
    let ends = Vec::from_iter(coverages.iter().map(|coverage| {
        let intervals = coverage.tracks.values().flatten();
        intervals.map(|interval| interval.last).max()
    }));
    for (log, run) in runs(coverages).into_iter().enumerate() {
        for &track in coverages[log].tracks.keys() {
            tracks.entry((run, track)).or_default().push(log);
        }
    }
    let (mut partitions, mut numbered) = (vec![Partition::new(); coverages.len()], 0);
    for ((_, track), logs) in tracks.into_iter().filter(|(_, logs)| logs.len() > 1) {
        // Only logs with the same filter can replace each other.
        let mut peers = BTreeMap::<_, Vec<_>>::new();
        for &log in &logs {
            let intervals = not_in_less_filtered_logs(coverages, log, &logs, track).into_iter();
            let all = peers.entry(&coverages[log].filter).or_default();
            all.extend(intervals.map(|interval| (log, interval)));
        }
        let all_owned = Vec::from_iter(
            peers
                .into_values()
                .flat_map(|all| assign_intervals(all, &ends)),
        );

        let mut kept = FxHashMap::<usize, TickRanges>::default();
        for owned in &all_owned {
            let ranges = kept.entry(owned.log).or_default();
            ranges.push((owned.from, owned.to));
        }
        for &log in &logs {
            let ranges = kept.remove(&log).unwrap_or_default();
            let whole = coverages[log].tracks[&track].iter();
            let mut whole = Vec::from_iter(whole.map(|it| (it.first, it.last)));
            whole.sort_unstable_by_key(|&(first, last)| (first, Reverse(last)));
            if ranges != whole {
                partitions[log].entry(track).or_default().0 = Some(ranges);
            }
        }
        for (call, last, others) in shared_calls(&all_owned) {
            for log in others.into_iter().chain([last]) {
                let calls = &mut partitions[log].entry(track).or_default().1;
                calls.push((call, numbered, log != last));
            }
            numbered += 1;
        }
    }
    partitions
}

/// The intervals of `log`, without the times that one of `logs` covers with a weaker filter.
fn not_in_less_filtered_logs(
    coverages: &[Coverage],
    log: usize,
    logs: &[usize],
    track: Track,
) -> Vec<Interval> {
    let coverage = &coverages[log];
    let mut left = coverage.tracks[&track].clone();
    if coverage.filter.is_empty() {
        return left;
    }
    let others = logs.iter().map(|&other| &coverages[other]);
    let fuller = others.filter(|other| other.filter.keeps_more_than(&coverage.filter));
    for full in fuller.flat_map(|other| &other.tracks[&track]) {
        for it in std::mem::take(&mut left) {
            if it.last < full.first || it.first > full.last {
                left.push(it);
                continue;
            }
            if it.first < full.first {
                let open = coverage.passing(&full.open_before_first, u64::MAX);
                left.push(Interval {
                    last: full.first - 1,
                    open_before_last: open.clone(),
                    open_after_last: open,
                    ..it.clone()
                });
            }
            if it.last > full.last {
                left.push(Interval {
                    first: full.last + 1,
                    open_before_first: coverage.passing(&full.open_after_last, full.last),
                    ..it
                });
            }
        }
    }
    left
}

/// Gives each time to one of the intervals that hold it. `ends` has the last tick of each log.
fn assign_intervals(
    mut intervals: Vec<(usize, Interval)>,
    ends: &[Option<u64>],
) -> Vec<OwnedInterval> {
    // Of equal intervals, the latest snapshot's is kept, so that threads stay together.
    intervals.sort_by_key(|(log, it)| (it.first, Reverse((it.last, ends[*log])), *log));
    let mut kept: Vec<(&Interval, OwnedInterval)> = Vec::new();
    for (log, interval) in &intervals {
        let mut owned = OwnedInterval {
            log: *log,
            from: interval.first,
            to: interval.last,
            open_before: interval.open_before_first.clone(),
            open_after: interval.open_after_last.clone(),
        };
        // A log whose clock steps back may overlap itself.
        let before = kept.last_mut().filter(|(_, before)| before.log != *log);
        if let Some((earlier, before)) = before.filter(|it| it.0.last >= interval.first) {
            if earlier.last >= interval.last {
                continue;
            }
            owned.from = earlier.handover_tick(interval.first.max(before.from));
            owned.open_before = earlier.open_before_last.clone();
            owned.open_before.retain(|&(start, _)| start < owned.from);
            before.to = owned.from.saturating_sub(1);
            before.open_after = owned.open_before.clone();
        }
        kept.push((interval, owned));
    }
    let all_owned = kept.into_iter().map(|(_, owned)| owned);
    all_owned.filter(|owned| owned.from <= owned.to).collect()
}

/// In order, each call that has parts in several logs, with the log of its last part and the others.
fn shared_calls(all_owned: &[OwnedInterval]) -> Vec<(CallKey, usize, BTreeSet<usize>)> {
    let mut calls = BTreeMap::<CallKey, (&OwnedInterval, BTreeSet<usize>)>::new();
    for owned in all_owned {
        for &call in &owned.open_before {
            let (last, _) = calls.entry(call).or_insert((owned, BTreeSet::new()));
            if owned.from > last.from {
                *last = owned;
            }
        }
    }
    for owned in all_owned {
        for call in &owned.open_after {
            if let Some((_, others)) = calls.get_mut(call).filter(|it| it.0.log != owned.log) {
                others.insert(owned.log);
            }
        }
    }
    let shared = calls.into_iter().filter(|(_, it)| !it.1.is_empty());
    Vec::from_iter(shared.map(|(call, (last, others))| (call, last.log, others)))
}

/// For each log, the first of the logs that are linked to it by common records.
fn runs(coverages: &[Coverage]) -> Vec<usize> {
    fn root(links: &mut [usize], mut log: usize) -> usize {
        while links[log] != log {
            links[log] = links[links[log]];
            log = links[log];
        }
        log
    }
    let mut links = Vec::from_iter(0..coverages.len());
    let mut seen = FxHashMap::default();
    for (log, coverage) in coverages.iter().enumerate() {
        for &fingerprint in &coverage.fingerprints {
            let other = *seen.entry(fingerprint).or_insert(log);
            let (one, other) = (root(&mut links, log), root(&mut links, other));
            links[one.max(other)] = one.min(other);
        }
    }
    (0..links.len()).map(|log| root(&mut links, log)).collect()
}
