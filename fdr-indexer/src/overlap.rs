//! Divides what snapshots of one run have in common, so that each record counts in one of them.
//!
//! An [`Extent`] is small and outlives its log. [`shares`] turns the extents of any logs into a [`Share`] for
//! each, which [`Log::keep_share`] applies. Logs are of one run if they hold the same block or side record:
//! equal pids and times would not tell two containers apart.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use fdr_format::Extension;
use fdr_format::extension::OpenCalls;
use rustc_hash::FxHashMap;

use crate::calls::{Pairer, Stack};
use crate::error::Error;
use crate::log::Log;
use crate::segment::Segment;
use crate::side::{ThreadKey, TickRanges};
use crate::steps::{Action, Steps};
use crate::thread::Thread;

/// A thread, and one of the kinds of record below.
pub type Track = (ThreadKey, u8);

const CALLS: u8 = 0;
const PHASES: u8 = 1;
/// Phases that were open when the log was written.
const OPEN_PHASES: u8 = 2;
/// Samples have this plus their kind.
const SAMPLES: u8 = 3;

/// For each track that a log does not keep whole, the first and last ticks of the parts that it keeps.
pub type Share = BTreeMap<Track, TickRanges>;

/// Which times of which threads a log holds.
#[derive(Default)]
pub struct Extent {
    /// Hashes of some records, by which other logs of the run are known.
    fingerprints: Vec<u64>,
    tracks: BTreeMap<Track, Vec<Interval>>,
}

/// A time of which a log has all of a track's records.
struct Interval {
    first: u64,
    last: u64,
    /// When the calls began that are open just before `last`, outermost first.
    open_since: Vec<u64>,
}

impl Extent {
    /// Empty for a log that our recorder did not write on a real clock.
    pub fn of(log: &Log) -> Self {
        if log
            .snapshot()
            .is_none_or(|it| it.unix_nanoseconds.is_none())
        {
            return Self::default();
        }
        let blocks = log.listed.iter().map(|segment| &segment.block);
        let blocks = blocks.filter(|block| !block.is_tables).filter_map(|block| {
            let thread = (block.pid, block.tid, block.own?.incarnation);
            Some(fingerprint((thread, CALLS), block.first_tick?))
        });
        let mut extent = Self {
            fingerprints: blocks.collect(),
            tracks: BTreeMap::new(),
        };
        for thread in log.threads() {
            let unbroken = thread.segments.chunk_by(|_, next| !next.gap_before);
            let intervals = unbroken.map(|segments| Interval::of(thread, segments));
            (extent.tracks).insert((thread.key(), CALLS), intervals.collect());
        }
        extent.add_side_records(log);
        extent
    }

    fn add_side_records(&mut self, log: &Log) {
        /// About this many fingerprints are kept each time the distance from an end of the records doubles.
        const DENSITY: usize = 16;
        let mut hashes = [Vec::new(), Vec::new()];
        for (track, tick) in log.side_records().filter_map(|record| locate(&record)) {
            let intervals = self.tracks.entry(track).or_default();
            match intervals.first_mut() {
                Some(it) => (it.first, it.last) = (it.first.min(tick), it.last.max(tick)),
                None => intervals.push(Interval {
                    first: tick,
                    last: tick,
                    open_since: Vec::new(),
                }),
            }
            hashes[usize::from(track.1 >= SAMPLES)].push(fingerprint(track, tick));
        }
        // The latest log has the phases that are still open, and the others as finished.
        let phases =
            (self.tracks.iter()).filter(|(track, _)| matches!(track.1, PHASES | OPEN_PHASES));
        for (thread, last) in Vec::from_iter(phases.map(|(track, it)| (track.0, it[0].last))) {
            let open = self.tracks.entry((thread, OPEN_PHASES)).or_default();
            *open = vec![Interval {
                first: 0,
                last: open.first().map_or(last, |it| it.last.max(last)),
                open_since: Vec::new(),
            }];
        }
        // Snapshots overlap at their ends, where the same hashes pass this test in both.
        for hashes in hashes {
            let kept = hashes.iter().enumerate().filter(|&(index, hash)| {
                let distance = index.min(hashes.len() - 1 - index);
                hash.leading_zeros() >= (distance / DENSITY + 1).ilog2()
            });
            self.fingerprints.extend(kept.map(|(_, hash)| hash));
        }
    }
}

