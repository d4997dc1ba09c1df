//! What `graph` and `graph-diff` have in common.

use clap::{Args, ValueEnum};
use fdr_analysis::Stat;
use fdr_export::DotStyle;

/// The flags that choose labels and colours. Each command takes the other's spellings too.
#[derive(Args)]
pub struct StyleFlags {
    /// Write this figure beside each edge
    #[arg(short, long, value_name = "STAT", value_enum, default_value_t)]
    edge_label: Figure,

    /// Write this figure under each function's name
    #[arg(short, long, value_name = "STAT", value_enum, default_value_t)]
    vertex_label: Figure,

    /// Colour the edges by this figure
    #[arg(
        short,
        long,
        visible_alias = "edge-color",
        value_name = "STAT",
        value_enum,
        default_value_t
    )]
    color_edges: Figure,

    /// Colour the functions by this figure
    #[arg(
        short = 'b',
        long,
        visible_alias = "vertex-color",
        value_name = "STAT",
        value_enum,
        default_value_t
    )]
    color_vertices: Figure,

    /// Cut names to this many bytes; -1 keeps them whole
    #[arg(
        short = 't',
        long,
        value_name = "N",
        default_value_t = 40,
        allow_negative_numbers = true
    )]
    vertex_label_trun: i64,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Figure {
    #[default]
    None,
    Count,
    Min,
    Med,
    #[value(name = "90p")]
    P90,
    #[value(name = "99p")]
    P99,
    Max,
    Sum,
}

impl Figure {
    fn stat(self) -> Option<Stat> {
        Some(match self {
            Self::None => return None,
            Self::Count => Stat::Count,
            Self::Min => Stat::Min,
            Self::Med => Stat::Median,
            Self::P90 => Stat::P90,
            Self::P99 => Stat::P99,
            Self::Max => Stat::Max,
            Self::Sum => Stat::Sum,
        })
    }
}

impl StyleFlags {
    /// What the flags ask to be shown.
    pub fn style(&self) -> DotStyle {
        let mut style = DotStyle::default();
        (style.edge_label, style.edge_color) = (self.edge_label.stat(), self.color_edges.stat());
        (style.vertex_label, style.vertex_color) =
            (self.vertex_label.stat(), self.color_vertices.stat());
        style.name_length = self.vertex_label_trun.try_into().unwrap_or(usize::MAX);
        style
    }
}
