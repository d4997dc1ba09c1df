//! Says which track a wait waited for at each moment: a lock's holders, or the one that signalled it.

use std::ops::Range;

use fdr_indexer::{Wait, WaitKind, Wake};

use super::{Cursor, Walker, clip};
use crate::critical_path::chain::{Activity, Link, Track};
use crate::critical_path::records::{is_idle, track};
use crate::critical_path::wakers::is_lock;
use crate::off_cpu::Schedule;

/// How many of a waker's records each wait looks at, lest a call with many waits take quadratic time.
const MAX_LOOKBACK: usize = 1024;

impl<'r, 'a> Walker<'r, 'a> {
    /// The part `ticks` of a wait that wanted `lock` from the tick `since` on.
    pub(super) fn lock(
        &mut self,
        at: Cursor<'r, 'a>,
        wait: &'r Wait<'a>,
        lock: u64,
        since: u64,
        ticks: Range<u64>,
    ) {
        let log = at.track.log;
        let kept_from = self.records.kept_from[log].clamp(ticks.start, ticks.end);
        let holds = self
            .wakers
            .holds(at.track, lock, since..wait.end_tick, &ticks);
        let mut from = ticks.start;
        // Releases before then are lost, unless the first that is left ends a hold that another record shows.
        let first_holder = holds.first().map(|(_, it)| (it.pid, it.tid));
        if first_holder.is_none() || wait.holder.is_some_and(|it| Some(it) != first_holder) {
            self.push(at, from..kept_from, Activity::Lost, Some(wait));
            from = kept_from;
        }
        for (hold, release) in holds {
            let (holder, hold) = (
                track(log, release.pid, release.tid),
                clip(&ticks, from, hold.end),
            );
            if hold.is_empty() {
                continue;
            }
            // While a thread waits for the lock, or has given it up for a condition, it does not hold it.
            let mut waits = self.records.waits(holder, &hold).iter();
            let taken = waits.rfind(|it| it.object == lock || it.mutex == lock);
            let taken = taken.map_or(hold.start, |it| it.end_tick.min(hold.end));
            if self.was_woken(at, wait, lock, since, hold.start) {
                self.leaf(at, hold.start..taken, Activity::Scheduling, Some(wait));
            } else {
                self.unreleased(at, wait, hold.start..taken, Some(holder));
            }
            self.follow(at, wait, taken..hold.end, Link::Held, holder, Some(release));
            from = hold.end;
        }
        let rest = from..ticks.end;
        if !wait.timed_out && !wait.unfinished && self.was_woken(at, wait, lock, since, from) {
            self.leaf(at, rest, Activity::Scheduling, Some(wait));
        } else {
            self.unreleased(at, wait, rest, None);
        }
    }

    /// Whether a signal or a release lies between the start of `wait` and `tick`.
    fn was_woken(
        &self,
        at: Cursor<'r, 'a>,
        wait: &Wait<'_>,
        lock: u64,
        since: u64,
        tick: u64,
    ) -> bool {
        since > wait.start_tick
            || !self
                .wakers
                .inside(at.track.log, lock, since, tick)
                .is_empty()
    }

    /// Time of a wait that no record ends. It may still know the thread that it waits for, which is not `innocent`.
    fn unreleased(
        &mut self,
        at: Cursor<'r, 'a>,
        wait: &'r Wait<'a>,
        ticks: Range<u64>,
        innocent: Option<Track>,
    ) {
        let holder = wait.holder.map(|(pid, tid)| track(at.track.log, pid, tid));
        let link = if is_lock(wait) {
            Link::Held
        } else {
            Link::Woke
        };
        match holder.filter(|it| Some(*it) != innocent && self.records.tracks.contains_key(it)) {
            Some(holder) => self.follow(at, wait, ticks, link, holder, None),
            None if wait.timed_out && wait.kind != WaitKind::Sleep => {
                self.leaf(at, ticks, Activity::TimedOut, Some(wait));
            }
            None => self.leaf(at, ticks, Activity::Blocked, Some(wait)),
        }
    }

    pub(super) fn signal(&mut self, at: Cursor<'r, 'a>, wait: &'r Wait<'a>, ticks: Range<u64>) {
        // A transfer that was only slow, or preempted, may find a peer's stamp by chance.
        let schedule = self.schedules.get(at.track.log);
        let all = wait.duration_ticks();
        let split = |it: &Schedule| it.split((wait.pid, wait.tid), wait.start_tick, all);
        if matches!(wait.kind, WaitKind::Read | WaitKind::Write)
            && schedule
                .map(split)
                .is_some_and(|it| it.blocked + it.unknown < all / 10)
        {
            return self.leaf(at, ticks, Activity::Blocked, Some(wait));
        }
        let until = at.wake.map_or(self.whole.end, |wake| wake.tick);
        let last = self.wakers.last_repeat(self.records, at.track, wait, until);
        let Some(wake) = self.wakers.signal(at.track, last) else {
            // If a loop gave up in the end, none of its wake-ups mattered.
            return self.unreleased(at, last, ticks, None);
        };
        let waker = track(at.track.log, wake.pid, wake.tid);
        let queued = self.queued_until(waker, wait, wake);
        self.follow(
            at,
            wait,
            clip(&ticks, 0, queued),
            Link::Queued,
            waker,
            Some(wake),
        );
        self.follow(
            at,
            wait,
            clip(&ticks, queued, wake.tick),
            Link::Woke,
            waker,
            Some(wake),
        );
        let after = clip(&ticks, wake.tick, u64::MAX);
        match wait.mutex {
            _ if after.is_empty() => {}
            0 => self.leaf(at, after, Activity::Scheduling, Some(wait)),
            mutex => self.lock(at, wait, mutex, wake.tick.max(wait.start_tick + 1), after),
        }
    }

    /// Until when `waker` was busy with other work than what `wake` completes. 0 if nothing shows that it was.
    fn queued_until(&self, waker: Track, wait: &Wait<'_>, wake: &Wake<'_>) -> u64 {
        if !is_idle(wait.kind) {
            return 0;
        }
        let ticks = self.whole.start..wake.tick;
        // It completed another job in the same way.
        let mut wakes = self
            .records
            .wakes(waker, &ticks)
            .iter()
            .rev()
            .take(MAX_LOOKBACK);
        let other = wakes.find(|it| it.object != wake.object && it.frames == wake.frames);
        // Or it is a thread that waits for work, and never did so during the call.
        let first_idle = self
            .records
            .tracks
            .get(&waker)
            .and_then(|own| own.first_idle_tick);
        let waits = self.records.waits(waker, &ticks);
        let was_busy = first_idle.is_some_and(|tick| tick < ticks.start)
            // If the wait is older than the call, the waker may have been idle in its first part.
            && wait.start_tick >= ticks.start
            && waits.len() <= MAX_LOOKBACK
            && !waits.iter().any(|it| is_idle(it.kind) && it.object != 0);
        other.map_or(if was_busy { wake.tick } else { 0 }, |other| other.tick)
    }
}
