//! Which wake-up ended a wait.

use fdr_indexer::{Log, Wait, Wake};

/// A log's wake-ups, by object and time.
#[derive(Clone, Debug, Default)]
pub struct Wakes<'a>(Vec<Wake<'a>>);

impl<'a> FromIterator<Wake<'a>> for Wakes<'a> {
    fn from_iter<I: IntoIterator<Item = Wake<'a>>>(wakes: I) -> Self {
        let mut wakes = Vec::from_iter(wakes.into_iter().filter(|wake| wake.object != 0));
        wakes.sort_by_key(|wake| (wake.object, wake.tick, wake.tid));
        Self(wakes)
    }
}

impl<'a> Wakes<'a> {
    /// All that `log` has.
    pub fn of(log: &'a Log) -> Self {
        log.wakes().collect()
    }

    /// In order, the wake-ups of `object` from the tick `first` to `last`.
    pub(crate) fn between(&self, object: u64, first: u64, last: u64) -> &[Wake<'a>] {
        let key = |it: &Wake<'_>| (it.object, it.tick);
        let later = &self.0[self.0.partition_point(|it| key(it) < (object, first))..];
        &later[..later.partition_point(|it| key(it) <= (object, last))]
    }

    /// In order, the wake-ups of `object` during `wait` by other threads.
    pub fn during(
        &self,
        wait: &Wait<'_>,
        object: u64,
    ) -> impl DoubleEndedIterator<Item = &Wake<'a>> + use<'_, 'a> {
        let waiter = (wait.pid, wait.tid);
        self.between(object, wait.start_tick, wait.end_tick)
            .iter()
            .filter(move |wake| (wake.pid, wake.tid) != waiter)
    }

    /// The last wake-up of its object during `wait`, unless it timed out or is unfinished.
    pub fn ending(&self, wait: &Wait<'_>) -> Option<&Wake<'a>> {
        let was_woken = !wait.timed_out && !wait.unfinished;
        self.during(wait, wait.object)
            .next_back()
            .filter(|_| was_woken)
    }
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
        let wakes = Wakes::from_iter(wakes.map(|fields| {
            let mut wake = Wake::default();
            (wake.tid, wake.object, wake.tick) = fields;
            wake
        }));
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
}
