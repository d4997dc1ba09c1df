//! The waits, wake-ups and samples that lie in the calls to be explained, by thread and by object.
//!
//! This is all that the walk knows of what a track is.

use std::ops::Range;

use fdr_indexer::{Extension, LogSet, Sample, SampleKind, Wait, WaitKind, Wake};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chain::Track;
use super::names::Stack;

/// Bounds the memory. Beyond it, the least important intervals are given up.
const MAX_RECORDS: usize = 1 << 18;

/// A time on one track.
#[derive(Clone, Debug)]
pub(crate) struct Interval {
    pub track: Track,
    pub ticks: Range<u64>,
}

/// The key of a thread. Holders and preempting threads come without an incarnation.
pub(crate) fn track(log: usize, pid: u32, tid: u32) -> Track {
    Track::new(log, (pid, tid, 0))
}

/// Whether a thread with nothing to do would wait like this.
pub(super) fn is_idle(kind: WaitKind) -> bool {
    use WaitKind::{Condition, Futex, Poll, Read, Semaphore};
    matches!(kind, Condition | Futex | Poll | Read | Semaphore)
}

/// One thread's records, each list in order of time.
#[derive(Default)]
pub(super) struct TrackRecords<'a> {
    /// They do not overlap.
    pub waits: Vec<Wait<'a>>,
    pub wakes: Vec<Wake<'a>>,
    pub samples: Vec<Sample<'a>>,
    pub faults: Vec<Sample<'a>>,
    /// When the waits that begin with yields came to their futex, by their start.
    pub parked_at: FxHashMap<u64, u64>,
    pub incarnation: u64,
    /// The earliest sign of the thread in the whole log.
    pub first_tick: Option<u64>,
    /// The end of its earliest wait for work in the whole log.
    pub first_idle_tick: Option<u64>,
    /// The log has all of its context switches, so it did not exist before its first sign.
    pub has_all_switches: bool,
}

impl TrackRecords<'_> {
    fn seen(&mut self, tick: u64, incarnation: u64) {
        self.first_tick = Some(tick.min(self.first_tick.unwrap_or(tick)));
        self.incarnation = self.incarnation.max(incarnation);
    }
}

/// The union of some intervals in each log.
struct Windows(Vec<(usize, u64, u64)>);

impl Windows {
    fn of(intervals: &[Interval]) -> Self {
        let window = |it: &Interval| (it.track.log, it.ticks.start, it.ticks.end);
        let mut windows = Vec::from_iter(intervals.iter().map(window));
        windows.sort_unstable();
        windows.dedup_by(|next, last| {
            let overlaps = next.0 == last.0 && next.1 <= last.2;
            if overlaps {
                last.2 = last.2.max(next.2);
            }
            overlaps
        });
        Self(windows)
    }

    fn touch(&self, log: usize, first: u64, last: u64) -> bool {
        let next = self.0.partition_point(|it| (it.0, it.2) < (log, first));
        self.0
            .get(next)
            .is_some_and(|it| it.0 == log && it.1 <= last)
    }
}

/// All ticks are on the logs' common clock.
pub(super) struct Records<'a> {
    pub tracks: FxHashMap<Track, TrackRecords<'a>>,
    /// By log: waits that ended earlier are missing.
    pub kept_from: Vec<u64>,
    /// Those whose records are kept.
    pub intervals: Vec<Interval>,
    /// There was room only for the end of the first.
    pub is_excerpt: bool,
    windows: Windows,
    count: usize,
}

impl<'a> Records<'a> {
    /// `intervals` are in order of importance.
    pub(super) fn of(logs: &'a LogSet, intervals: Vec<Interval>) -> Self {
        let mut records = Self {
            tracks: FxHashMap::default(),
            kept_from: vec![0; logs.logs().len()],
            windows: Windows::of(&intervals),
            intervals,
            is_excerpt: false,
            count: 0,
        };
        (0..logs.logs().len()).for_each(|log| records.read(logs, log));
        for own in records.tracks.values_mut() {
            own.waits.sort_by_key(|wait| wait.start_tick);
            // A signal handler may wait inside a wait, and an open wait may have several records.
            let mut covered = 0;
            own.waits.retain_mut(|wait| {
                wait.start_tick = wait.start_tick.max(covered);
                covered = covered.max(wait.end_tick);
                wait.start_tick < wait.end_tick
            });
            own.wakes.sort_by_key(|wake| wake.tick);
            own.samples.sort_by_key(|sample| sample.tick);
            own.faults.sort_by_key(|sample| sample.tick);
        }
        records
    }

