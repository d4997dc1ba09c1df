//! Why a function's slow calls were slow.
//!
//! A first pass learns which durations are slow and which typical. A second one splits each such
//! call's time by call path. The causes are the paths on which the slow calls spent more.

mod cause_kind;
mod causes;
mod exact;
mod groups;
mod hidden_calls;
mod off_cpu;
mod pauses;
mod population;
mod preemption;
mod profile;
mod profiler;
mod sampled;
mod subtree;
mod waits;

use fdr_indexer::LogSet;

pub use cause_kind::CauseKind;
pub use causes::{Cause, HiddenCalls};
pub use groups::{Group, GroupKind};
pub use off_cpu::Splits;
pub use pauses::PauseOverlap;
pub use sampled::{Evidence, Sampled, SampledCause, SampledExplanation, explain_samples};
pub use subtree::Subtree;

use crate::critical_path::CriticalPath;
use crate::frames::{Lookup, MissingBinary};
use crate::{Error, TimedCall};
use causes::Comparison;
use population::Population;
use profile::Sums;

/// With fewer typical calls there is nothing to compare with.
const MIN_TYPICAL: u64 = 3;

/// A call, by its log and its id there.
type CallKey = (usize, u64);

/// Which calls [`explain`] explains.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Slow {
    /// Those that stand out: more than twice the median, and above it by more than eight times the
    /// distance from the lower quartile to the median. Of three calls or fewer, the slowest.
    #[default]
    Outliers,
    /// Those that take more ticks than this.
    AboveTicks(u64),
    /// Those above this percentile, given as a fraction such as 0.99; at least the slowest.
    AbovePercentile(f64),
    /// One call: the slowest for 1, the next for 2, and so on.
    Ranked(usize),
    /// One call: the slowest whose first argument is this.
    WithArgument(u64),
    /// One call: the slowest that runs at this tick, on this thread if one is given.
    At {
        /// A tick within the call.
        tick: u64,
        /// Its thread.
        tid: Option<u32>,
    },
    /// One call, such as a snapshot's [`Trigger`](fdr_indexer::Trigger), even inside another call
    /// of the function. The calls around it then do not count.
    Exact {
        /// Its process.
        pid: u32,
        /// Its thread.
        tid: u32,
        /// When it began.
        start_tick: u64,
        /// When it ended.
        end_tick: u64,
    },
}

/// What [`explain`] could tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// There are causes.
    Explained,
    /// No path differs by more than it varies among typical calls.
    NoCause,
    /// No call is slow, or none is the chosen one.
    NoSlowCalls,
    /// There are too few typical calls to compare with. See [`Explanation::breakdown`].
    TooFewCalls,
}

/// The result of [`explain`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// What could be told.
    pub verdict: Verdict,
    /// The function's complete calls, without those inside another of its complete calls.
    pub calls: u64,
    /// Their median duration.
    pub median_ticks: u64,
    /// Slow calls take longer than this, unless one call was chosen.
    pub threshold_ticks: Option<u64>,
    /// The calls that are neither slow nor in the slowest tenth.
    pub typical_calls: u64,
    /// Their mean duration.
    pub typical_ticks: u64,
    /// The slow calls that were compared.
    pub slow_calls: u64,
    /// Their mean duration.
    pub slow_ticks: u64,
    /// Slow calls that began before the oldest record. Only the rest of them is split by path.
    pub cut_short_calls: u64,
    /// How much of a mean slow call lies before the oldest record.
    pub overwritten_ticks: u64,
    /// How much more of a mean slow call is the cost of recording its events. No path has that time.
    pub recorder_ticks: u64,
    /// The slowest of the slow calls, slowest first.
    pub slowest: Vec<TimedCall>,
    /// Over all slow calls, the largest first.
    pub causes: Vec<Cause>,
    /// With too few calls to compare: all of the slow calls' time by path, the largest first, as if
    /// typical calls took none.
    pub breakdown: Vec<Cause>,
    /// The function that most of the causes, or of the breakdown, lie under.
    pub subtree: Option<Subtree>,
    /// The slowest 1,000 calls by cause, the costliest group first. Empty if they all have the same.
    pub groups: Vec<Group>,
    /// The program's pauses, on any thread, that slow calls overlap; the most time first.
    pub pauses: Vec<PauseOverlap>,
    /// Their running, blocked and preempted time, if the logs have the states of threads.
    pub splits: Option<Splits>,
    /// What held them up, on any thread. Empty if the logs have no waits, samples or states of threads.
    pub critical_path: CriticalPath,
    /// The modules whose lines and inlined functions the critical path lacks.
    pub missing: Vec<MissingBinary>,
}

