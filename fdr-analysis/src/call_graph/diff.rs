//! Two call graphs, side by side.

use std::iter;

use fdr_indexer::LogSet;

use super::{CallGraph, Edge, Options, Vertex};
use crate::Error;
use crate::statistics::Stat;

/// The call graphs of two runs, with common function ids. Each keeps its own clock.
#[derive(Clone, Debug)]
pub struct GraphDiff {
    before: CallGraph,
    after: CallGraph,
}

/// An edge of either graph, or of both.
#[derive(Clone, Copy, Debug)]
pub struct EdgeDiff<'a> {
    /// `None` for the outermost calls.
    pub caller: Option<u32>,
    /// The called function.
    pub callee: u32,
    sides: [Option<Edge>; 2],
    diff: &'a GraphDiff,
}

/// A function of either graph, or of both.
#[derive(Clone, Copy, Debug)]
pub struct VertexDiff<'a> {
    /// The function's id.
    pub function: u32,
    sides: [Option<Vertex>; 2],
    diff: &'a GraphDiff,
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
    /// Both runs have it, but one lacks the figure: none of its calls counts.
    Unknown,
}

impl GraphDiff {
    /// Compares the first of `logs` with the last. There are options for each.
    pub fn new(logs: &LogSet, options: [Options; 2]) -> Result<Self, Error> {
        let last = logs.logs().len() - 1;
        // Apart from the set, the second log's ticks are not rounded to the first one's.
        let graph =
            |index: usize, options| CallGraph::new(&logs.logs()[index].clone().into(), options);
        let (before, mut after) = (graph(0, options[0])?, graph(last, options[1])?);
        after.renumber(|id| logs.common_id(last, id));
        Ok(Self { before, after })
    }

    /// The graph of the first run and that of the second.
    pub fn graphs(&self) -> [&CallGraph; 2] {
        [&self.before, &self.after]
    }

    /// The edges that have calls that count, in the order of [`CallGraph::edges`].
    pub fn edges(&self) -> impl Iterator<Item = EdgeDiff<'_>> {
        let edges = self
            .graphs()
            .map(|graph| graph.edges().filter(|edge| edge.statistics.count > 0));
        let pairs = pair_up(edges, |edge| (edge.callee, edge.caller));
        pairs.map(|((callee, caller), sides)| EdgeDiff {
            caller,
            callee,
            sides,
            diff: self,
        })
    }

    /// The vertices, in the order of their ids.
    pub fn vertices(&self) -> impl Iterator<Item = VertexDiff<'_>> {
        let pairs = pair_up(self.graphs().map(CallGraph::vertices), |vertex| {
            vertex.function
        });
        pairs.map(|(function, sides)| VertexDiff {
            function,
            sides,
            diff: self,
        })
    }

    fn change<T>(
        &self,
        stat: Stat,
        sides: [Option<T>; 2],
        figure: impl Fn(T) -> Option<u128>,
    ) -> Change {
        match sides.map(|side| side.map(&figure)) {
            [None, _] => Change::Added,
            [_, None] => Change::Removed,
            [Some(Some(0)), Some(Some(0))] => Change::By(0.0),
            [Some(Some(before)), Some(Some(after))] => Change::By(
                self.after.in_units(stat, after) / self.before.in_units(stat, before) - 1.0,
            ),
            _ => Change::Unknown,
        }
    }
}

impl EdgeDiff<'_> {
    /// How `stat` changed.
    pub fn change(&self, stat: Stat) -> Change {
        self.diff
            .change(stat, self.sides, |edge| Some(edge.statistics.get(stat)))
    }
}

impl VertexDiff<'_> {
    /// How `stat` changed. Percentiles need [`Options::vertex_percentiles`].
    pub fn change(&self, stat: Stat) -> Change {
        self.diff.change(stat, self.sides, |vertex| {
            vertex.get(stat).filter(|_| vertex.statistics.count > 0)
        })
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

/// Each key of two sorted sequences, with its item in each.
fn pair_up<T, K: Ord + Copy>(
    sequences: [impl Iterator<Item = T>; 2],
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (K, [Option<T>; 2])> {
    let mut sequences = sequences.map(Iterator::peekable);
    iter::from_fn(move || {
        let least = sequences
            .iter_mut()
            .filter_map(|items| items.peek().map(&key))
            .min()?;
        Some((
            least,
            sequences
                .each_mut()
                .map(|items| items.next_if(|item| key(item) == least)),
        ))
    })
}
