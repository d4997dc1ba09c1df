//! Exact percentiles of the pauses that count.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cycle, Phases};
use crate::statistics::percentile_rank;

/// The durations of some pauses, in ticks. Without any, every figure is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PauseStatistics {
    sorted: Vec<u64>,
}

impl PauseStatistics {
    fn new(mut sorted: Vec<u64>) -> Self {
        sorted.sort_unstable();
        Self { sorted }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.sorted.len() as u64
    }

    /// Their sum. Pauses of two threads at the same time both count.
    pub fn sum(&self) -> u64 {
        self.sorted.iter().copied().fold(0, u64::saturating_add)
    }

    /// The longest.
    pub fn longest(&self) -> u64 {
        self.percentile(1.0)
    }

    /// Element `floor(fraction * count)` of the sorted durations, as for calls.
    pub fn percentile(&self, fraction: f64) -> u64 {
        let rank = percentile_rank(self.count(), fraction);
        self.sorted.get(rank as usize).copied().unwrap_or(0)
    }
}

/// The pauses of one name, in the cycles of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedPauses<'a> {
    /// The cycles' name.
    pub cycle: &'a str,
    /// The pauses' name.
    pub name: &'a str,
    /// How long they took.
    pub statistics: PauseStatistics,
}

impl Phases<'_> {
    /// All pauses that count.
    pub fn pauses(&self) -> PauseStatistics {
        PauseStatistics::new(self.cycles.iter().flat_map(Cycle::pauses).collect())
    }

    /// [`Self::pauses`] by name, the largest sum first.
    pub fn pauses_by_name(&self) -> Vec<NamedPauses<'_>> {
        let mut durations = BTreeMap::<(&str, &str), Vec<u64>>::new();
        for (cycle, phase) in self.by_cycle() {
            if let Some(ticks) = phase.counted_ticks() {
                durations
                    .entry((&cycle.name, &phase.name))
                    .or_default()
                    .push(ticks);
            }
        }
        let named = durations
            .into_iter()
            .map(|((cycle, name), durations)| NamedPauses {
                cycle,
                name,
                statistics: PauseStatistics::new(durations),
            });
        let mut named: Vec<_> = named.collect();
        named.sort_by_cached_key(|pauses| Reverse(pauses.statistics.sum()));
        named
    }
}
