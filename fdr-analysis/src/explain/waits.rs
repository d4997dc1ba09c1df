//! Walks the critical paths of the slowest calls, and of some typical ones to compare them with.

use std::collections::BinaryHeap;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};

use super::population::{Class, Population};
use super::profile::Profile;
use crate::Error;
use crate::critical_path::{Interval, Track, Walks, track};
use crate::frames::Lookup;
use crate::off_cpu::Schedule;

const TYPICAL_CALLS: usize = 200;

/// `None` if the logs have nothing but calls to go by. `typical` is `None` if there are too few to compare with.
pub(super) fn walk(
    logs: &LogSet,
    schedules: &[Schedule],
    slowest: &[&Profile],
    typical: Option<&Population>,
    lookup: &Lookup,
) -> Result<Option<Walks>, Error> {
    let has_evidence = !schedules.is_empty()
        || (logs.logs().iter())
            .any(|log| log.samples().next().is_some() || log.waits().next().is_some());
    if slowest.is_empty() || !has_evidence {
        return Ok(None);
    }
    let slow = Vec::from_iter(slowest.iter().map(|Profile { call, .. }| Interval {
        track: track(call.log, call.pid, call.tid),
        ticks: call.start_tick..call.start_tick.saturating_add(call.duration_ticks),
    }));
    let mut chosen = Vec::new();
    if let Some(population) = typical {
        let samplers = logs.fold_calls(|log| TypicalSampler {
            population,
            track: track(log, 0, 0),
            chosen: BinaryHeap::new(),
        })?;
        chosen.extend(samplers.into_iter().flat_map(|it| it.chosen));
        chosen.sort_unstable();
    }
    let chosen = chosen.into_iter().take(TYPICAL_CALLS);
    let typical = Vec::from_iter(chosen.map(|(_, track, start, end)| Interval {
        track,
        ticks: start..end,
    }));
    Walks::of(logs, schedules, &slow, &typical, lookup).map(Some)
}

/// Keeps the typical calls with the lowest hashes, which are the same on any number of cores.
struct TypicalSampler<'p> {
    population: &'p Population,
    track: Track,
    chosen: BinaryHeap<(u64, Track, u64, u64)>,
}

impl<'a> CallVisitor<'a> for TypicalSampler<'_> {
    /// Whether the call is one that counts, or inside one.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.track = track(self.track.log, thread.pid(), thread.tid());
        false
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut bool) -> bool {
        *parent || self.population.roots.begin_at(self.track.log, entry)
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, is_within: bool, parent: &mut bool) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        if !is_within || *parent {
            return;
        }
        let hash = call.id.wrapping_mul(GOLDEN_RATIO);
        let is_full = self.chosen.len() == TYPICAL_CALLS;
        if is_full && self.chosen.peek().is_some_and(|last| last.0 < hash) {
            return;
        }
        if let Class::Typical = self.population.classify(self.track.log, call) {
            self.chosen
                .push((hash, self.track, call.start_tick, call.end_tick));
            if is_full {
                self.chosen.pop();
            }
        }
    }
}
