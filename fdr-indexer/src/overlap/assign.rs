//! Turns the extents of logs into their shares.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::coverage::{Coverage, Interval};
use crate::clock::TickRanges;
use crate::threads::{CallKey, Partition, Track};

/// A time that one log keeps, and the calls that are open around it.
struct Piece {
    log: usize,
    from: u64,
    to: u64,
    open_before: Vec<CallKey>,
    open_after: Vec<CallKey>,
}

/// What each of these logs keeps. It is empty for one that has nothing in common with another.
pub fn partition(extents: &[Coverage]) -> Vec<Partition> {
    let mut tracks = BTreeMap::<_, Vec<usize>>::new();
    let ends = Vec::from_iter(extents.iter().map(|extent| {
        let intervals = extent.tracks.values().flatten();
        intervals.map(|interval| interval.last).max()
    }));
    for (log, run) in runs(extents).into_iter().enumerate() {
        for &track in extents[log].tracks.keys() {
            tracks.entry((run, track)).or_default().push(log);
        }
    }
    let (mut shares, mut numbered) = (vec![Partition::new(); extents.len()], 0);
    for ((_, track), logs) in tracks.into_iter().filter(|(_, logs)| logs.len() > 1) {
        // Only logs with the same filter can stand in for each other.
        let mut peers = BTreeMap::<_, Vec<_>>::new();
        for &log in &logs {
            let intervals = beyond_fuller_logs(extents, log, &logs, track).into_iter();
            let all = peers.entry(&extents[log].filter).or_default();
            all.extend(intervals.map(|interval| (log, interval)));
        }
        let pieces = Vec::from_iter(peers.into_values().flat_map(|all| divide(all, &ends)));

        let mut kept = FxHashMap::<usize, TickRanges>::default();
        for piece in &pieces {
            let ranges = kept.entry(piece.log).or_default();
            ranges.push((piece.from, piece.to));
        }
        for &log in &logs {
            let ranges = kept.remove(&log).unwrap_or_default();
            let whole = extents[log].tracks[&track].iter();
            let mut whole = Vec::from_iter(whole.map(|it| (it.first, it.last)));
            whole.sort_unstable_by_key(|&(first, last)| (first, Reverse(last)));
            if ranges != whole {
                shares[log].entry(track).or_default().0 = Some(ranges);
            }
        }
        for (call, last, others) in shared_calls(&pieces) {
            for log in others.into_iter().chain([last]) {
                let calls = &mut shares[log].entry(track).or_default().1;
                calls.push((call, numbered, log != last));
            }
            numbered += 1;
        }
    }
    shares
}

/// The intervals of `log`, less the times of which one of `logs` has more calls.
fn beyond_fuller_logs(
    extents: &[Coverage],
    log: usize,
    logs: &[usize],
    track: Track,
) -> Vec<Interval> {
    let extent = &extents[log];
    let mut left = extent.tracks[&track].clone();
    if extent.filter.is_empty() {
        return left;
    }
    let others = logs.iter().map(|&other| &extents[other]);
    let fuller = others.filter(|other| other.filter.keeps_more_than(&extent.filter));
    for full in fuller.flat_map(|other| &other.tracks[&track]) {
        for it in std::mem::take(&mut left) {
            if it.last < full.first || it.first > full.last {
                left.push(it);
                continue;
            }
            if it.first < full.first {
                let open = extent.passing(&full.open_before_first, u64::MAX);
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
                    open_before_first: extent.passing(&full.open_after_last, full.last),
                    ..it
                });
            }
        }
    }
    left
}

/// Gives each time to one of the intervals that hold it. `ends` has the last tick of each log.
fn divide(mut intervals: Vec<(usize, Interval)>, ends: &[Option<u64>]) -> Vec<Piece> {
    // Of equal intervals, the latest snapshot's is kept, so that threads stay together.
    intervals.sort_by_key(|(log, it)| (it.first, Reverse((it.last, ends[*log])), *log));
    let mut kept: Vec<(&Interval, Piece)> = Vec::new();
    for (log, interval) in &intervals {
        let mut piece = Piece {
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
            piece.from = earlier.seam(interval.first.max(before.from));
            piece.open_before = earlier.open_before_last.clone();
            piece.open_before.retain(|&(start, _)| start < piece.from);
            before.to = piece.from.saturating_sub(1);
            before.open_after = piece.open_before.clone();
        }
        kept.push((interval, piece));
    }
    let pieces = kept.into_iter().map(|(_, piece)| piece);
    pieces.filter(|piece| piece.from <= piece.to).collect()
}

/// In order, each call that has parts in several logs, with the log of its last part and the others.
fn shared_calls(pieces: &[Piece]) -> Vec<(CallKey, usize, BTreeSet<usize>)> {
    let mut calls = BTreeMap::<CallKey, (&Piece, BTreeSet<usize>)>::new();
    for piece in pieces {
        for &call in &piece.open_before {
            let (last, _) = calls.entry(call).or_insert((piece, BTreeSet::new()));
            if piece.from > last.from {
                *last = piece;
            }
        }
    }
    for piece in pieces {
        for call in &piece.open_after {
            if let Some((_, others)) = calls.get_mut(call).filter(|it| it.0.log != piece.log) {
                others.insert(piece.log);
            }
        }
    }
    let shared = calls.into_iter().filter(|(_, it)| !it.1.is_empty());
    Vec::from_iter(shared.map(|(call, (last, others))| (call, last.log, others)))
}

/// For each log, the first of the logs that are linked to it by common records.
fn runs(extents: &[Coverage]) -> Vec<usize> {
    fn root(links: &mut [usize], mut log: usize) -> usize {
        while links[log] != log {
            links[log] = links[links[log]];
            log = links[log];
        }
        log
    }
    let mut links = Vec::from_iter(0..extents.len());
    let mut seen = FxHashMap::default();
    for (log, extent) in extents.iter().enumerate() {
        for &fingerprint in &extent.fingerprints {
            let other = *seen.entry(fingerprint).or_insert(log);
            let (one, other) = (root(&mut links, log), root(&mut links, other));
            links[one.max(other)] = one.min(other);
        }
    }
    (0..links.len()).map(|log| root(&mut links, log)).collect()
}