impl Interval {
    fn of(thread: &Thread, segments: &[Segment]) -> Self {
        let (first, segment) = (segments[0].first_tick(), &segments[segments.len() - 1]);
        // Our blocks list the calls that are open, so the last one is enough.
        let mut pairer = Pairer::resume(thread, Stack::new(), &mut ());
        let ticks = Steps::new(segment).map(|step| step.last_tick());
        let last = ticks.fold(first, u64::max);
        // A later log may have more records of the last tick, so that tick is never this log's.
        let before_last = Steps::new(segment).map_while(|step| match step.action {
            Action::Gap | Action::OpenCalls(_) => Some(step),
            _ => step.split(|tick| tick < last).0,
        });
        before_last.for_each(|step| pairer.apply(segment, step, &mut ()));
        let (depth, listed) = pairer.stack.to_list();
        let open = OpenCalls::new(depth, &listed).iter();
        Self {
            first,
            last,
            open_since: open.map(|call| call.start_tick).collect(),
        }
    }

    /// The tick from which an overlapping interval takes over that begins at `next` and ends later. No call that
    /// either of them holds whole is split.
    fn seam(&self, next: u64) -> u64 {
        let mut open = self.open_since.iter().copied();
        open.find(|&start| start >= next).unwrap_or(self.last)
    }
}

fn fingerprint(track: Track, tick: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (track, tick).hash(&mut hasher);
    hasher.finish()
}

/// The track and the tick of a sample or a phase.
fn locate(record: &Extension<'_>) -> Option<(Track, u64)> {
    let kind = match record {
        Extension::Sample(sample) => SAMPLES + sample.kind as u8,
        Extension::Phase(phase) if phase.unfinished => OPEN_PHASES,
        Extension::Phase(_) => PHASES,
        _ => return None,
    };
    let place = record.place()?;
    let thread = (place.pid, place.tid, place.incarnation);
    Some(((thread, kind), place.last_tick))
}

/// Whether a side record is part of `share`.
pub(crate) fn holds(share: &Share, record: &Extension<'_>) -> bool {
    let Some((track, tick)) = locate(record) else {
        return true;
    };
    let kept = share.get(&track);
    kept.is_none_or(|kept| kept.iter().any(|&(from, to)| (from..=to).contains(&tick)))
}

/// For each log, the first of the logs that are linked to it by common records.
fn runs(extents: &[Extent]) -> Vec<usize> {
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

/// What each of these logs keeps. It is empty for one that overlaps no other.
pub fn shares(extents: &[Extent]) -> Vec<Share> {
    let mut tracks = BTreeMap::<_, Vec<(usize, &Interval)>>::new();
    let ends = Vec::from_iter(extents.iter().map(|extent| {
        let intervals = extent.tracks.values().flatten();
        intervals.map(|interval| interval.last).max()
    }));
    for (log, run) in runs(extents).into_iter().enumerate() {
        for (&track, intervals) in &extents[log].tracks {
            let all = tracks.entry((run, track)).or_default();
            all.extend(intervals.iter().map(|interval| (log, interval)));
        }
    }
    let mut shares = vec![Share::new(); extents.len()];
    for ((_, track), mut intervals) in tracks {
        // Of equal intervals, the latest snapshot's is kept, so that threads stay together.
        intervals.sort_by_key(|&(log, it)| (it.first, Reverse((it.last, ends[log])), log));
        let mut kept: Vec<(usize, &Interval, (u64, u64))> = Vec::new();
        for &(log, interval) in &intervals {
            let mut from = interval.first;
            // A log whose clock steps back may overlap itself.
            let before = kept.last_mut().filter(|before| before.0 != log);
            if let Some((_, before, range)) = before.filter(|it| it.1.last >= interval.first) {
                if before.last >= interval.last {
                    shares[log].entry(track).or_default();
                    continue;
                }
                from = before.seam(interval.first.max(range.0));
                range.1 = from.saturating_sub(1);
            }
            kept.push((log, interval, (from, interval.last)));
        }
        for &(log, interval, range) in &kept {
            if range != (interval.first, interval.last) {
                shares[log].entry(track).or_default();
            }
        }
        for (log, _, range) in kept.into_iter().filter(|(.., (from, to))| from <= to) {
            if let Some(ranges) = shares[log].get_mut(&track) {
                ranges.push(range);
            }
        }
    }
    shares
}

impl Log {
    /// Drops what other logs count. With `only_calls`, samples and phases stay, as in a [`Filter`](crate::Filter).
    #[doc(hidden)]
    pub fn keep_share(mut self, share: &Share, only_calls: bool) -> Result<Self, Error> {
        if !share.is_empty() {
            self.keep_windows(|thread| share.get(&(thread.key(), CALLS)))?;
            if !only_calls {
                self.side.share = Some(share.clone().into());
            }
        }
        Ok(self)
    }
}
