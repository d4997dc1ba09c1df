//! Who calls whom, how often and for how long.

mod diff;
mod samplers;

use fdr_indexer::{LogSet, SwitchedOff};
use rustc_hash::FxHashSet;

pub use diff::{Change, Comparison, DiffOptions, GraphDiff};

use crate::Error;
use crate::statistics::{Stat, Statistics, measure};
use samplers::{ByEdge, ByEdgeMerging, ByFunction, Link};

/// How to build a [`CallGraph`]. Start from `Options::default()`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Counts unwound calls too, as if they had lasted until their caller's exit.
    pub include_unwound: bool,
    /// Finds the percentiles of every [`Vertex`], which may take another pass over the logs.
    pub vertex_percentiles: bool,
}

/// A [`Vertex`] for each function that was entered, and an [`Edge`] for each of its callers.
///
/// ```no_run
/// use fdr_analysis::call_graph::{CallGraph, Options};
///
/// let logs = fdr_indexer::Log::open("run.fdr")?.into();
/// let graph = CallGraph::new(&logs, Options::default())?;
/// for edge in graph.edges() {
///     let name = |id| logs.symbols().name(id);
///     println!("{:?} calls {} {} times", edge.caller.map(name), name(edge.callee), edge.statistics.count);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct CallGraph {
    /// Sorted. Edges and vertices are views of these, which keeps a large graph small.
    links: Vec<(Link, Statistics)>,
    /// The functions with several callers, sorted: percentiles cannot be summed over edges.
    shared: Vec<(u32, Statistics)>,
    ticks_per_second: u64,
    off: SwitchedOff,
}

/// The calls of one function from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// `None` for the outermost calls that the log knows.
    pub caller: Option<u32>,
    /// The called function.
    pub callee: u32,
    /// The inclusive durations of the calls that count. All is 0 if there are none.
    pub statistics: Statistics,
    /// How many other calls there were.
    pub incomplete: u64,
    /// One of its ends was switched off for a time, so calls may be missing.
    pub partial: bool,
}

/// The calls of one function, from anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vertex {
    /// The function's id.
    pub function: u32,
    /// How many calls do not count.
    pub incomplete: u64,
    /// It was switched off for a time, so calls may be missing.
    pub partial: bool,
    statistics: Statistics,
    has_percentiles: bool,
}

impl Vertex {
    /// A figure of the inclusive durations of the calls that count, or 0 if there are none.
    ///
    /// Only a percentile can be `None`, and only without [`Options::vertex_percentiles`].
    pub fn get(&self, stat: Stat) -> Option<u128> {
        (self.has_percentiles || !stat.is_percentile()).then(|| self.statistics.get(stat))
    }
}

impl CallGraph {
    /// The graph of all threads of all `logs`. An exit whose entry is lost has no place in it.
    pub fn new(logs: &LogSet, options: Options) -> Result<Self, Error> {
        Self::merging(logs, options, &FxHashSet::default())
    }

    /// The graph as if the `merged` functions had been off all the time.
    fn merging(logs: &LogSet, options: Options, merged: &FxHashSet<u32>) -> Result<Self, Error> {
        let include_unwound = options.include_unwound;
        let edges = ByEdge { include_unwound };
        let mut links = if merged.is_empty() {
            measure(logs, &edges)?
        } else {
            measure(logs, &ByEdgeMerging { edges, merged })?
        };
        links.shrink_to_fit();
        let mut graph = Self {
            links,
            shared: Vec::new(),
            ticks_per_second: logs.clock().ticks_per_second(),
            off: logs.switched_off(),
        };
        if options.vertex_percentiles {
            let lacking = graph.vertices().filter(|vertex| !vertex.has_percentiles);
            let sampler = ByFunction {
                include_unwound,
                functions: lacking.map(|vertex| vertex.function).collect(),
            };
            if !sampler.functions.is_empty() {
                graph.shared = measure(logs, &sampler)?;
            }
        }
        Ok(graph)
    }

    /// The edges, in the order of their callees' ids and then of their callers'.
    pub fn edges(&self) -> impl Iterator<Item = Edge> + Clone {
        self.links
            .chunk_by(|(a, _), (b, _)| (a.callee, a.caller) == (b.callee, b.caller))
            .map(|links| {
                let (Link { caller, callee, .. }, _) = links[0];
                let (statistics, incomplete) = total(links);
                Edge {
                    caller,
                    callee,
                    statistics,
                    incomplete,
                    partial: self.off.contains(callee)
                        || caller.is_some_and(|id| self.off.contains(id)),
                }
            })
    }

    /// The vertices, in the order of their ids.
    pub fn vertices(&self) -> impl Iterator<Item = Vertex> + Clone {
        self.links
            .chunk_by(|(a, _), (b, _)| a.callee == b.callee)
            .map(|links| {
                let function = links[0].0.callee;
                let (summed, incomplete) = total(links);
                let measured = self
                    .shared
                    .binary_search_by_key(&function, |&(id, _)| id)
                    .ok();
                let callers = links.iter().filter(|(link, _)| link.counts).count();
                let statistics = measured.map_or(summed, |index| self.shared[index].1);
                Vertex {
                    function,
                    incomplete,
                    partial: self.off.contains(function),
                    statistics,
                    has_percentiles: callers < 2 || measured.is_some(),
                }
            })
    }

    /// Whether any function was switched off. An edge may then have calls that were made through it.
    pub fn includes_off(&self) -> bool {
        self.off.any()
    }

    /// How many calls with a known entry do not count.
    pub fn incomplete_calls(&self) -> u64 {
        total(&self.links).1
    }

    /// Converts a figure of `stat`: a count stays as it is, and ticks become seconds. If the clock has no
    /// rate, a tick is a second.
    pub fn count_or_seconds(&self, stat: Stat, figure: u128) -> f64 {
        match stat {
            Stat::Count => figure as f64,
            _ => figure as f64 / self.ticks_per_second.max(1) as f64,
        }
    }
}

/// Returns the statistics of the measured calls and the number of the others. The percentiles are right
/// only if one link has all the measured calls.
fn total(links: &[(Link, Statistics)]) -> (Statistics, u64) {
    let counted = links
        .iter()
        .filter(|(link, _)| link.counts)
        .map(|&(_, statistics)| statistics);
    let sum = counted.reduce(|a, b| Statistics {
        count: a.count + b.count,
        min: a.min.min(b.min),
        max: a.max.max(b.max),
        sum: a.sum + b.sum,
        ..a
    });
    let others = links.iter().filter(|(link, _)| !link.counts);
    (
        sum.unwrap_or_default(),
        others.map(|(_, statistics)| statistics.count).sum(),
    )
}
