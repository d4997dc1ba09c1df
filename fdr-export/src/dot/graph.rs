//! One call graph.

use std::fmt;
use std::io::{self, Write};

use fdr_analysis::Stat;
use fdr_analysis::call_graph::{CallGraph, Edge, Vertex};
use fdr_symbols::Symbols;

use super::DotStyle;
use super::color::HEAT;
use super::label::{Name, Scientific};

const OFF_REMARK: &str = "Functions were switched off. What is dashed is partial; any edge may have calls made through them.";

/// Writes `graph` as `llvm-xray graph` does. An edge is drawn if any of its calls counts.
///
/// Durations are in seconds. A percentile that the graph lacks is left blank.
pub fn write_graph(
    graph: &CallGraph,
    names: &Symbols,
    style: &DotStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let in_record = style.vertex_label.is_some();
    writeln!(out, "digraph xray {{")?;
    if in_record {
        writeln!(out, "node [shape=record];")?;
    }

    if graph.includes_off() {
        writeln!(out, "label=\"{OFF_REMARK}\";")?;
    }

    let edges = graph.edges().filter(|edge| edge.statistics.count > 0);
    let get = |edge: &Edge, stat| Some(edge.statistics.get(stat));
    let figures = Figures::new(
        graph,
        edges.clone(),
        get,
        style.edge_label,
        style.edge_color,
    );
    for edge in edges {
        let (from, to) = (Node(edge.caller), Node(Some(edge.callee)));
        writeln!(
            out,
            "{from} -> {to} [label=\"{}\"{}{}];",
            figures.label(&edge),
            figures.color(&edge),
            dashes(edge.partial)
        )?;
    }

    let figures = Figures::new(
        graph,
        graph.vertices(),
        Vertex::get,
        style.vertex_label,
        style.vertex_color,
    );
    for vertex in graph.vertices() {
        let name = Name {
            text: &names.name(vertex.function),
            longest: style.name_length,
            in_record,
        };
        let (node, color) = (
            Node(Some(vertex.function)),
            figures.color(&vertex) + dashes(vertex.partial),
        );
        if in_record {
            writeln!(
                out,
                "{node} [label=\"{{{name}|{}}}\"{color}];",
                figures.label(&vertex)
            )?;
        } else {
            writeln!(out, "{node} [label=\"{name}\"{color}];")?;
        }
    }
    writeln!(out, "}}")
}

fn dashes(is_partial: bool) -> &'static str {
    if is_partial { " style=dashed" } else { "" }
}

/// A function's node, or the one that stands for the callers of the outermost calls.
struct Node(Option<u32>);

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("F0"),
            Some(0) => f.write_str("F00"),
            Some(id) => write!(f, "F{id}"),
        }
    }
}

/// Labels and colours edges, or vertices.
struct Figures<'a, T> {
    graph: &'a CallGraph,
    get: fn(&T, Stat) -> Option<u128>,
    label: Option<Stat>,
    /// With its largest value, which gets the darkest colour.
    color: Option<(Stat, u128)>,
}

impl<'a, T> Figures<'a, T> {
    fn new(
        graph: &'a CallGraph,
        all: impl Iterator<Item = T>,
        get: fn(&T, Stat) -> Option<u128>,
        label: Option<Stat>,
        color: Option<Stat>,
    ) -> Self {
        let color = color.map(|stat| {
            (
                stat,
                all.filter_map(|item| get(&item, stat)).fold(1, u128::max),
            )
        });
        Self {
            graph,
            get,
            label,
            color,
        }
    }

    fn label(&self, item: &T) -> String {
        match self
            .label
            .and_then(|stat| Some((stat, (self.get)(item, stat)?)))
        {
            None => String::new(),
            Some((Stat::Count, count)) => count.to_string(),
            Some((stat, ticks)) => Scientific(self.graph.count_or_seconds(stat, ticks)).to_string(),
        }
    }

    fn color(&self, item: &T) -> String {
        let attribute = self.color.and_then(|(stat, largest)| {
            let share = self.graph.count_or_seconds(stat, (self.get)(item, stat)?)
                / self.graph.count_or_seconds(stat, largest);
            Some(format!(" color=\"{}\"", HEAT.at(share.sqrt())))
        });
        attribute.unwrap_or_default()
    }
}
