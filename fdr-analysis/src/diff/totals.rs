//! The first pass: which paths and functions the runs have, and how much of each.

use std::ops::AddAssign;

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EventCost, LogSet, Thread};
use rustc_hash::FxHashSet;

use super::{recorder, visit_both};
use crate::Error;
use crate::call_tree::MAX_PATHS;
use crate::merge_functions::functions_to_merge;
use crate::paths::Paths;

/// The calls of a path or a function in one run. Calls whose entry was lost are not counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub calls: u64,
    pub self_ticks: u64,
    pub total_ticks: u64,
    /// The recorder's cost, which has been subtracted from `total_ticks`.
    pub recorder_ticks: u64,
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.self_ticks = self.self_ticks.saturating_add(other.self_ticks);
        self.total_ticks = self.total_ticks.saturating_add(other.total_ticks);
        self.recorder_ticks = self.recorder_ticks.saturating_add(other.recorder_ticks);
    }
}

pub(super) fn add_pair(sum: &mut [Count; 2], other: &[Count; 2]) {
    sum[0] += other[0];
    sum[1] += other[1];
}

pub(super) struct Totals {
    pub paths: Paths,
    /// By node. The root has the sum of all others.
    pub by_path: Vec<[Count; 2]>,
    /// Numbers the functions, as paths of length 1.
    pub functions: Paths,
    pub by_function: Vec<[Count; 2]>,
    /// Each run's ticks from its start to the end of its last call.
    pub spans: [u64; 2],
    /// Each run's time inside calls, as measured.
    pub ticks: [u64; 2],
    pub costs: [EventCost; 2],
    /// The functions that count as part of their callers.
    pub merged: FxHashSet<u32>,
}

impl Totals {
    pub(super) fn of(logs: &LogSet) -> Result<Self, Error> {
        let (merged, costs) = (functions_to_merge(logs, &[]), recorder::costs(logs));
        let [mut first, mut second] = visit_both(logs, &merged, |_| Counter::default())?;
        let ticks = [first.ticks(), second.ticks()];
        first.subtract_recorder_cost(costs[0]);
        second.subtract_recorder_cost(costs[1]);
        let spans =
            [&first, &second].map(|run| run.last_tick.saturating_sub(logs.clock().start_tick()));
        let mut paths = first.paths;
        let here = paths.merge(&second.paths);
        drop(second.paths);
        if paths.len() > MAX_PATHS {
            return Err(Error::TooMany {
                what: "call paths",
                limit: MAX_PATHS,
            });
        }
        let mut by_path = vec![[Count::default(); 2]; paths.len()];
        by_path
            .iter_mut()
            .zip(first.counts)
            .for_each(|(pair, count)| pair[0] = count);
        here.into_iter()
            .zip(second.counts)
            .for_each(|(node, count)| by_path[node as usize][1] = count);

        let (mut functions, mut by_function) = (Paths::new(), Vec::new());
        for node in 1..paths.len() {
            let (counts, index) = (
                by_path[node],
                functions.child(Paths::ROOT, paths.function(node as u32)),
            );
            by_function.resize(functions.len(), [Count::default(); 2]);
            add_pair(&mut by_function[index as usize], &counts);
            add_pair(&mut by_path[0], &counts);
        }
        Ok(Self {
            paths,
            by_path,
            functions,
            by_function,
            spans,
            ticks,
            costs,
            merged,
        })
    }

    /// The index in `by_function` of a path's innermost function.
    pub(super) fn function_index(&self, node: u32) -> usize {
        self.functions
            .get(Paths::ROOT, self.paths.function(node))
            .unwrap_or_default() as usize
    }
}

#[derive(Default)]
struct Counter {
    paths: Paths,
    counts: Vec<Count>,
    last_tick: u64,
}

impl Counter {
    fn ticks(&self) -> u64 {
        let paths = self.counts.iter().skip(1);
        paths.fold(0, |sum, count| sum.saturating_add(count.self_ticks))
    }

    fn subtract_recorder_cost(&mut self, cost: EventCost) {
        let mut callee_calls = vec![0; self.counts.len()];
        // In reverse order, children are done before their parent.
        for node in (1..self.counts.len()).rev() {
            let (count, parent) = (&mut self.counts[node], self.paths.parent(node as u32));
            let own = cost.part_of(count.self_ticks, count.calls + callee_calls[node]);
            count.self_ticks -= own;
            count.recorder_ticks = count.recorder_ticks.saturating_add(own);
            count.total_ticks = count.total_ticks.saturating_sub(count.recorder_ticks);
            callee_calls[parent as usize] += count.calls;
            let recorder_ticks = count.recorder_ticks;
            self.counts[parent as usize] += Count {
                recorder_ticks,
                ..Count::default()
            };
        }
    }
}

impl<'a> CallVisitor<'a> for Counter {
    type Frame = u32;

    fn begin_thread(&mut self, _: &'a Thread) -> u32 {
        Paths::ROOT
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut u32) -> u32 {
        if self.paths.len() > MAX_PATHS {
            Paths::ROOT
        } else {
            self.paths.child(*parent, entry.function)
        }
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, node: u32, _: &mut u32) {
        if node as usize >= self.counts.len() {
            self.counts.resize(self.paths.len(), Count::default());
        }
        let calls = u64::from(call.status != CallStatus::EntryLost);
        self.counts[node as usize] += Count {
            calls,
            self_ticks: call.self_ticks,
            total_ticks: call.elapsed_ticks(),
            recorder_ticks: 0,
        };
        self.last_tick = self.last_tick.max(call.end_tick);
    }
}
