//! What changed between two runs, with noise told apart from change.
//!
//! Runs differ in length, so totals are never compared: times are per call, and calls are per call
//! of the caller. Each of these is measured in 16 slices of each run, which hold equally many calls.
//! Its value is the median slice, and its interval reaches from the third lowest slice to the third
//! highest. So the interval shows how much the run itself varies, and does not shrink to nothing
//! over millions of calls. A [`Change`] is reported where the runs' intervals lie further apart than
//! [`Options::least_change`] and, for times, than 10 ns; or 1 µs, if it costs under 0.5% of the run.
//!
//! A busy machine slows all functions alike, but so may a compiler flag. So the drift that most
//! functions share can be discounted, between the runs and within each: see [`Options::absolute`].
//!
//! The slowest 1% of each path's self times are capped first, and total time is the sum of capped self
//! times. A preemption thus moves neither the function that it hits nor any caller.
//!
//! If both logs tell what an event cost, that is taken out of all times and given as [`Run::recorder_ticks`].
//! It is an estimate, so the intervals widen with the number of events in a call.
//!
//! A function that was switched off in either run counts as part of its callers in both. If the recorder
//! dropped short calls, or chose functions differently in the two runs, only total times are compared.
//!
//! ```no_run
//! use fdr_analysis::diff::{Diff, Options};
//! use fdr_indexer::{Log, LogSet};
//!
//! let logs = LogSet::new(Log::open("before.fdr")?, [Log::open("after.fdr")?]);
//! for change in Diff::of(&logs, Options::default())?.functions {
//!     println!("{}: {:?}", logs.symbols().name(change.function), change.kind);
//! }
//! # Ok::<(), fdr_analysis::Error>(())
//! ```

mod changes;
mod estimate;
mod plan;
mod recorder;
mod slices;
mod times;
mod totals;

use fdr_indexer::{CallVisitor, LogSet};
use rustc_hash::FxHashSet;

use crate::Error;
use crate::merge_functions::visit_calls_merging;
use crate::min_duration::with_same_min_duration;

/// How many calls a function needs in each run for its times to be compared.
pub const MIN_CALLS: u64 = 8;
/// How many functions, and how many paths, are compared: those that take the most time.
pub const MAX_COMPARED: usize = 10_000;
/// Longer paths are not compared. Their calls still count for their functions and their callers.
const MAX_PATH_LENGTH: usize = 256;

/// What counts as a change.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The smallest change that is reported, as a fraction. It is 0.05 by default.
    pub least_change: f64,
    /// Compares times as they are, and discounts no [`Diff::common_ratio`]. It is on by default.
    pub absolute: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            least_change: 0.05,
            absolute: true,
        }
    }
}

/// The way in which something changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// A call takes longer.
    Slower,
    /// A call takes less time.
    Faster,
    /// Each call of its caller calls it more often.
    MoreCalls,
    /// Each call of its caller calls it less often.
    FewerCalls,
    /// Only the second run has it.
    New,
    /// Only the first run has it.
    Gone,
}

/// What a [`Change`]'s values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Measure {
    /// Ticks per call, without its callees. This is where time went.
    SelfTime,
    /// Ticks per call, with its callees. This is where it shows.
    TotalTime,
    /// Calls per call of the caller.
    CallsPerCaller,
    /// Calls in the whole run, of what is new or gone.
    Calls,
}

/// One difference between the runs. Pairs of values hold the first run's, then the second's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The function that changed.
    pub function: u32,
    /// In [`Diff::paths`], all its callers, outermost first. In [`Diff::functions`], only the caller
    /// of [`Measure::CallsPerCaller`].
    pub callers: Vec<u32>,
    /// How it changed.
    pub kind: Kind,
    /// What `values` are.
    pub measure: Measure,
    /// The typical value in each run.
    pub values: [f64; 2],
    /// The least and the most that the second value may be, as a multiple of the first. It is
    /// infinite where the first may be 0.
    pub ratio: [f64; 2],
    /// Its calls in each run.
    pub calls: [u64; 2],
    /// The time that the change costs in the second run; negative if it saves some.
    pub extra_ticks: f64,
}

