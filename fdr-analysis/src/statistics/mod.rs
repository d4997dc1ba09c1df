//! Exact statistics of values that are taken from calls, in bounded memory.
//!
//! One pass is enough while the values fit the budget, as they do in real logs because short
//! durations repeat and are only counted ([`one_pass`]). Otherwise the totals are taken first, and
//! further passes close in on the wanted ranks ([`narrowing`]).

mod narrowing;
mod one_pass;
mod probe;
mod summary;
#[cfg(test)]
mod tests;
mod values;

use fdr_indexer::{CallSource, LogSet};

use crate::Error;
pub(crate) use one_pass::{SLOT_BITS, slot_of};
use probe::Sampling;
pub(crate) use probe::{Probe, Sample, Sampler};
pub(crate) use summary::percentile_rank;
use summary::{Summaries, Totals};

/// The count, extremes, percentiles and sum of some durations, which are in ticks.
///
/// Percentile p of n sorted durations is element `floor(p * n)`, as in `llvm-xray`. None is an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many durations there are.
    pub count: u64,
    /// The shortest.
    pub min: u64,
    /// The 50th percentile.
    pub median: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub max: u64,
    /// All together. Nested calls overlap, so it may be far more than the log's length.
    pub sum: u128,
}

/// One of the figures in [`Statistics`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the field of the same name")]
#[non_exhaustive]
pub enum Stat {
    Count,
    Min,
    Median,
    P90,
    P99,
    Max,
    Sum,
}

impl Stat {
    /// Whether the figure needs all the values, and not just their totals.
    pub fn is_percentile(self) -> bool {
        matches!(self, Self::Median | Self::P90 | Self::P99)
    }
}

impl Statistics {
    const FRACTIONS: [f64; 3] = [0.5, 0.9, 0.99];

    /// The figure that `stat` names.
    pub fn get(&self, stat: Stat) -> u128 {
        match stat {
            Stat::Count => self.count.into(),
            Stat::Min => self.min.into(),
            Stat::Median => self.median.into(),
            Stat::P90 => self.p90.into(),
            Stat::P99 => self.p99.into(),
            Stat::Max => self.max.into(),
            Stat::Sum => self.sum,
        }
    }

    fn new(totals: &Totals, percentiles: &[u64]) -> Self {
        Self {
            count: totals.count,
            min: totals.min,
            median: percentiles[0],
            p90: percentiles[1],
            p99: percentiles[2],
            max: totals.max,
            sum: totals.sum,
        }
    }
}

/// What a measurement may use.
#[derive(Clone, Copy)]
struct Limits {
    /// The bytes for values and counts, on all cores together.
    budget: usize,
    keys: usize,
}

const LIMITS: Limits = Limits {
    budget: 64 << 20,
    keys: 1 << 21,
};

/// The statistics of each key's values, sorted by key.
pub(crate) fn measure<S: Sampler>(
    logs: &LogSet,
    sampler: &S,
) -> Result<Vec<(S::Key, Statistics)>, Error> {
    let probe = |log| Sampling { sampler, log };
    Ok(into_measured(measure_with(logs, probe, probe)?)
        .map(|(key, statistics, _)| (key, statistics))
        .collect())
}

/// A key, its statistics, and the sum of its samples' [`Sample::addend`].
pub(crate) type Measured<K> = (K, Statistics, u128);

/// [`measure`] for a [`Probe`]. `first` makes those of the first pass, which sees every call once, and `later` the others.
pub(crate) fn measure_with<P: Probe, Q: Probe<Key = P::Key>>(
    logs: &impl CallSource,
    first: impl Fn(usize) -> P + Sync,
    later: impl Fn(usize) -> Q + Sync,
) -> Result<Summaries<P::Key>, Error> {
    summarize(logs, (&first, &later), &Statistics::FRACTIONS, LIMITS)
}

/// In the order of the keys.
pub(crate) fn into_measured<K>(summaries: Summaries<K>) -> impl Iterator<Item = Measured<K>> {
    summaries.drain(|key, totals, percentiles| {
        (key, Statistics::new(totals, percentiles), totals.addends)
    })
}

/// A key, its count, and its value at each fraction that was asked for.
pub(crate) type Quantiles<K> = (K, u64, Vec<u64>);

/// Any percentiles of each key's values, sorted by key. A fraction of 1 gives the largest.
pub(crate) fn quantiles<S: Sampler>(
    logs: &LogSet,
    sampler: &S,
    fractions: &[f64],
) -> Result<Vec<Quantiles<S::Key>>, Error> {
    let probe = |log| Sampling { sampler, log };
    let summaries = summarize(logs, (&probe, &probe), fractions, LIMITS)?;
    Ok(summaries
        .drain(|key, totals, values| (key, totals.count, values.to_vec()))
        .collect())
}

fn summarize<P: Probe, Q: Probe<Key = P::Key>>(
    logs: &impl CallSource,
    (first, later): (&(impl Fn(usize) -> P + Sync), &(impl Fn(usize) -> Q + Sync)),
    fractions: &[f64],
    limits: Limits,
) -> Result<Summaries<P::Key>, Error> {
    match one_pass::summarize(logs, first, fractions, limits.budget)? {
        Some(summaries) => Ok(summaries),
        None => narrowing::summarize(logs, later, fractions, limits),
    }
}