    fn read(&mut self, logs: &'a LogSet, index: usize) {
        let (log, common) = (&logs.logs()[index], |tick| logs.common_tick(index, tick));
        let (losses, mut oldest) = (log.losses(), u64::MAX);
        for record in log.side_records() {
            let Some(it) = record.thread_interval() else {
                continue;
            };
            let (first, last) = (common(it.first_tick), common(it.last_tick));
            let is_wanted = match record {
                Extension::Wait(_) | Extension::Wake(_) => {
                    oldest = oldest.min(last);
                    true
                }
                Extension::Sample(it) => it.kind == SampleKind::Cpu || it.kind.is_fault(),
                _ => false,
            };
            let is_kept = is_wanted && self.admit(index, first, last);
            let own = self.entry(index, it.pid, it.tid);
            own.seen(first, it.incarnation);
            match record {
                Extension::Wait(mut wait) => {
                    (wait.start_tick, wait.end_tick) = (first, last);
                    if is_idle(wait.kind) {
                        own.first_idle_tick = Some(last.min(own.first_idle_tick.unwrap_or(last)));
                    }
                    own.waits.extend(is_kept.then_some(wait));
                }
                Extension::Wake(mut wake) if is_kept => {
                    wake.tick = first;
                    own.wakes.push(wake);
                }
                Extension::Sample(mut sample) if is_kept => {
                    sample.tick = first;
                    let list = if sample.kind.is_fault() {
                        &mut own.faults
                    } else {
                        &mut own.samples
                    };
                    list.push(sample);
                }
                Extension::Stretch(_) => {
                    own.has_all_switches =
                        losses.overwritten_switches == 0 && losses.dropped_switches == 0;
                }
                _ => {}
            }
        }
        if losses.overwritten_waits > 0 {
            self.kept_from[index] = self.kept_from[index].max(oldest);
        }
        for thread in log.threads() {
            let own = self.entry(index, thread.pid(), thread.tid());
            let first = thread
                .calls()
                .next()
                .map_or(0, |call| common(call.start_tick));
            own.seen(first, thread.incarnation());
        }
    }

    fn entry(&mut self, log: usize, pid: u32, tid: u32) -> &mut TrackRecords<'a> {
        self.tracks.entry(track(log, pid, tid)).or_default()
    }

    /// Whether to keep a record of this time. Makes room for it.
    fn admit(&mut self, log: usize, first: u64, last: u64) -> bool {
        if self.count >= MAX_RECORDS {
            while self.count > MAX_RECORDS * 3 / 4 {
                self.shrink();
            }
        }
        let is_kept = self.windows.touch(log, first, last);
        self.count += usize::from(is_kept);
        is_kept
    }

    /// Gives up half of the intervals, or the first half of the only one.
    fn shrink(&mut self) {
        if let [Interval { track, ticks }] = &self.intervals[..] {
            self.is_excerpt = true;
            let from = &mut self.kept_from[track.log];
            *from = ticks.start.max(*from).midpoint(ticks.end).saturating_add(1);
            let rest = (*from < ticks.end).then_some((track.log, *from, ticks.end));
            self.windows = Windows(Vec::from_iter(rest));
        } else {
            self.intervals.truncate(self.intervals.len().div_ceil(2));
            self.windows = Windows::of(&self.intervals);
        }
        self.count = 0;
        for (track, own) in &mut self.tracks {
            let touch = |first, last| self.windows.touch(track.log, first, last);
            own.waits.retain(|it| touch(it.start_tick, it.end_tick));
            own.wakes.retain(|it| touch(it.tick, it.tick));
            own.samples.retain(|it| touch(it.tick, it.tick));
            own.faults.retain(|it| touch(it.tick, it.tick));
            self.count += own.waits.len() + own.wakes.len() + own.samples.len() + own.faults.len();
        }
    }

    pub(super) fn stacks(&self) -> FxHashSet<Stack<'a>> {
        let stacks = self.tracks.iter().flat_map(|(track, own)| {
            let waits = own.waits.iter().map(|it| it.frames);
            let samples = own.samples.iter().chain(&own.faults).map(|it| it.frames);
            let all = waits.chain(own.wakes.iter().map(|it| it.frames));
            all.chain(samples).map(|frames| (track.log, frames))
        });
        stacks.collect()
    }

    /// The track's waits that overlap `ticks`.
    pub(super) fn waits(&self, track: Track, ticks: &Range<u64>) -> &[Wait<'a>] {
        let all = self.tracks.get(&track).map_or(&[][..], |own| &own.waits);
        let rest = &all[all.partition_point(|it| it.end_tick <= ticks.start)..];
        &rest[..rest.partition_point(|it| it.start_tick < ticks.end)]
    }

    pub(super) fn wakes(&self, track: Track, ticks: &Range<u64>) -> &[Wake<'a>] {
        let all = self.tracks.get(&track).map_or(&[][..], |own| &own.wakes);
        within(all, ticks, |it| it.tick)
    }

    pub(super) fn samples(&self, track: Track, ticks: &Range<u64>) -> &[Sample<'a>] {
        let all = self.tracks.get(&track).map_or(&[][..], |own| &own.samples);
        within(all, ticks, |it| it.tick)
    }

    pub(super) fn fault(&self, track: Track, tick: u64) -> Option<&Sample<'a>> {
        let all = &self.tracks.get(&track)?.faults;
        all.get(all.partition_point(|it| it.tick < tick))
            .or(all.last())
    }

    /// The track with its incarnation, by which its name is found.
    pub(super) fn identify(&self, track: Track) -> Track {
        let incarnation = self.tracks.get(&track).map_or(0, |own| own.incarnation);
        Track {
            incarnation,
            ..track
        }
    }
}

/// The items that lie in `ticks`, of some that are in order.
pub(super) fn within<'i, T>(all: &'i [T], ticks: &Range<u64>, tick: impl Fn(&T) -> u64) -> &'i [T] {
    let rest = &all[all.partition_point(|it| tick(it) < ticks.start)..];
    &rest[..rest.partition_point(|it| tick(it) < ticks.end)]
}
