//! How often each function was called, and how long its calls took.
//!
//! ```no_run
//! use fdr_analysis::account::{Options, account};
//!
//! let logs = fdr_indexer::Log::open("run.fdr")?.into();
//! for row in account(&logs, &Options::default())? {
//!     if let Some(statistics) = row.statistics {
//!         let p99 = logs.clock().nanoseconds(statistics.p99);
//!         println!("{}: {} calls, p99 {p99} ns", logs.symbols().name(row.function), statistics.count);
//!     }
//! }
//! # Ok::<(), fdr_analysis::Error>(())
//! ```

mod probe;
mod recorder;
mod recursion;

use std::sync::{Mutex, PoisonError};

use fdr_indexer::{Archive, CallSource, LogSet, SwitchedOff, Thread};

use crate::statistics::{into_measured, measure_with};
use crate::{Error, Statistics};
use probe::{Group, Key, RowProbe};
use recorder::Counter;
use recursion::{RecursiveOnly, SplitRecursions};

/// Which calls [`account`] measures, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Measures unwound calls too, whose durations are upper bounds.
    pub include_unwound: bool,
    /// Looks only at calls that lie inside another call of the same function, or around one.
    pub recursive_only: bool,
    /// Gives a row for each function in each thread.
    pub per_thread: bool,
    /// The statistics are of the calls' self times, not of their durations.
    pub self_time: bool,
}

/// The calls of one function.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The function's id in the set of logs.
    pub function: u32,
    /// The thread, under [`Options::per_thread`].
    pub thread: Option<&'a Thread>,
    /// The measured calls, if there are any.
    pub statistics: Option<Statistics>,
    /// The time in which one of the measured calls was the innermost.
    pub self_ticks: u128,
    /// How much of the statistics' sum, and of `self_ticks`, is the cost of recording. `None` if the
    /// logs do not tell, and under [`Options::recursive_only`].
    pub recorder_ticks: Option<(u64, u64)>,
    /// The other calls.
    pub incomplete: Incomplete,
    /// The function was switched off for a time, so it may have had more calls than these.
    pub partial: bool,
    /// Some function was switched off, so self times may include its calls.
    pub includes_off: bool,
}

/// How many calls were not measured, by their [status](fdr_indexer::CallStatus).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incomplete {
    /// Left without an exit. It is 0 under [`Options::include_unwound`].
    pub unwound: u64,
    /// Only the exit is in the log.
    pub entry_lost: u64,
    /// Still open at the thread's last record.
    pub unfinished: u64,
    /// Spanning a gap, a step back of the clock, or a time when their function was switched off.
    pub untrusted: u64,
}

impl Incomplete {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.unwound + self.entry_lost + self.unfinished + self.untrusted
    }
}

impl std::iter::Sum for Incomplete {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            unwound: sum.unwound + more.unwound,
            entry_lost: sum.entry_lost + more.entry_lost,
            unfinished: sum.unfinished + more.unfinished,
            untrusted: sum.untrusted + more.untrusted,
        })
    }
}

/// A row for each function that has a call in `logs`, in the order of the ids and then of the threads.
///
/// # Errors
///
/// [`Error::TooMany`] beyond 2,097,152 rows, where a row counts once for each status among its calls.
pub fn account<'a>(logs: &'a LogSet, options: &Options) -> Result<Vec<Row<'a>>, Error> {
    measure(logs, options)
}

/// [`account`] for any number of logs. The rows' ids, ticks and threads are those of the archive's outline.
pub fn account_archive<'a>(
    logs: &'a Archive<'_>,
    options: &Options,
) -> Result<Vec<Row<'a>>, Error> {
    logs.analyse(|| measure(logs, options))
}

fn measure<'a>(logs: &'a impl CallSource, options: &Options) -> Result<Vec<Row<'a>>, Error> {
    let threads = logs.outline().logs().iter().flat_map(|log| log.threads());
    let threads: Vec<_> = threads.filter(|_| options.per_thread).collect();
    let probe = |log| RowProbe::new(logs.outline(), log, options);
    let off = logs.outline().switched_off();
    let (cost, counts) = (logs.outline().event_cost(), Mutex::default());
    let summaries = if options.recursive_only {
        let split = SplitRecursions::find(logs)?;
        let recursive = |log| RecursiveOnly::new(probe(log), &split, log);
        measure_with(logs, recursive, recursive)?
    } else if cost.is_known() {
        measure_with(logs, |log| Counter::new(probe(log), log, &counts), probe)?
    } else {
        measure_with(logs, probe, probe)?
    };
    let counts = counts.into_inner().unwrap_or_else(PoisonError::into_inner);
    let steps = counts.into_rows();
    let recorder_ticks = |key, sum: u128, self_ticks: u128| {
        let steps = steps.get(&key)?;
        let part = |ticks, steps| cost.part_of(u64::try_from(ticks).unwrap_or(u64::MAX), steps);
        let in_sum = if options.self_time {
            steps.own
        } else {
            steps.total
        };
        Some((part(sum, in_sum), part(self_ticks, steps.own)))
    };
    let groups = into_measured(summaries);
    Ok(into_rows(groups, &threads, &off, recorder_ticks))
}

fn into_rows<'a>(
    groups: impl Iterator<Item = (Key, Statistics, u128)>,
    threads: &[&'a Thread],
    off: &SwitchedOff,
    recorder_ticks: impl Fn(Key, u128, u128) -> Option<(u64, u64)>,
) -> Vec<Row<'a>> {
    let (mut rows, mut groups) = (Vec::new(), groups.peekable());
    while let Some(&(first, ..)) = groups.peek() {
        let mut row = Row {
            function: first.function(),
            thread: threads.get(first.thread()).copied(),
            statistics: None,
            self_ticks: 0,
            recorder_ticks: None,
            incomplete: Incomplete::default(),
            partial: off.contains(first.function()),
            includes_off: off.any(),
        };
        while let Some((key, statistics, self_ticks)) =
            groups.next_if(|(key, ..)| key.is_in_row_of(first))
        {
            match key.group() {
                Group::Measured => {
                    row.recorder_ticks = recorder_ticks(key, statistics.sum, self_ticks);
                    (row.statistics, row.self_ticks) = (Some(statistics), self_ticks)
                }
                Group::Unwound => row.incomplete.unwound = statistics.count,
                Group::EntryLost => row.incomplete.entry_lost = statistics.count,
                Group::Unfinished => row.incomplete.unfinished = statistics.count,
                Group::Untrusted => row.incomplete.untrusted = statistics.count,
            }
        }
        rows.push(row);
    }
    rows
}