impl Explanation {
    /// The critical path of the costliest group, or else of all slow calls.
    pub fn leading_path(&self) -> &CriticalPath {
        (self.groups.first()).map_or(&self.critical_path, |group| &group.critical_path)
    }
}

/// Compares the `slow` calls of `function` with its typical ones.
///
/// Recursion is folded: a path holds each function once, and ends after 256. Any other function that was
/// [switched off](LogSet::switched_off) is in no path: in all calls, its time counts as its caller's.
pub fn explain(logs: &LogSet, function: u32, slow: Slow) -> Result<Explanation, Error> {
    explain_with(logs, function, slow, &Lookup::default())
}

/// [`explain`], with further places to look for the DWARF that gives the critical path its lines.
pub fn explain_with(
    logs: &LogSet,
    function: u32,
    slow: Slow,
    lookup: &Lookup,
) -> Result<Explanation, Error> {
    let population = Population::of(logs, function, slow)?;
    let tally = profiler::tally(logs, &population)?;
    let (slow, profiles) = (&tally.slow, tally.slowest.sorted());

    let can_compare = slow.count > 0 && tally.typical.count >= MIN_TYPICAL;
    let no_calls = Sums::default();
    let baseline = if can_compare {
        &tally.typical
    } else {
        &no_calls
    };
    let comparison = Comparison::new(&tally.paths, baseline, logs.has_partial_counts());
    let (causes, breakdown) = match comparison.causes(slow) {
        causes if can_compare => (causes, Vec::new()),
        breakdown => (Vec::new(), breakdown),
    };
    let is_jitter = causes.is_empty() && breakdown.is_empty() && tally.cut_short_calls == 0;
    let verdict = match () {
        () if !causes.is_empty() => Verdict::Explained,
        () if can_compare => Verdict::NoCause,
        () if slow.count == 0 && population.calls > MIN_TYPICAL => Verdict::NoSlowCalls,
        () => Verdict::TooFewCalls,
    };
    let schedules = off_cpu::schedules(logs);
    let typical = can_compare.then_some(&population);
    let walks = waits::walk(logs, &schedules, &profiles, typical, lookup)?;
    let walks = walks.filter(|_| verdict != Verdict::NoCause);
    let mut found = Explanation {
        verdict,
        calls: population.calls,
        median_ticks: population.median_ticks,
        threshold_ticks: population.threshold_ticks(),
        typical_calls: tally.typical.count,
        typical_ticks: tally.typical.mean_ticks(),
        slow_calls: slow.count,
        slow_ticks: slow.mean_ticks(),
        cut_short_calls: tally.cut_short_calls,
        overwritten_ticks: slow.overwritten_ticks(),
        recorder_ticks: comparison.recorder_ticks(slow),
        slowest: groups::examples(&profiles),
        groups: if verdict == Verdict::Explained {
            groups::by_cause(
                &comparison,
                &profiles,
                &schedules,
                walks.as_ref(),
                logs.clock(),
            )
        } else {
            Vec::new()
        },
        pauses: pauses::overlaps(logs, &population)?,
        causes,
        breakdown,
        subtree: comparison.subtree(slow).filter(|_| !is_jitter),
        splits: None,
        critical_path: (walks.as_ref())
            .map(|it| it.critical_path(0..profiles.len()))
            .unwrap_or_default(),
        missing: walks.map(|it| it.missing).unwrap_or_default(),
    };
    found.splits = off_cpu::splits(logs, &schedules, &population, &found)?;
    hidden_calls::annotate(logs, function, &mut found)?;
    Ok(found)
}
