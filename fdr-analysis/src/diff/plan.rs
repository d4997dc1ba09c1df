//! Chooses what to measure in slices, so that memory does not grow with the number of paths.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::totals::{Count, Totals, add_pair};
use super::{MAX_COMPARED, MAX_PATH_LENGTH, MIN_CALLS};
use crate::paths::Paths;

/// A run must be this many times as long as a call. The duration of a longer call, such as `main`, depends
/// on the length of the run.
const MIN_RUN_TO_CALL_RATIO: u64 = 6;

/// What a measurement is about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Path(u32),
    Function(u32),
    Edge { caller: u32, function: u32 },
}

/// A path or a function whose times are measured.
pub(super) struct Timing {
    pub subject: Subject,
    pub counts: [Count; 2],
}

/// A path or an edge whose calls are counted for each call of its caller.
pub(super) struct Rate {
    pub subject: Subject,
    pub counts: [Count; 2],
    /// An index into the timings.
    pub caller: u32,
    /// An index into the timings, or [`NONE`].
    pub callee: u32,
}

/// In place of an index, where nothing is measured.
pub(super) const NONE: u32 = u32::MAX;

/// The measurements that the calls of one path go into: first by path, then by function.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub timings: [u32; 2],
    pub rates: [u32; 2],
}

pub(super) struct Plan {
    pub timings: Vec<Timing>,
    pub rates: Vec<Rate>,
    /// By node.
    pub routes: Vec<Route>,
    /// By node: whether it is within [`MAX_PATH_LENGTH`].
    pub is_short: Vec<bool>,
    pub left_out: usize,
}

impl Totals {
    /// Whether these calls are enough, and short enough, to have a typical time.
    pub(super) fn is_comparable(&self, counts: &[Count; 2]) -> bool {
        let mut runs = counts.iter().zip(self.spans);
        runs.all(|(count, span)| {
            let measured = count.total_ticks.saturating_add(count.recorder_ticks);
            count.calls >= MIN_CALLS && measured / count.calls <= span / MIN_RUN_TO_CALL_RATIO
        })
    }
}

/// The indices of those that take the most time, in order. The others are counted in `left_out`.
pub(super) fn heaviest(
    indices: impl Iterator<Item = usize>,
    counts: &[[Count; 2]],
    left_out: &mut usize,
) -> Vec<usize> {
    let mut indices: Vec<_> = indices.collect();
    if indices.len() > MAX_COMPARED {
        let weight = |index: usize| {
            counts[index][0]
                .total_ticks
                .max(counts[index][1].total_ticks)
        };
        indices.select_nth_unstable_by_key(MAX_COMPARED, |&index| (Reverse(weight(index)), index));
        *left_out += indices.drain(MAX_COMPARED..).count();
        indices.sort_unstable();
    }
    indices
}

fn is_frequent(counts: &[Count; 2]) -> bool {
    counts.iter().any(|count| count.calls >= MIN_CALLS)
}

impl Plan {
    pub(super) fn of(totals: &Totals) -> Self {
        let paths = &totals.paths;
        let mut lengths = vec![0u16; paths.len()];
        for node in 1..paths.len() {
            lengths[node] = lengths[paths.parent(node as u32) as usize].saturating_add(1);
        }
        let mut plan = Self {
            timings: Vec::new(),
            rates: Vec::new(),
            routes: vec![
                Route {
                    timings: [NONE; 2],
                    rates: [NONE; 2]
                };
                paths.len()
            ],
            is_short: lengths
                .into_iter()
                .map(|length| usize::from(length) <= MAX_PATH_LENGTH)
                .collect(),
            left_out: 0,
        };
        plan.time_functions(totals);
        plan.time_paths(totals);
        plan.rate_paths(totals);
        plan.rate_edges(totals);
        plan
    }

