//! Answers quickly whether a function was off at some time.

use rustc_hash::FxHashMap;

use super::off_table::{OffStretch, OffTable};

/// First and last ticks, in order and without overlaps.
#[derive(Default)]
struct Spans(Vec<(u64, u64)>);

impl Spans {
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

/// The stretches as the pairer needs them.
#[derive(Default)]
pub(crate) struct Schedule {
    of_all: Spans,
    of_any: Spans,
    by_function: FxHashMap<u32, Spans>,
    starts: Vec<u64>,
}

impl Schedule {
    /// `None` if nothing was ever off.
    pub(crate) fn of(table: &OffTable) -> Option<Self> {
        let mut schedule = Self::default();
        for stretch in &table.stretches {
            match stretch.function {
                Some(function) => schedule.by_function.entry(function).or_default(),
                None => &mut schedule.of_all,
            }
            .add(stretch);
            schedule.of_any.add(stretch);
            schedule.starts.push(stretch.from_tick);
        }
        schedule.starts.dedup();
        (!table.stretches.is_empty()).then_some(schedule)
    }

    /// The first tick from `from` to `to` at which `function` is off.
    pub(crate) fn first_off(&self, function: u32, from: u64, to: u64) -> Option<u64> {
        let spans = self
            .by_function
            .get(&function)
            .into_iter()
            .chain([&self.of_all]);
        spans.filter_map(|spans| spans.first_within(from, to)).min()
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

/// Remembers how long functions stay on, so that most records need no search of the [`Schedule`].
#[derive(Default)]
pub(crate) struct OnTimes(Vec<OnTime>);

#[derive(Clone, Copy, Default)]
struct OnTime {
    function: u32,
    from: u64,
    /// The first tick at which it may be off.
    until: u64,
}

impl OnTimes {
    const SLOTS: usize = 2048;

    /// Whether `function` is on at every tick from `from` to `to`. It may say no at the very last tick of the clock.
    #[inline]
    pub(crate) fn is_on(&mut self, schedule: &Schedule, function: u32, from: u64, to: u64) -> bool {
        match self.0.get(function as usize % Self::SLOTS) {
            Some(known) if known.function == function && known.from <= from && to < known.until => {
                true
            }
            _ => to < self.look_up(schedule, function, from),
        }
    }

    #[cold]
    fn look_up(&mut self, schedule: &Schedule, function: u32, from: u64) -> u64 {
        let until = schedule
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
