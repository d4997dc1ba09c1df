//! Answers quickly whether a function was off at some time.

use rustc_hash::FxHashMap;

use super::off_table::{OffStretch, OffTable};

/// First and last ticks, in order and without overlaps.
#[derive(Default)]
struct Intervals(Vec<(u64, u64)>);

impl Intervals {
    fn add(&mut self, stretch: &OffStretch) {
        match self.0.last_mut() {
            Some((_, to)) if stretch.from_tick <= *to => *to = stretch.last_tick().max(*to),
            _ => self.0.push((stretch.from_tick, stretch.last_tick())),
        }
    }

    fn first_within(&self, from: u64, to: u64) -> Option<u64> {
        let (start, _) = self.0.get(self.0.partition_point(|&(_, end)| end < from))?;
        Some(from.max(*start)).filter(|&tick| tick <= to)
    }
}

/// An [`OffTable`], merged and sorted for binary search by function and time.
#[derive(Default)]
pub(crate) struct OffIndex {
    of_all: Intervals,
    of_any: Intervals,
    by_function: FxHashMap<u32, Intervals>,
    starts: Vec<u64>,
}

impl OffIndex {
    /// `None` if nothing was ever off.
    pub(crate) fn of(table: &OffTable) -> Option<Self> {
        let mut index = Self::default();
        for stretch in &table.stretches {
            match stretch.function {
                Some(function) => index.by_function.entry(function).or_default(),
                None => &mut index.of_all,
            }
            .add(stretch);
            index.of_any.add(stretch);
            index.starts.push(stretch.from_tick);
        }
        index.starts.dedup();
        (!table.stretches.is_empty()).then_some(index)
    }

    /// The first tick from `from` to `to` at which `function` is off.
    pub(crate) fn first_off(&self, function: u32, from: u64, to: u64) -> Option<u64> {
        let intervals = self
            .by_function
            .get(&function)
            .into_iter()
            .chain([&self.of_all]);
        intervals
            .filter_map(|intervals| intervals.first_within(from, to))
            .min()
    }

    /// Whether any function is off at some tick from `from` to `to`.
    pub(crate) fn is_any_off(&self, from: u64, to: u64) -> bool {
        self.of_any.first_within(from, to).is_some()
    }

    /// Whether a stretch begins at some tick from `from` to `to`.
    pub(crate) fn has_start(&self, from: u64, to: u64) -> bool {
        let next = self.starts.partition_point(|&start| start < from);
        self.starts.get(next).is_some_and(|&start| start <= to)
    }
}

/// Remembers how long functions stay on, so that most records need no search of the [`OffIndex`].
#[derive(Default)]
pub(crate) struct OnTimeCache(Vec<OnTime>);

#[derive(Clone, Copy, Default)]
struct OnTime {
    function: u32,
    from: u64,
    /// The first tick at which it may be off.
    until: u64,
}

impl OnTimeCache {
    const SLOTS: usize = 2048;

    /// Whether `function` is on at every tick from `from` to `to`. It may say no at the very last tick of the clock.
    #[inline]
    pub(crate) fn is_on(&mut self, index: &OffIndex, function: u32, from: u64, to: u64) -> bool {
        match self.0.get(function as usize % Self::SLOTS) {
            Some(known) if known.function == function && known.from <= from && to < known.until => {
                true
            }
            _ => to < self.look_up(index, function, from),
        }
    }

    #[cold]
    fn look_up(&mut self, index: &OffIndex, function: u32, from: u64) -> u64 {
        let until = index
            .first_off(function, from, u64::MAX)
            .unwrap_or(u64::MAX);
        let slot = function as usize % Self::SLOTS;
        self.0.resize(self.0.len().max(slot + 1), OnTime::default());
        self.0[slot] = OnTime {
            function,
            from,
            until,
        };
        until
    }
}
