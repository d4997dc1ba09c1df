//! Which times of which threads a log holds, and the hashes that match it with other logs of its run.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use fdr_format::Extension;

use crate::blocks::BlockRef;
use crate::calls::{Pairer, Stack};
use crate::log::Log;
use crate::steps::{Action, Steps};
use crate::tables::RecordFilter;
use crate::threads::{
    CALLS, CallKey, OPEN_PHASES, OPEN_WAITS, PHASES, SAMPLES, Thread, Track, WAITS, track_and_tick,
};

/// Which times of which threads a log holds.
#[derive(Default)]
pub struct Coverage {
    /// Hashes of some records, by which logs of one run are matched.
    pub(super) fingerprints: Vec<u64>,
    pub(super) tracks: BTreeMap<Track, Vec<Interval>>,
    /// Which calls a filtered copy keeps. It is empty for any other log.
    pub(super) filter: RecordFilter,
    /// That filter in the log's ticks and function ids.
    min_ticks: u64,
    functions: Vec<u32>,
}

/// A time of which a log has all of a track's records that pass its filter.
#[derive(Clone, Default)]
pub(super) struct Interval {
    pub first: u64,
    pub last: u64,
    /// The calls that are open at these three points, outermost first.
    pub open_before_first: Vec<CallKey>,
    pub open_before_last: Vec<CallKey>,
    pub open_after_last: Vec<CallKey>,
}

impl Coverage {
    /// Empty for a log that our recorder did not write on a real clock.
    pub fn of(log: &Log) -> Self {
        let Some(written) = (log.snapshot()).and_then(|it| Some((it.tick, it.unix_nanoseconds?)))
        else {
            return Self::default();
        };
        let infos = log.file_blocks.iter().map(|block| &block.info);
        let infos = infos.filter(|info| !info.is_tables).filter_map(|info| {
            let thread = (info.pid, info.tid, info.block_start?.incarnation);
            Some(fingerprint((thread, CALLS), info.first_tick?))
        });
        let filter = log.tables.copy_filter.clone().unwrap_or_default();
        let functions = (filter.only.iter()).filter_map(|name| log.symbols().find(name).ok());
        let mut coverage = Self {
            fingerprints: infos.collect(),
            tracks: BTreeMap::new(),
            min_ticks: log.clock().ticks(filter.min_duration.as_nanos() as u64),
            functions: functions.collect(),
            filter,
        };
        for thread in log.threads() {
            let track = (thread.key(), CALLS);
            let unbroken = thread.blocks.chunk_by(|_, next| !next.gap_before);
            let intervals = Vec::from_iter(unbroken.map(|it| Interval::of(thread, it)));
            // Two snapshots may have only an open call in common, and a filtered copy and its source only
            // the time of writing.
            let open = (intervals.iter())
                .flat_map(|it| [it.open_before_first.first(), it.open_after_last.first()]);
            let hashes = open.flatten().map(|call| fingerprint(track, call));
            (coverage.fingerprints).extend(hashes.chain([fingerprint(track, written)]));
            coverage.tracks.insert(track, intervals);
        }
        coverage.add_side_records(log);
        coverage
    }

    /// Those of the calls that are `open` at `tick` which are sure to pass the log's filter.
    pub(super) fn passing(&self, open: &[CallKey], tick: u64) -> Vec<CallKey> {
        let is_selected =
            |function| self.filter.only.is_empty() || self.functions.contains(function);
        let selected = open
            .iter()
            .skip_while(|(_, function)| !is_selected(function));
        let long = selected.filter(|(start, _)| tick.saturating_sub(*start) >= self.min_ticks);
        long.copied().collect()
    }

    /// Makes the one interval of a track of side records hold these ticks.
    fn widen(&mut self, track: Track, first: u64, last: u64) {
        let intervals = self.tracks.entry(track).or_default();
        match intervals.first_mut() {
            Some(it) => (it.first, it.last) = (it.first.min(first), it.last.max(last)),
            None => intervals.push(Interval {
                first,
                last,
                ..Interval::default()
            }),
        }
    }

    fn add_side_records(&mut self, log: &Log) {
        /// About this many fingerprints are kept each time the distance from an end of the records doubles.
        const DENSITY: usize = 16;
        let mut hashes = [Vec::new(), Vec::new(), Vec::new()];
        for record in log.side_records() {
            let Some((track, tick)) = track_and_tick(&record) else {
                continue;
            };
            self.widen(track, tick, tick);
            if let Extension::Wait(wait) = record {
                // A log that saw the thread wait for longer has that wait again, finished or not.
                self.widen((track.0, OPEN_WAITS), wait.start_tick.min(tick), tick);
                hashes[2].push(fingerprint((track.0, WAITS), wait.start_tick));
            } else {
                hashes[usize::from(track.1 >= SAMPLES)].push(fingerprint(track, tick));
            }
        }
        // The latest log has the phases that are still open, and the others as finished.
        let phases =
            (self.tracks.iter()).filter(|(track, _)| matches!(track.1, PHASES | OPEN_PHASES));
        for (thread, last) in Vec::from_iter(phases.map(|(track, it)| (track.0, it[0].last))) {
            let open = self.tracks.entry((thread, OPEN_PHASES)).or_default();
            *open = vec![Interval {
                first: 0,
                last: open.first().map_or(last, |it| it.last.max(last)),
                ..Interval::default()
            }];
        }
        // Hashes are kept densely near both ends, where snapshots overlap. The choice depends on the hash,
        // so both snapshots keep the same ones.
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
    fn of(thread: &Thread, blocks: &[BlockRef]) -> Self {
        let (first, block) = (blocks[0].first_tick(), &blocks[blocks.len() - 1]);
        let ticks = Steps::new(block).map(|step| step.last_tick());
        let last = ticks.fold(first, u64::max);
        Self {
            first,
            last,
            open_before_first: open_calls(thread, &blocks[0], |_| false),
            // A later log may have more records of the last tick, so it owns that tick if they overlap.
            open_before_last: open_calls(thread, block, |tick| tick < last),
            open_after_last: open_calls(thread, block, |_| true),
        }
    }

    /// Another interval begins at `next`, inside this one, and ends later. This is the tick from which it
    /// takes over, chosen so that no call is split that either of them holds whole.
    pub(super) fn handover_tick(&self, next: u64) -> u64 {
        let mut starts = self.open_before_last.iter().map(|&(start, _)| start);
        starts.find(|&start| start >= next).unwrap_or(self.last)
    }
}

/// The calls that are open after a block's early records. Our blocks list the open calls, so one is enough.
fn open_calls(thread: &Thread, block: &BlockRef, is_early: impl Fn(u64) -> bool) -> Vec<CallKey> {
    let mut pairer = Pairer::resume(thread, Stack::new(), &mut ());
    let early = Steps::new(block).map_while(|step| match step.action {
        Action::Gap | Action::OpenCalls(_) => Some(step),
        _ => step.split(&is_early).0,
    });
    early.for_each(|step| pairer.apply(block, step, &mut ()));
    pairer.stack.open_calls().collect()
}

fn fingerprint(track: Track, record: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (track, record).hash(&mut hasher);
    hasher.finish()
}
