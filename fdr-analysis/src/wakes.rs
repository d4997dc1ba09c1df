//! Which wake-up ended a wait.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use fdr_indexer::{Log, Wait, Wake};
use rustc_hash::{FxHashMap, FxHashSet};

/// How far back a wait looks for a signal that no other wait has used up.
const MAX_RIVALS: usize = 16;
/// So many waits are matched at a time, which bounds the memory.
const BATCH: usize = 1 << 16;
/// So many of the next batch's waits compete for the same signals.
const LOOKAHEAD: usize = 1 << 12;

/// The waits of `log` in file order, each with [the wake-up that ended it](Wakes::ending).
pub fn ended_waits(log: &Log) -> impl Iterator<Item = (Wait<'_>, Option<Wake<'_>>)> + Send {
    in_batches(log.waits(), |ticks| log.wakes_in(ticks), BATCH)
}

fn in_batches<'a, W: Iterator<Item = Wake<'a>>>(
    mut waits: impl Iterator<Item = Wait<'a>>,
    wakes_in: impl Fn(RangeInclusive<u64>) -> W,
    batch: usize,
) -> impl Iterator<Item = (Wait<'a>, Option<Wake<'a>>)> {
    let mut next = Vec::new();
    let batches = std::iter::from_fn(move || {
        let mut own = std::mem::take(&mut next);
        own.extend(waits.by_ref().take(batch + LOOKAHEAD - own.len()));
        let awaited = || own.iter().filter(|it| may_be_ended(it));
        let first = awaited().map(|it| it.start_tick).min().unwrap_or(u64::MAX);
        let last = awaited().map(|it| it.end_tick).max().unwrap_or(0);
        let wakes = Wakes::ending_these(&own, wakes_in(first..=last), 4 * batch);
        next = own.split_off(batch.min(own.len()));
        let is_left = !own.is_empty();
        is_left.then(|| (own.into_iter()).map(move |wait| (wait, wakes.ending(&wait).copied())))
    });
    batches.flatten()
}

fn may_be_ended(wait: &Wait<'_>) -> bool {
    wait.object != 0 && !wait.timed_out && !wait.unfinished
}

/// A log's wake-ups, matched with its waits.
#[derive(Clone, Debug, Default)]
pub struct Wakes<'a> {
    /// By object and time.
    all: Vec<Wake<'a>>,
    /// By pid, tid and start, the waits whose last signal went to another, and the signal that they got.
    earlier: FxHashMap<(u32, u32, u64), Wake<'a>>,
}

impl<'a> Wakes<'a> {
    /// Keeps only the last few wake-ups before each wait's end, whenever it has gathered `room` more.
    fn ending_these(
        waits: &[Wait<'a>],
        wakes: impl Iterator<Item = Wake<'a>>,
        room: usize,
    ) -> Self {
        let objects = FxHashSet::from_iter(waits.iter().map(|it| it.object));
        let (mut all, mut limit) = (Vec::new(), room);
        for wake in wakes.filter(|it| objects.contains(&it.object)) {
            if all.len() >= limit {
                let this = Self::new(all.into_iter(), std::iter::empty());
                let last = waits.iter().flat_map(|wait| this.candidates(wait));
                let kept = FxHashSet::from_iter(last.map(|it| (it.object, it.tick, it.tid)));
                all = this.all;
                all.retain(|it| kept.contains(&(it.object, it.tick, it.tid)));
                limit = room.max(all.len()) + all.len();
            }
            all.push(wake);
        }
        Self::new(all.into_iter(), waits.iter().copied())
    }

    /// The wake-ups that may have ended `wait`, the last first.
    fn candidates(&self, wait: &Wait<'_>) -> impl Iterator<Item = &Wake<'a>> + use<'_, 'a> {
        self.others(
            wait.object,
            (wait.pid, wait.tid),
            wait.start_tick,
            wait.end_tick,
        )
    }

    fn others(
        &self,
        object: u64,
        own: (u32, u32),
        first: u64,
        last: u64,
    ) -> impl Iterator<Item = &Wake<'a>> + use<'_, 'a> {
        let inside = self.between(object, first, last).iter().rev();
        inside
            .filter(move |it| (it.pid, it.tid) != own)
            .take(MAX_RIVALS)
    }

    /// `waits` are those that compete for `wakes`.
    pub fn new<'w>(
        wakes: impl Iterator<Item = Wake<'a>>,
        waits: impl Iterator<Item = Wait<'w>>,
    ) -> Self {
        let mut all = Vec::from_iter(wakes.filter(|wake| wake.object != 0));
        all.sort_by_key(|wake| (wake.object, wake.tick, wake.tid));
        let mut this = Self {
            all,
            earlier: FxHashMap::default(),
        };

        // The last signal goes to the waiter that ended last, the one before to the next, and so on.
        let rivals = waits.filter(|wait| this.ending(wait).is_some_and(wakes_one));
        let mut rivals = Vec::from_iter(
            rivals.map(|it| (it.end_tick, (it.pid, it.tid, it.start_tick), it.object)),
        );
        rivals.sort_unstable_by_key(|&rival| Reverse(rival));
        let (mut used, mut earlier) = (FxHashSet::default(), FxHashMap::default());
        for (end, wait @ (pid, tid, start), object) in rivals {
            let others = this.others(object, (pid, tid), start, end);
            let mut is_free =
                |wake: &Wake<'_>| !wakes_one(wake) || used.insert((object, wake.tick, wake.tid));
            if let Some((1.., wake)) = others.enumerate().find(|(_, wake)| is_free(wake)) {
                earlier.insert(wait, *wake);
            }
        }
        this.earlier = earlier;
        this
    }

