//! Matches waits with the wake-ups of their objects.

use std::ops::Range;

use fdr_indexer::{Wait, WaitKind, Wake, WakeKind};
use rustc_hash::FxHashMap;

use super::chain::Track;
use super::names::Names;
use super::records::{Records, track};
use crate::wakes::Wakes;

/// A wait, by its track and its start.
type WaitKey = (Track, u64);

pub(super) struct Wakers<'r, 'a> {
    /// By log.
    wakes: &'r [Wakes<'a>],
    /// For a wait that the thread repeats, the start of the last of the series.
    repeated_until: FxHashMap<WaitKey, u64>,
}

/// Makes locks of the futexes whose stacks say so.
pub(super) fn classify_futexes<'a>(records: &mut Records<'a>, names: &mut Names<'a>) {
    for (track, own) in &mut records.tracks {
        for wait in own.waits.iter_mut().filter(|it| it.kind == WaitKind::Futex) {
            if names.stack((track.log, wait.frames)).is_lock {
                wait.kind = WaitKind::Lock;
            }
        }
        for wake in own.wakes.iter_mut().filter(|it| it.call == b"futex") {
            if names.stack((track.log, wake.frames)).is_lock {
                wake.kind = WakeKind::Release;
            }
        }
    }
}

pub(super) fn is_lock(wait: &Wait<'_>) -> bool {
    matches!(wait.kind, WaitKind::Lock | WaitKind::FileLock)
}

impl<'r, 'a> Wakers<'r, 'a> {
    /// A thread that waits again within `brief_ticks` has only checked its condition.
    pub(super) fn new(records: &'r Records<'a>, wakes: &'r [Wakes<'a>], brief_ticks: u64) -> Self {
        let mut wakers = Self {
            wakes,
            repeated_until: FxHashMap::default(),
        };
        for (&track, own) in &records.tracks {
            wakers.find_series(records, track, &own.waits, brief_ticks);
        }
        wakers
    }

    fn find_series(
        &mut self,
        records: &Records<'a>,
        track: Track,
        waits: &[Wait<'a>],
        brief_ticks: u64,
    ) {
        let mut later: Option<(&Wait<'_>, u64)> = None;
        // The thread may have to wait for the mutex in between.
        for wait in waits.iter().rev().filter(|it| !is_lock(it)) {
            let repeats = |next: &Wait<'_>| {
                let between = wait.end_tick..next.start_tick;
                let mut wakes = records.wakes(track, &between).iter();
                (next.object, next.frames) == (wait.object, wait.frames)
                    && wait.object != 0
                    && (wait.timed_out || matches!(wait.kind, WaitKind::Condition | WaitKind::Futex))
                    && between.end - between.start <= brief_ticks.max(wait.duration_ticks())
                    // A thread that signals in between has asked for something new.
                    && wakes.all(|wake| wake.kind != WakeKind::Signal)
            };
            let last = later
                .filter(|(next, _)| repeats(next))
                .map(|(_, last)| last);
            self.repeated_until
                .extend(last.map(|last| ((track, wait.start_tick), last)));
            later = Some((wait, last.unwrap_or(wait.start_tick)));
        }
    }

    pub(super) fn inside(&self, log: usize, object: u64, first: u64, last: u64) -> &'r [Wake<'a>] {
        self.wakes[log].between(object, first, last)
    }

    /// The last wait of the series that `wait` is in, of those that begin before `until`.
    pub(super) fn last_repeat(
        &self,
        records: &'r Records<'a>,
        track: Track,
        wait: &'r Wait<'a>,
        until: u64,
    ) -> &'r Wait<'a> {
        let Some(&last) = self.repeated_until.get(&(track, wait.start_tick)) else {
            return wait;
        };
        let series = records.waits(track, &(wait.start_tick..until.min(last + 1)));
        series.iter().rfind(|it| !is_lock(it)).unwrap_or(wait)
    }

    /// The signal that ended a wait for anything but a lock.
    pub(super) fn signal(&self, track: Track, wait: &Wait<'_>) -> Option<&'r Wake<'a>> {
        self.wakes[track.log]
            .ending(wait)
            .filter(|_| !is_lock(wait))
    }

    /// Cuts the `ticks` in which `waiter` wanted `lock` into holds, each with the release that ended it.
    ///
    /// Holds outside `wanted` may be left out.
    pub(super) fn holds(
        &self,
        waiter: Track,
        lock: u64,
        ticks: Range<u64>,
        wanted: &Range<u64>,
    ) -> Vec<(Range<u64>, &'r Wake<'a>)> {
        let start = ticks.start.max(wanted.start);
        let all = self.inside(waiter.log, lock, start, ticks.end);
        let thread = |wake: &Wake<'_>| track(waiter.log, wake.pid, wake.tid);
        let (mut holds, mut since) = (Vec::new(), start);
        let are_shared =
            |a: &Wake<'_>, b: &Wake<'_>| [a.kind, b.kind] == [WakeKind::ReleaseShared; 2];
        for releases in all.chunk_by(are_shared) {
            if since >= wanted.end {
                break;
            }
            // A reader held the lock since its own last release at the most. Of those that could have held it
            // longest, the last to release is blamed.
            let (mut own_last, first, begin) = (FxHashMap::default(), holds.len(), since);
            let mut earliest = Vec::new();
            for release in releases.iter().filter(|it| thread(it) != waiter) {
                earliest.push(
                    own_last
                        .insert(thread(release), release.tick)
                        .unwrap_or(begin),
                );
                holds.push((since..release.tick, release));
                since = release.tick;
            }
            let mut longest: Option<(u64, &Wake<'_>)> = None;
            for (hold, earliest) in holds[first..].iter_mut().zip(earliest).rev() {
                match longest {
                    Some((since, release)) if since <= earliest => hold.1 = release,
                    _ => longest = Some((earliest, hold.1)),
                }
            }
        }
        holds
    }
}
