//! Call graphs in Graphviz's DOT language, laid out as by `llvm-xray`.

mod color;
mod diff;
mod graph;
mod label;

use fdr_analysis::Stat;

pub use diff::write_graph_diff;
pub use graph::write_graph;
pub use label::Scientific;

/// What a graph in DOT shows. Start from `DotStyle::default()`, which shows only names.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DotStyle {
    /// The figure beside each edge.
    pub edge_label: Option<Stat>,
    /// The figure that colours each edge.
    pub edge_color: Option<Stat>,
    /// The figure under each function's name.
    pub vertex_label: Option<Stat>,
    /// The figure that colours each function.
    pub vertex_color: Option<Stat>,
    /// Longer names are cut to this many bytes, and end in `...`.
    pub name_length: usize,
}

impl Default for DotStyle {
    fn default() -> Self {
        Self {
            edge_label: None,
            edge_color: None,
            vertex_label: None,
            vertex_color: None,
            name_length: 40,
        }
    }
}

impl DotStyle {
    /// The figures of edges that are shown.
    pub fn edge_stats(&self) -> Vec<Stat> {
        self.edge_label.into_iter().chain(self.edge_color).collect()
    }

    /// The figures of vertices that are shown.
    pub fn vertex_stats(&self) -> Vec<Stat> {
        self.vertex_label
            .into_iter()
            .chain(self.vertex_color)
            .collect()
    }
}
