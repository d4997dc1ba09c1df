//! One thread's states through time.

use std::ops::Range;

use fdr_indexer::{Stretch, ThreadState};

/// One thread's intervals.
#[derive(Clone, Debug, Default)]
pub(super) struct States {
    /// In order, and without overlaps. An interval with slack contributes its middle, which is certain.
    pub exact: Vec<Stretch>,
    /// The uncertain rest of the intervals with slack, in the order of their ends.
    imprecise: Vec<Imprecise>,
    /// The windows in which its cgroup was throttled. Like the next, they are in order and apart.
    pub throttled: Vec<Range<u64>>,
    /// The estimated time in minor page faults, each ending at its sample.
    pub minor_faults: Vec<Range<u64>>,
    /// The ends of major page faults, in order.
    pub major_faults: Vec<u64>,
}

/// A thread was in `state` for `ticks`, somewhere between `start` and `end`.
#[derive(Clone, Copy, Debug)]
struct Imprecise {
    start: u64,
    end: u64,
    ticks: u64,
    state: ThreadState,
}

impl States {
    pub(super) fn add(&mut self, mut interval: Stretch) {
        let (start, end) = (interval.start_tick, interval.end_tick);
        if interval.is_throttled {
            return self.throttled.push(start..end);
        }
        let slack = std::mem::take(&mut interval.slack_ticks);
        if slack > 0 {
            self.imprecise.push(Imprecise {
                start,
                end,
                ticks: end.saturating_sub(start).saturating_sub(slack).min(slack),
                state: interval.state,
            });
            interval.start_tick = start.saturating_add(slack);
            interval.end_tick = end.saturating_sub(slack);
        }
        if interval.start_tick < interval.end_tick {
            self.exact.push(interval);
        }
    }

    pub(super) fn put_in_order(&mut self) {
        self.imprecise.sort_by_key(|imprecise| imprecise.end);
        self.separate();
        self.exact.dedup_by(|next, last| {
            let goes_on =
                (next.start_tick, next.state, next.cpu) == (last.end_tick, last.state, last.cpu);
            if goes_on {
                last.end_tick = next.end_tick;
            }
            goes_on
        });
        self.major_faults.sort_unstable();
        for windows in [&mut self.throttled, &mut self.minor_faults] {
            windows.sort_by_key(|window| window.end);
            let mut covered = 0;
            windows.retain_mut(|window| {
                window.start = window
                    .start
                    .max(std::mem::replace(&mut covered, window.end));
                window.start < window.end
            });
        }
    }

    /// Puts the exact intervals in order.
    pub(super) fn separate(&mut self) {
        self.exact.sort_by_key(|interval| interval.start_tick);
        // A damaged log may have overlaps, which must not count twice.
        let mut covered = 0;
        self.exact.retain_mut(|interval| {
            interval.start_tick = interval.start_tick.max(covered);
            covered = covered.max(interval.end_tick);
            interval.start_tick < interval.end_tick
        });
    }

    /// Gives blocked time the reason of the wait that it lies in. `waits` are in order. Where no state is known, a wait
    /// that cannot have run for long goes to `add_gap`.
    pub(super) fn apply_waits(
        &mut self,
        waits: impl Iterator<Item = (Range<u64>, ThreadState)>,
        mut add_gap: impl FnMut(Range<u64>, ThreadState),
    ) {
        // Preemptions that are known only as a sum may lie in the gaps.
        let is_free = |gap: &Range<u64>| {
            let next = self.imprecise.partition_point(|it| it.end <= gap.start);
            let near = self.imprecise[next..].iter();
            let near = near.take_while(|it| it.start < gap.end);
            near.map(|it| it.ticks).fold(0, u64::saturating_add) <= (gap.end - gap.start) / 4
        };
        let mut covered = 0;
        for (ticks, state) in waits {
            let (mut from, end) = (ticks.start.max(covered), ticks.end);
            covered = covered.max(end);
            let mut add_gap = |ticks: Range<u64>| {
                if !ticks.is_empty() && state != ThreadState::Io && is_free(&ticks) {
                    add_gap(ticks, state);
                }
            };
            let first = self.exact.partition_point(|it| it.end_tick <= from);
            let inside = self.exact[first..].iter_mut();
            for interval in inside.take_while(|it| it.start_tick < end) {
                add_gap(from..interval.start_tick);
                from = interval.end_tick;
                if interval.state == ThreadState::Blocked {
                    interval.state = state;
                }
            }
            add_gap(from..end);
        }
    }

    /// Tells `add` of the ticks in each state, among the `ticks` from `start` on.
    pub(super) fn split(&self, start: u64, ticks: u64, mut add: impl FnMut(ThreadState, u64)) {
        let mut left = ticks;
        let end = start.saturating_add(ticks);
        let exact = &self.exact[self.exact.partition_point(|it| it.end_tick <= start)..];
        for interval in exact.iter().take_while(|it| it.start_tick < end) {
            let inside = interval.end_tick.min(end) - interval.start_tick.max(start);
            left -= inside;
            add(interval.state, inside);
        }
        let imprecise = &self.imprecise[self.imprecise.partition_point(|it| it.end <= start)..];
        for imprecise in imprecise.iter().take_while(|it| it.start < end) {
            // Only what cannot have been outside the call counts.
            let outside = start.saturating_sub(imprecise.start);
            let outside = outside.saturating_add(imprecise.end.saturating_sub(end));
            let inside = imprecise.ticks.saturating_sub(outside);
            add(imprecise.state, inside.min(left));
            left -= inside.min(left);
        }
    }
}
