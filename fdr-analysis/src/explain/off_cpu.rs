//! Whether slow calls ran, waited or were preempted for longer than typical ones.

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};

use super::population::{Class, Population};
use super::{Explanation, TimedCall};
use crate::Error;
use crate::off_cpu::{Schedule, Split};

/// How the calls that are compared spent their time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Splits {
    /// All slow calls.
    pub slow: Split,
    /// All typical calls.
    pub typical: Split,
    /// One for each of the explanation's slowest calls.
    pub slowest: Vec<Split>,
    /// For each group, one for each of its slowest calls.
    pub groups: Vec<Vec<Split>>,
}

/// One for each log, or none if no log has thread states.
pub(super) fn schedules(logs: &LogSet) -> Vec<Schedule> {
    let schedules: Vec<_> = (logs.logs().iter().enumerate())
        .map(|(index, log)| Schedule::in_common_ticks(logs, index, log))
        .collect();
    if schedules.iter().all(Option::is_none) {
        return Vec::new();
    }
    schedules
        .into_iter()
        .map(Option::unwrap_or_default)
        .collect()
}

/// `None` without `schedules`.
pub(super) fn splits(
    logs: &LogSet,
    schedules: &[Schedule],
    population: &Population,
    found: &Explanation,
) -> Result<Option<Splits>, Error> {
    if schedules.is_empty() {
        return Ok(None);
    }
    let each = |calls: &[TimedCall]| {
        let split = |call: &TimedCall| schedules[call.log].split_call(call).unwrap_or_default();
        calls.iter().map(split).collect()
    };
    let mut splits = Splits {
        slowest: each(&found.slowest),
        groups: found.groups.iter().map(|it| each(&it.slowest)).collect(),
        ..Splits::default()
    };
    for sums in logs.fold_calls(|log| SplitSums {
        population,
        log,
        schedule: &schedules[log],
        thread: (0, 0),
        slow: Split::default(),
        typical: Split::default(),
    })? {
        splits.slow += sums.slow;
        splits.typical += sums.typical;
    }
    Ok(Some(splits))
}

struct SplitSums<'p> {
    population: &'p Population,
    log: usize,
    schedule: &'p Schedule,
    thread: (u32, u32),
    slow: Split,
    typical: Split,
}

impl<'a> CallVisitor<'a> for SplitSums<'_> {
    /// Whether the call is one that counts, or inside one.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.thread = (thread.pid(), thread.tid());
        false
    }

    fn enter(&mut self, entry: &Entry<'a>, parent: &mut bool) -> bool {
        *parent || self.population.roots.begin_at(self.log, entry)
    }

    fn leave(&mut self, call: &Call<'a>, is_within: bool, parent: &mut bool) {
        if !is_within || *parent {
            return;
        }
        let sum = match self.population.classify(self.log, call) {
            Class::Slow => &mut self.slow,
            Class::Typical => &mut self.typical,
            Class::Neither => return,
        };
        *sum += (self.schedule).split(self.thread, call.start_tick, call.elapsed_ticks());
    }
}