/// One run as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Its calls whose start is in the log.
    pub calls: u64,
    /// The recorded time inside calls, summed over threads.
    pub ticks: u64,
    /// The part of that time that lay above the caps, and so was not compared.
    pub outlier_ticks: u64,
    /// The part of that time that went into recording events. No [`Change`] holds it.
    pub recorder_ticks: u64,
}

/// The differences between two runs.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Diff {
    /// The first run and the second.
    pub runs: [Run; 2],
    /// Changes by function, whoever calls it, with the largest cost or saving first.
    pub functions: Vec<Change>,
    /// Changes by call path, in the same order. Paths under a new or gone one, and those of more than
    /// 256 functions, are not listed.
    pub paths: Vec<Change>,
    /// How many functions' times were compared.
    pub compared: usize,
    /// Those whose total time per call moved by twice the least change, but varies too much to tell.
    pub noisy: Vec<u32>,
    /// The functions with too few calls to tell, or with calls that last for much of a run.
    pub too_few_calls: Vec<u32>,
    /// How many functions and paths lie beyond [`MAX_COMPARED`].
    pub left_out: usize,
    /// The median function's self time in the second run, as a multiple of that in the first, if it was
    /// discounted as the machine's doing. That takes eight functions that move alike, by at most a factor of 2.
    pub common_ratio: Option<f64>,
}

impl Diff {
    /// Compares the first two logs of the set, on a core each. Fails if they have more than
    /// 2,097,152 paths.
    ///
    /// # Panics
    ///
    /// If the set holds only one log.
    pub fn of(logs: &LogSet, options: Options) -> Result<Self, Error> {
        let mut diff = Self::of_all_calls(&*with_same_min_duration(logs)?, options)?;
        // A call that is left out may have been made all the same, and its time is then its caller's.
        if logs.has_partial_counts() {
            for changes in [&mut diff.functions, &mut diff.paths] {
                changes.retain(|change| change.measure == Measure::TotalTime);
            }
        }
        Ok(diff)
    }

    fn of_all_calls(logs: &LogSet, options: Options) -> Result<Self, Error> {
        let totals = totals::Totals::of(logs)?;
        let plan = plan::Plan::of(&totals);
        let slices = slices::measure(logs, &totals, &plan)?;
        let mut diff = changes::detect(logs.clock(), &totals, &plan, &slices, options);
        diff.discount_pauses([0, 1].map(|run| logs.logs()[run].switched_off().all));
        Ok(diff)
    }

    /// Drops the findings that a pause explains. A paused run may lack any function, and after the pause
    /// its paths lack the callers that were already open.
    fn discount_pauses(&mut self, was_paused: [bool; 2]) {
        self.functions.retain(|change| match change.kind {
            Kind::New => !was_paused[0],
            Kind::Gone => !was_paused[1],
            _ => true,
        });
        if was_paused.contains(&true) {
            self.paths.retain(|change| change.measure != Measure::Calls);
        }
    }

    /// The functions, then the paths, whose calls surely take longer by more than `fraction`, callees included.
    ///
    /// It finds none under [`Options::least_change`].
    pub fn regressions(&self, fraction: f64) -> impl Iterator<Item = &Change> {
        let changes = self.functions.iter().chain(&self.paths);
        changes.filter(move |change| {
            change.measure == Measure::TotalTime && change.ratio[0] > 1.0 + fraction
        })
    }
}

/// Visits the two runs in parallel, with the `merged` functions counted as part of their callers.
fn visit_both<'a, V: CallVisitor<'a> + Send>(
    logs: &'a LogSet,
    merged: &FxHashSet<u32>,
    new_visitor: impl Fn(usize) -> V + Sync,
) -> Result<[V; 2], Error> {
    let visit = |run| visit_calls_merging(logs, run, new_visitor(run), merged);
    let (first, second) = rayon::join(|| visit(0), || visit(1));
    Ok([first?, second?])
}
