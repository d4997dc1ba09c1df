//! What the samples inside slow calls show that those inside typical calls do not.

mod call_samples;
mod heavy_hitters;

use fdr_indexer::{LogSet, SampleKind};

use super::Slow;
use super::population::Population;
use crate::Error;
use crate::frames::{Lookup, MissingBinary};
use crate::tree::stacks::Expansion;
use crate::tree::{Amount, Options};
use call_samples::CallSamples;

/// Some calls, and the samples that were taken in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evidence {
    /// The calls that ran while samples were kept.
    pub calls: u64,
    /// How many stacks were taken, whatever their weights.
    pub stacks: u64,
    /// What they stand for, in all the calls together. CPU time is at most the time that they ran.
    pub amount: Amount,
}

impl Evidence {
    /// Periods or allocations per call.
    pub fn mean_count(&self) -> f64 {
        self.amount.count as f64 / self.calls.max(1) as f64
    }

    /// Nanoseconds of CPU time, or bytes, per call.
    pub fn mean_value(&self) -> f64 {
        self.amount.value as f64 / self.calls.max(1) as f64
    }

    fn add_samples(&mut self, other: Self) {
        self.stacks += other.stacks;
        self.amount += other.amount;
    }
}

/// A path on which slow calls use more CPU time, or allocate more, than chance explains.
///
/// It has the samples at and under its last function, but for those of causes further in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampledCause {
    /// Names, outermost first, with inlined functions. It starts at the explained function.
    pub path: Vec<String>,
    /// Its part of the slow calls' samples.
    pub slow: Evidence,
    /// Its part of the typical calls' samples.
    pub typical: Evidence,
}

/// What one kind of samples says about the slow calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sampled {
    /// All samples in slow calls.
    pub slow: Evidence,
    /// All samples in typical calls. Without any such calls, the causes are simply the largest paths.
    pub typical: Evidence,
    /// The slow calls that are left out, because they ran before or after the samples.
    pub uncovered_calls: u64,
    /// The largest first.
    pub causes: Vec<SampledCause>,
}

/// The result of [`explain_samples`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampledExplanation {
    /// `None` if the logs have no samples of CPU time.
    pub cpu: Option<Sampled>,
    /// `None` if the logs have no allocations.
    pub allocations: Option<Sampled>,
    /// The modules whose inlined functions the paths lack.
    pub missing: Vec<MissingBinary>,
}

/// Compares the samples and allocations in the calls that [`explain`](super::explain) compares.
///
/// Stacks show code that is not traced, so this can name a cause where `explain` sees only self time.
pub fn explain_samples(
    logs: &LogSet,
    function: u32,
    slow: Slow,
    lookup: &Lookup,
) -> Result<SampledExplanation, Error> {
    let mut explanation = SampledExplanation::default();
    if logs.logs().iter().all(|log| log.samples().next().is_none()) {
        return Ok(explanation);
    }
    let population = Population::of(logs, function, slow)?;
    let cpu = CallSamples::of(logs, &population, SampleKind::Cpu)?;
    let allocations = CallSamples::of(logs, &population, SampleKind::Allocation)?;
    let stacks = cpu
        .iter()
        .chain(&allocations)
        .flat_map(|inside| &inside.stacks);
    let options = Options {
        lookup: lookup.clone(),
        ..Options::default()
    };
    let frames = Expansion::of(logs, stacks.map(|&(stack, _)| stack), &options)?;

    let name = logs.symbols().name(function);
    let compare = |inside: CallSamples<'_>| Sampled {
        causes: heavy_hitters::causes(&inside, &frames, &name, logs.symbols()),
        slow: inside.all.slow,
        typical: inside.all.typical,
        uncovered_calls: inside.uncovered_calls,
    };
    (explanation.cpu, explanation.allocations) = (cpu.map(compare), allocations.map(compare));
    explanation.missing = frames.table.missing().to_vec();
    Ok(explanation)
}
