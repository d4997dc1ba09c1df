//! What changed between two call graphs.

use std::borrow::Cow;
use std::io::{self, Write};

use fdr_analysis::Stat;
use fdr_analysis::call_graph::{Change, GraphDiff};
use fdr_symbols::Symbols;

use super::DotStyle;
use super::color::{Color, GROWTH};
use super::label::Name;

/// Keeps a tooltip, with its two names escaped, under Graphviz's 16 kB for a string.
const MAX_TOOLTIP_NAME_BYTES: usize = 1000;

/// Writes `diff` as `llvm-xray graph-diff` does: figures are changes in percent.
///
/// What only the first run has is red, and what only the second has is green. `names` are those of
/// the [`LogSet`](fdr_indexer::LogSet).
pub fn write_graph_diff(
    diff: &GraphDiff,
    names: &Symbols,
    style: &DotStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let in_record = style.vertex_label.is_some();
    writeln!(out, "digraph xrayDiff {{")?;
    if in_record {
        writeln!(out, "node [shape=record]")?;
    }

    // Nodes are numbered in the order of their lines, after the root.
    let functions: Vec<u32> = diff.vertices().map(|(function, _)| function).collect();
    let node = |function: Option<u32>| functions.partition_point(|&id| Some(id) <= function);
    for (caller, callee, edge) in diff.edges() {
        let ends = [caller, Some(callee)];
        let [from, to] = ends.map(node);
        let texts = ends.map(|end| end.map_or(Cow::from("F0"), |id| names.name(id)));
        let [caller, callee] = texts.each_ref().map(|text| Name {
            text,
            longest: MAX_TOOLTIP_NAME_BYTES,
            in_record: false,
        });
        let change = |stat| edge.change(stat);
        let label = percent(style.edge_label.map(change)).unwrap_or_default();
        let color = color(style.edge_color, change);
        let width = growth(style.edge_color.map(change)).map_or(1.0, |growth| growth.max(1.0));
        write!(
            out,
            "F{from} -> F{to} [tooltip=\"{caller} -> {callee}\" label=\"{label}\" "
        )?;
        writeln!(
            out,
            "color=\"{color}\" labelfontcolor=\"{color}\" penwidth={width:.2}]"
        )?;
    }

    writeln!(out, "F0 [label=\"F0\"]")?;
    for (node, (function, vertex)) in (1u64..).zip(diff.vertices()) {
        let name = Name {
            text: &names.name(function),
            longest: style.name_length,
            in_record,
        };
        let change = |stat| vertex.change(stat);
        let color = color(style.vertex_color, change);
        match percent(style.vertex_label.map(change)) {
            Some(percent) => writeln!(
                out,
                "F{node} [label=\"{{{name}|{percent}}}\" color=\"{color}\"]"
            )?,
            None => writeln!(out, "F{node} [label=\"{name}\" color=\"{color}\"]")?,
        }
    }
    writeln!(out, "}}")
}

fn growth(change: Option<Change>) -> Option<f64> {
    match change? {
        Change::By(growth) if growth.is_finite() => Some(growth),
        _ => None,
    }
}

fn percent(change: Option<Change>) -> Option<String> {
    growth(change).map(|growth| format!("{:.2}%", growth * 100.0))
}

fn color(stat: Option<Stat>, change: impl Fn(Stat) -> Change) -> String {
    // Any figure tells whether both runs have it.
    match change(stat.unwrap_or(Stat::Count)) {
        Change::Added => Color(0x00FF00).to_string(),
        Change::Removed => Color(0xFF0000).to_string(),
        Change::By(growth) if stat.is_some() => GROWTH.at(growth).to_string(),
        _ => "black".to_owned(),
    }
}