    /// In order, the wake-ups of `object` from the tick `first` to `last`.
    pub(crate) fn between(&self, object: u64, first: u64, last: u64) -> &[Wake<'a>] {
        let key = |it: &Wake<'_>| (it.object, it.tick);
        let later = &self.all[self.all.partition_point(|it| key(it) < (object, first))..];
        &later[..later.partition_point(|it| key(it) <= (object, last))]
    }

    /// Another thread's last wake-up of its object during `wait`, but for signals that ended other waits.
    /// A wait that timed out or is unfinished has none.
    pub fn ending(&self, wait: &Wait<'_>) -> Option<&Wake<'a>> {
        if !may_be_ended(wait) {
            return None;
        }
        (self.earlier.get(&(wait.pid, wait.tid, wait.start_tick)))
            .or_else(|| self.candidates(wait).next())
    }
}

fn wakes_one(wake: &Wake<'_>) -> bool {
    matches!(wake.call, b"pthread_cond_signal" | b"sem_post")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_ended_by_another_threads_last_wake_up_of_its_object() {
        let wakes = [
            (2, 7, 9),
            (3, 7, 15),
            (2, 7, 12),
            (1, 7, 17),
            (4, 8, 18),
            (2, 7, 21),
            (5, 0, 19),
        ];
        let wakes = wakes.map(|fields| {
            let mut wake = Wake::default();
            (wake.tid, wake.object, wake.tick) = fields;
            wake
        });
        let wakes = Wakes::new(wakes.into_iter(), std::iter::empty());
        let waker = |change: fn(&mut Wait<'_>)| {
            let mut wait = Wait::default();
            (wait.tid, wait.object, wait.start_tick, wait.end_tick) = (1, 7, 10, 20);
            change(&mut wait);
            wakes.ending(&wait).map(|wake| wake.tid)
        };
        assert_eq!(waker(|_| {}), Some(3));
        assert_eq!(waker(|wait| wait.end_tick = 21), Some(2));
        assert_eq!(waker(|wait| wait.start_tick = 16), None);
        assert_eq!(waker(|wait| wait.end_tick = 5), None);
        assert_eq!(waker(|wait| wait.object = 0), None);
        assert_eq!(waker(|wait| wait.timed_out = true), None);
        assert_eq!(waker(|wait| wait.unfinished = true), None);
    }

    #[test]
    fn a_signal_ends_one_wait_and_a_broadcast_all() {
        let waits = [(1, 20), (2, 21)].map(|(tid, end)| {
            let mut wait = Wait::default();
            (wait.tid, wait.object, wait.end_tick) = (tid, 7, end);
            wait
        });
        let wakers = |call: &'static str| {
            let wakes = [(3, 15), (4, 16)].map(|(tid, tick)| {
                let mut wake = Wake::default();
                (wake.tid, wake.object, wake.tick, wake.call) = (tid, 7, tick, call.as_bytes());
                wake
            });
            let wakes = Wakes::new(wakes.into_iter(), waits.into_iter());
            waits.map(|wait| wakes.ending(&wait).unwrap().tid)
        };
        assert_eq!(wakers("pthread_cond_signal"), [3, 4]);
        assert_eq!(wakers("pthread_cond_broadcast"), [4, 4]);
    }

    #[test]
    fn waits_that_are_matched_in_batches_get_the_same_wake_ups() {
        // The first spans all others, which overlap and compete for signals.
        let times = (0..6000).map(|n| (n * 30, n * 30 + 100 + n % 7 * 9));
        let waits = [(0, 200_000)].into_iter().chain(times).zip(1..);
        let waits = Vec::from_iter(waits.map(|(ticks, tid)| {
            let mut wait = Wait::default();
            (wait.start_tick, wait.end_tick) = ticks;
            (wait.tid, wait.object) = (tid, 7);
            wait
        }));
        let wakes = (0..200_000).step_by(19).map(|tick| {
            let mut wake = Wake::default();
            (wake.object, wake.tick, wake.call) = (7, tick, &b"sem_post"[..]);
            wake
        });
        let whole = Wakes::new(wakes.clone(), waits.iter().copied());
        let expected = waits.iter().map(|it| whole.ending(it).unwrap().tick);
        let wakes_in =
            |ticks: RangeInclusive<u64>| wakes.clone().filter(move |it| ticks.contains(&it.tick));
        let found = in_batches(waits.iter().copied(), wakes_in, 1000).map(|it| it.1.unwrap().tick);
        assert!(found.eq(expected));
    }
}
