//! The intervals in which functions were switched off.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use fdr_format::Extension;
use fdr_format::extension::OffReason;

/// A time in which any event of a function may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct OffStretch {
    /// When it began.
    pub from_tick: u64,
    /// The function's id; `None` for every function.
    pub function: Option<u32>,
    /// Who switched it off.
    pub reason: OffReason,
    /// When it ended, unless it lasts to the end of the log.
    pub to_tick: Option<u64>,
}

impl OffStretch {
    pub(super) fn last_tick(&self) -> u64 {
        self.to_tick.unwrap_or(u64::MAX)
    }
}

/// All that a log says of functions that were off.
#[derive(Clone, Default)]
pub(crate) struct OffTable {
    /// Sorted by their start.
    pub(super) stretches: Vec<OffStretch>,
    /// Where the time window begins. Earlier stretches matter only to the calls that are open there.
    first_tick: u64,
}

impl OffTable {
    pub(crate) fn add(&mut self, id: u32, reason: OffReason, from_tick: u64, to_tick: u64) {
        self.stretches.push(OffStretch {
            from_tick,
            function: (id != 0).then_some(id),
            reason,
            to_tick: (to_tick != u64::MAX).then_some(to_tick.max(from_tick)),
        });
    }

    /// Sorts the stretches. Of those that differ only in their end, the longest holds.
    pub(crate) fn finish(&mut self, is_truncated: bool) {
        let identity = |stretch: &OffStretch| (stretch.from_tick, stretch.function, stretch.reason);
        self.stretches
            .sort_unstable_by_key(|stretch| (identity(stretch), Reverse(stretch.last_tick())));
        self.stretches.dedup_by_key(|stretch| identity(stretch));
        // A streamed log first writes a stretch as one tick long, and again when it ends. If the log
        // is truncated, such a stretch may never have ended.
        for stretch in self.stretches.iter_mut().filter(|_| is_truncated) {
            let from_tick = stretch.from_tick;
            stretch.to_tick.take_if(|to_tick| *to_tick - from_tick == 1);
        }
    }

    pub(crate) fn keep_window(&mut self, span: &RangeInclusive<u64>) {
        self.first_tick = self.first_tick.max(*span.start());
        self.stretches
            .retain(|stretch| stretch.from_tick <= *span.end());
    }

    /// The stretches that last until `start_tick` or later, and into the time window.
    pub(crate) fn since(&self, start_tick: u64) -> impl Iterator<Item = &OffStretch> {
        let first_tick = self.first_tick.max(start_tick);
        let stretches = self.stretches.iter();
        stretches.filter(move |stretch| stretch.last_tick() >= first_tick)
    }

    pub(crate) fn extensions(&self) -> impl Iterator<Item = Extension<'_>> {
        self.stretches.iter().map(|stretch| Extension::FunctionOff {
            id: stretch.function.unwrap_or(0),
            reason: stretch.reason,
            from_tick: stretch.from_tick,
            to_tick: stretch.last_tick(),
        })
    }
}
