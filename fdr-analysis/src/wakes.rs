//! Which wake-up ended a wait.

use std::cmp::Reverse;

use fdr_indexer::{Log, Wait, Wake};
use rustc_hash::{FxHashMap, FxHashSet};

/// How far back a wait looks for a signal that no other wait has used up.
const MAX_RIVALS: usize = 16;

/// A log's wake-ups, matched with its waits.
#[derive(Clone, Debug, Default)]
pub struct Wakes<'a> {
    /// By object and time.
    all: Vec<Wake<'a>>,
    /// By pid, tid and start, the waits whose last signal went to another, and the signal that they got.
    earlier: FxHashMap<(u32, u32, u64), Wake<'a>>,
}

impl<'a> Wakes<'a> {
    /// All that `log` has.
    pub fn of(log: &'a Log) -> Self {
        Self::new(log.wakes(), log.waits())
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
            let inside = this.between(object, start, end).iter().rev();
            let others = inside
                .filter(|it| (it.pid, it.tid) != (pid, tid))
                .take(MAX_RIVALS);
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
        if wait.timed_out || wait.unfinished {
            return None;
        }
        (self.earlier.get(&(wait.pid, wait.tid, wait.start_tick))).or_else(|| {
            let inside = self.between(wait.object, wait.start_tick, wait.end_tick);
            inside
                .iter()
                .rfind(|it| (it.pid, it.tid) != (wait.pid, wait.tid))
        })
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
}