    fn time_functions(&mut self, totals: &Totals) {
        let counts = &totals.by_function;
        let comparable = (1..counts.len()).filter(|&index| totals.is_comparable(&counts[index]));
        let mut timings = vec![NONE; counts.len()];
        for index in heaviest(comparable, counts, &mut self.left_out) {
            timings[index] = self.timings.len() as u32;
            let subject = Subject::Function(totals.functions.function(index as u32));
            self.timings.push(Timing {
                subject,
                counts: counts[index],
            });
        }
        for (node, route) in (0..).zip(&mut self.routes).skip(1) {
            route.timings[1] = timings[totals.function_index(node)];
        }
    }

    fn time_paths(&mut self, totals: &Totals) {
        let counts = &totals.by_path;
        let comparable = (1..counts.len())
            .filter(|&node| self.is_short[node] && totals.is_comparable(&counts[node]));
        for node in heaviest(comparable, counts, &mut self.left_out) {
            self.routes[node].timings[0] = self.timings.len() as u32;
            self.timings.push(Timing {
                subject: Subject::Path(node as u32),
                counts: counts[node],
            });
        }
    }

    /// The timings of a node's caller, by path and by function.
    pub(super) fn callers(&self, paths: &Paths, node: usize) -> [u32; 2] {
        self.routes[paths.parent(node as u32) as usize].timings
    }

    /// A path that one run lacks is new or gone, and needs no rate.
    fn rate_paths(&mut self, totals: &Totals) {
        let (paths, counts) = (&totals.paths, &totals.by_path);
        let is_in_both = |node: usize| counts[node].iter().all(|count| count.calls > 0);
        let rated: Vec<_> = (1..counts.len())
            .filter(|&node| self.is_short[node] && self.callers(paths, node)[0] != NONE)
            .filter(|&node| is_in_both(node) && is_frequent(&counts[node]))
            .collect();
        for node in heaviest(rated.into_iter(), counts, &mut self.left_out) {
            self.routes[node].rates[0] = self.rates.len() as u32;
            let (caller, callee) = (self.callers(paths, node)[0], self.routes[node].timings[0]);
            self.rates.push(Rate {
                subject: Subject::Path(node as u32),
                counts: counts[node],
                caller,
                callee,
            });
        }
    }

    /// An edge gets a rate if both runs have its callee, even if one run lacks the edge itself.
    fn rate_edges(&mut self, totals: &Totals) {
        let paths = &totals.paths;
        let is_shared = |node: u32| {
            totals.by_function[totals.function_index(node)]
                .iter()
                .all(|count| count.calls > 0)
        };
        // Each edge keeps one of its nodes as an example.
        let (mut edges, mut counts, mut examples) = (FxHashMap::default(), Vec::new(), Vec::new());
        let mut edge_of = vec![NONE; paths.len()];
        for node in 1..paths.len() as u32 {
            let caller = self.callers(paths, node as usize)[1];
            if caller != NONE && is_shared(node) {
                let edge = *edges
                    .entry((caller, paths.function(node)))
                    .or_insert_with(|| {
                        counts.push([Count::default(); 2]);
                        examples.push(node);
                        counts.len() as u32 - 1
                    });
                add_pair(&mut counts[edge as usize], &totals.by_path[node as usize]);
                edge_of[node as usize] = edge;
            }
        }
        let mut rates = vec![NONE; counts.len()];
        let frequent = (0..counts.len()).filter(|&edge| is_frequent(&counts[edge]));
        for edge in heaviest(frequent, &counts, &mut self.left_out) {
            let node = examples[edge];
            rates[edge] = self.rates.len() as u32;
            self.rates.push(Rate {
                subject: Subject::Edge {
                    caller: paths.function(paths.parent(node)),
                    function: paths.function(node),
                },
                counts: counts[edge],
                caller: self.callers(paths, node as usize)[1],
                callee: self.routes[node as usize].timings[1],
            });
        }
        for (route, edge) in self.routes.iter_mut().zip(edge_of) {
            route.rates[1] = rates.get(edge as usize).copied().unwrap_or(NONE);
        }
    }
}
