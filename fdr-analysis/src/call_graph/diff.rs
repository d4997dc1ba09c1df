//! Two call graphs, side by side.

use std::iter;

use fdr_indexer::LogSet;

use super::{CallGraph, Options};
use crate::Error;
use crate::merge_functions::functions_to_merge;
use crate::min_duration::with_same_min_duration;
use crate::statistics::Stat;

/// What a [`GraphDiff`] compares. It keeps no other figures, so that two large graphs fit in memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// [`Options::include_unwound`] for each run.
    pub include_unwound: [bool; 2],
    /// The figures of edges.
    pub edge_stats: Vec<Stat>,
    /// The figures of vertices.
    pub vertex_stats: Vec<Stat>,
}

/// The call graphs of two runs, with common function ids.
///
/// A function that was switched off in either run is in neither graph: its callees count as its callers'.
#[derive(Clone, Debug)]
pub struct GraphDiff {
    /// By callee and caller.
    edges: [Table<(u32, Option<u32>)>; 2],
    vertices: [Table<u32>; 2],
    incomplete_calls: [u64; 2],
    has_partial_counts: bool,
}

/// How an edge or a vertex differs in the second run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Only the second run has it.
    Added,
    /// Only the first run has it.
    Removed,
    /// The figure grew by this fraction: 1 if it doubled, -0.5 if it halved, infinity if it was 0.
    By(f64),
    /// The change cannot be told: the figure was not asked for, or one run has no measured call. If a run
    /// was paused, lacks its short calls or has other patterns, this also replaces `Added`, `Removed` and
    /// any change of a count or a sum.
    Unknown,
}

/// The figures of an edge or a vertex in both runs.
#[derive(Clone, Copy, Debug)]
pub struct Comparison<'a> {
    stats: &'a [Stat],
    runs: [Option<&'a [f64]>; 2],
    has_partial_counts: bool,
}

impl Comparison<'_> {
    /// How `stat` changed.
    pub fn change(&self, stat: Stat) -> Change {
        if self.has_partial_counts
            && (self.runs.contains(&None) || matches!(stat, Stat::Count | Stat::Sum))
        {
            return Change::Unknown;
        }
        let (before, after) = match (self.runs, self.stats.iter().position(|&kept| kept == stat)) {
            ([None, _], _) => return Change::Added,
            ([_, None], _) => return Change::Removed,
            (_, None) => return Change::Unknown,
            ([Some(before), Some(after)], Some(column)) => (before[column], after[column]),
        };
        match after / before - 1.0 {
            _ if before == after => Change::By(0.0),
            growth if growth.is_nan() => Change::Unknown,
            growth => Change::By(growth),
        }
    }
}

impl GraphDiff {
    /// Compares the first of `logs` with the last.
    pub fn new(logs: &LogSet, options: &DiffOptions) -> Result<Self, Error> {
        let logs = &*with_same_min_duration(logs)?;
        let vertex_percentiles = options.vertex_stats.iter().any(|stat| stat.is_percentile());
        let mut diff = Self {
            edges: [(); 2].map(|()| Table::new(&options.edge_stats)),
            vertices: [(); 2].map(|()| Table::new(&options.vertex_stats)),
            incomplete_calls: [0; 2],
            has_partial_counts: logs.switched_off().all || logs.has_partial_counts(),
        };
        let off = functions_to_merge(logs, &[]);
        for (run, index) in [0, logs.logs().len() - 1].into_iter().enumerate() {
            // Each log is read alone, so that the second one's ticks are not rounded to the first one's
            // rate.
            let log = logs.logs()[index].clone().into();
            let include_unwound = options.include_unwound[run];
            // An id without a name is the same in all logs.
            let named = logs.logs()[index].symbols().iter().map(|(id, _)| id);
            let ids = named.chain(off.iter().copied());
            let merged = ids
                .filter(|&id| off.contains(&logs.common_id(index, id)))
                .collect();
            let mut graph = CallGraph::merging(
                &log,
                Options {
                    include_unwound,
                    vertex_percentiles,
                },
                &merged,
            )?;
            graph.renumber(|id| logs.common_id(index, id));
            diff.incomplete_calls[run] = graph.incomplete_calls();
            for edge in graph.edges().filter(|edge| edge.statistics.count > 0) {
                diff.edges[run].push((edge.callee, edge.caller), |stat| {
                    graph.count_or_seconds(stat, edge.statistics.get(stat))
                });
            }
            for vertex in graph.vertices() {
                let figure = |stat| vertex.get(stat).filter(|_| vertex.statistics.count > 0);
                diff.vertices[run].push(vertex.function, |stat| {
                    figure(stat).map_or(f64::NAN, |figure| graph.count_or_seconds(stat, figure))
                });
            }
        }
        Ok(diff)
    }

    /// The caller and callee of each edge with calls that count, in the order of [`CallGraph::edges`].
    pub fn edges(&self) -> impl Iterator<Item = (Option<u32>, u32, Comparison<'_>)> {
        pair_up(&self.edges, self.has_partial_counts)
            .map(|((callee, caller), comparison)| (caller, callee, comparison))
    }

    /// The functions of either run, in the order of their ids.
    pub fn vertices(&self) -> impl Iterator<Item = (u32, Comparison<'_>)> {
        pair_up(&self.vertices, self.has_partial_counts)
    }

    /// [`CallGraph::incomplete_calls`] for each run.
    pub fn incomplete_calls(&self) -> [u64; 2] {
        self.incomplete_calls
    }
}

impl CallGraph {
    fn renumber(&mut self, new_id: impl Fn(u32) -> u32) {
        for (link, _) in &mut self.links {
            (link.callee, link.caller) = (new_id(link.callee), link.caller.map(&new_id));
        }
        for (function, _) in &mut self.shared {
            *function = new_id(*function);
        }
        self.links.sort_unstable_by_key(|&(link, _)| link);
        self.shared.sort_unstable_by_key(|&(function, _)| function);
    }
}

/// One run's edges or vertices.
#[derive(Clone, Debug)]
struct Table<K> {
    stats: Vec<Stat>,
    /// Sorted.
    keys: Vec<K>,
    /// For each key, one for each of `stats`: a count, seconds, or NaN if no call counts.
    figures: Vec<f64>,
}

impl<K> Table<K> {
    fn new(stats: &[Stat]) -> Self {
        Self {
            stats: stats.to_vec(),
            keys: Vec::new(),
            figures: Vec::new(),
        }
    }

    fn push(&mut self, key: K, figure: impl Fn(Stat) -> f64) {
        self.keys.push(key);
        self.figures.extend(self.stats.iter().copied().map(figure));
    }
}

/// Each key of either table, in order.
fn pair_up<K: Ord + Copy>(
    tables: &[Table<K>; 2],
    has_partial_counts: bool,
) -> impl Iterator<Item = (K, Comparison<'_>)> {
    let stats = &tables[0].stats[..];
    let mut rows = tables.each_ref().map(|table| {
        let keys = table.keys.iter().enumerate();
        keys.map(|(row, &key)| (key, &table.figures[row * stats.len()..][..stats.len()]))
            .peekable()
    });
    iter::from_fn(move || {
        let least = rows
            .iter_mut()
            .filter_map(|rows| Some(rows.peek()?.0))
            .min()?;
        let runs = rows
            .each_mut()
            .map(|rows| Some(rows.next_if(|&(key, _)| key == least)?.1));
        Some((
            least,
            Comparison {
                stats,
                runs,
                has_partial_counts,
            },
        ))
    })
}
