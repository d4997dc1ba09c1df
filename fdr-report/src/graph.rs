//! A call graph as JSON.

use std::borrow::Cow;

use fdr_analysis::Stat;
use fdr_analysis::call_graph::CallGraph;
use fdr_indexer::{Clock, LogSet};
use serde::{Serialize, Serializer};

use crate::diagnostics::Diagnostics;
use crate::partial::{OffMarks, is_false};

#[derive(Serialize)]
struct Report<'a, F, E> {
    functions: F,
    edges: E,
    warnings: &'a Diagnostics,
}

#[derive(Serialize)]
struct Function<'a> {
    id: u32,
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "is_false")]
    partial: bool,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Edge {
    caller: Option<u32>,
    callee: u32,
    #[serde(flatten)]
    off: OffMarks,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Figures {
    count: u128,
    incomplete: u64,
    min_ns: Option<u128>,
    median_ns: Option<u128>,
    p90_ns: Option<u128>,
    p99_ns: Option<u128>,
    max_ns: Option<u128>,
    sum_ns: Option<u128>,
}

impl Figures {
    fn new(clock: &Clock, incomplete: u64, get: impl Fn(Stat) -> Option<u128>) -> Self {
        let count = get(Stat::Count).unwrap_or(0);
        let time = |stat| {
            get(stat)
                .filter(|_| count > 0)
                .map(|ticks| clock.total_nanoseconds(ticks))
        };
        Self {
            count,
            incomplete,
            min_ns: time(Stat::Min),
            median_ns: time(Stat::Median),
            p90_ns: time(Stat::P90),
            p99_ns: time(Stat::P99),
            max_ns: time(Stat::Max),
            sum_ns: time(Stat::Sum),
        }
    }
}

/// An array whose elements are made as they are written.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// All that `graph` knows.
pub fn report(graph: &CallGraph, logs: &LogSet, warnings: &Diagnostics) -> impl Serialize {
    let functions = graph.vertices().map(|vertex| Function {
        id: vertex.function,
        name: logs.symbols().name(vertex.function),
        partial: vertex.partial,
        figures: Figures::new(logs.clock(), vertex.incomplete, |stat| vertex.get(stat)),
    });
    let edges = graph.edges().map(|edge| Edge {
        caller: edge.caller,
        callee: edge.callee,
        off: OffMarks {
            partial: edge.partial,
            includes_off: graph.includes_off(),
        },
        figures: Figures::new(logs.clock(), edge.incomplete, |stat| {
            Some(edge.statistics.get(stat))
        }),
    });
    Report {
        functions: Streamed(functions),
        edges: Streamed(edges),
        warnings,
    }
}
