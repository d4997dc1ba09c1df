//! The stretches of time in which functions were switched off.

mod schedule;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fdr_format::Extension;
use fdr_format::extension::OffReason;
use fdr_symbols::Symbols;

use crate::log::Log;
use crate::log_set::LogSet;
use crate::warning::{Warning, WarningKind};
pub(crate) use schedule::{OnTimes, Schedule};

/// The warning names this many functions.
const MOST_NAMED: usize = 8;
/// It stops at the name that passes this length.
const MOST_NAME_BYTES: usize = 160;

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
    fn last_tick(&self) -> u64 {
        self.to_tick.unwrap_or(u64::MAX)
    }
}

/// All that a log says of functions that were off.
#[derive(Clone, Default)]
pub(crate) struct OffTable {
    stretches: Vec<OffStretch>,
    /// Where the chosen part of the log begins. Earlier stretches matter only to the calls that are open there.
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
    pub(crate) fn finish(&mut self, breaks_off: bool) {
        let identity = |stretch: &OffStretch| (stretch.from_tick, stretch.function, stretch.reason);
        self.stretches
            .sort_unstable_by_key(|stretch| (identity(stretch), Reverse(stretch.last_tick())));
        self.stretches.dedup_by_key(|stretch| identity(stretch));
        // A stream announces a stretch by its first tick, and tells the rest when it knows it.
        for stretch in self.stretches.iter_mut().filter(|_| breaks_off) {
            let from_tick = stretch.from_tick;
            stretch.to_tick.take_if(|to_tick| *to_tick - from_tick == 1);
        }
    }

    pub(crate) fn keep_span(&mut self, span: &RangeInclusive<u64>) {
        self.first_tick = self.first_tick.max(*span.start());
        self.stretches
            .retain(|stretch| stretch.from_tick <= *span.end());
    }

    pub(crate) fn extensions(&self) -> impl Iterator<Item = Extension<'_>> {
        self.stretches.iter().map(|stretch| Extension::FunctionOff {
            id: stretch.function.unwrap_or(0),
            reason: stretch.reason,
            from_tick: stretch.from_tick,
            to_tick: stretch.last_tick(),
        })
    }

    /// `None` if nothing was ever off.
    pub(crate) fn schedule(&self) -> Option<Schedule> {
        (!self.stretches.is_empty()).then(|| Schedule::new(&self.stretches))
    }
}

/// The functions whose counts are partial, because they were off for some of the time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SwitchedOff {
    /// Those that were off by themselves, while their callers may have been recorded.
    pub functions: BTreeSet<u32>,
    /// There was a time when every function was off.
    pub all: bool,
}

impl SwitchedOff {
    /// Whether anything was off. The log cannot say who called it then, so any self time may include
    /// the missing calls, and any call may have been made through one.
    pub fn any(&self) -> bool {
        self.all || !self.functions.is_empty()
    }

    /// Whether some calls of `function` may be missing.
    #[inline]
    pub fn contains(&self, function: u32) -> bool {
        self.all || self.functions.contains(&function)
    }
}

impl Log {
    /// The times at which functions were off within this log or [cut](Self::cut), by their start.
    pub fn off_stretches(&self) -> impl Iterator<Item = &OffStretch> {
        let table = &self.tables.off;
        let first_tick = table.first_tick.max(self.clock().start_tick());
        let stretches = table.stretches.iter();
        stretches.filter(move |stretch| stretch.last_tick() >= first_tick)
    }

    /// The functions of [`Self::off_stretches`].
    pub fn switched_off(&self) -> SwitchedOff {
        let functions = || self.off_stretches().map(|stretch| stretch.function);
        SwitchedOff {
            functions: functions().flatten().collect(),
            all: functions().any(|function| function.is_none()),
        }
    }

    /// Just the names that [`Self::off_warning`] needs.
    pub(crate) fn off_symbols(&self) -> Symbols {
        let mut symbols = Symbols::default();
        for id in self.switched_off().functions.into_iter().take(MOST_NAMED) {
            if let Some(symbol) = self.symbols().get(id) {
                symbols.insert(id, symbol.clone());
            }
        }
        symbols
    }

    /// It is not kept with the other warnings, since it depends on the cut and on the names.
    pub(crate) fn off_warning(&self) -> Option<Warning> {
        let SwitchedOff { functions, all } = self.switched_off();
        let mut parts = Vec::new();
        if all {
            parts.push("recording was paused for a time, so all counts are partial".to_owned());
        }
        if !functions.is_empty() {
            let names = functions.iter().take(MOST_NAMED);
            let mut bytes = 0;
            let names = names.map(|&id| self.symbols().name(id)).take_while(|name| {
                let before = bytes;
                bytes += name.len();
                before < MOST_NAME_BYTES
            });
            let mut names = Vec::from_iter(names);
            let (unnamed, mut seen) = (
                functions.len() - names.len(),
                std::collections::HashSet::new(),
            );
            // Each build of a module has ids of its own.
            names.retain(|name| seen.insert(name.clone()));
            let names = names.join(", ");
            let others = match unnamed {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            parts.push(format!(
                "switched off for a time: {names}{others}; their counts are partial, and their \
                 callers' self time includes the missing calls"
            ));
        }
        (!parts.is_empty()).then(|| {
            let message = format!("{}; `fdr index` shows when", parts.join("; "));
            Warning::new(WarningKind::FunctionsOff, None, message)
        })
    }
}

impl LogSet {
    /// What was off in any of the logs, in the common ids.
    pub fn switched_off(&self) -> SwitchedOff {
        let mut common = SwitchedOff::default();
        for (index, log) in self.logs().iter().enumerate() {
            let SwitchedOff { functions, all } = log.switched_off();
            let ids = functions.into_iter().map(|id| self.common_id(index, id));
            common.functions.extend(ids);
            common.all |= all;
        }
        common
    }
}
