//! Who calls whom.

use std::borrow::Cow;

use fdr_analysis::Stat;
use fdr_analysis::call_graph::{CallGraph, Options};
use fdr_indexer::{Clock, LogSet};
use serde::{Serialize, Serializer};

use crate::json::{Streamed, is_false};
use crate::partial::OffMarks;
use crate::{Diagnostics, Result, text};

/// A call graph. It serializes as the JSON of `fdr graph`, which needs [`Options::vertex_percentiles`].
pub struct Report<'a> {
    logs: &'a LogSet,
    /// The graph, in ticks and ids.
    pub graph: CallGraph,
}

impl<'a> Report<'a> {
    /// The graph of all `logs` together.
    pub fn of(logs: &'a LogSet, options: Options, diagnostics: &mut Diagnostics) -> Result<Self> {
        let graph = CallGraph::new(logs, options)?;
        diagnostics.warn_of(logs);
        Ok(Self { logs, graph })
    }
}

/// DOT has no place for the calls that do not count, so their number is told.
pub fn note_incomplete(incomplete: u64, file: &str, diagnostics: &mut Diagnostics) {
    if incomplete > 0 {
        let calls = text::counted(incomplete, "incomplete call");
        diagnostics.note(file, &format!("the edges and figures leave out {calls}"));
    }
}

#[derive(Serialize)]
struct Document<F, E> {
    functions: F,
    edges: E,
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

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { logs, graph } = self;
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
        Document {
            functions: Streamed(functions),
            edges: Streamed(edges),
        }
        .serialize(serializer)
    }
}
