//! `fdr graph`: who calls whom.

pub mod diff;
mod flags;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use fdr_analysis::call_graph::Options;
use fdr_report::Diagnostics;
use fdr_report::graph::{Report, note_incomplete};
use fdr_report::input::Reads;

use crate::guard::Guard;
use crate::input::CallsFlags;
use crate::output::OutputFlags;
use flags::StyleFlags;

/// The flags of `fdr graph`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr graph app.xray -m app -e count -b sum | dot -Tsvg > calls.svg"
)]
pub struct Graph {
    /// FDR, basic-mode or YAML logs, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The format to write
    #[arg(short, long, value_enum, default_value_t = Format::Dot)]
    format: Format,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    style: StyleFlags,

    /// Count unwound calls too, as if they had lasted until their caller's exit
    #[arg(short, long)]
    deduce_sibling_calls: bool,

    /// Changes nothing: incomplete calls are never an error
    #[arg(short, long)]
    keep_going: bool,

    #[command(flatten)]
    calls: CallsFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// For Graphviz
    Dot,
    /// Every figure of every function and edge
    Json,
}

impl Graph {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(&self.logs))?;
        let logs = input.open(&self.logs, Reads::Calls.into(), guard, diagnostics)?;
        let style = self.style.style();
        let mut options = Options::default();
        options.include_unwound = self.deduce_sibling_calls;
        options.vertex_percentiles = self.format == Format::Json
            || style.vertex_stats().iter().any(|stat| stat.is_percentile());
        let report = Report::of(&logs, options, diagnostics)?;
        if self.format == Format::Json {
            return output.write_json(&diagnostics.appended_to(&report));
        }
        let names: Vec<_> = logs.logs().iter().map(|log| log.name()).collect();
        note_incomplete(
            report.graph.incomplete_calls(),
            &names.join(", "),
            diagnostics,
        );
        output.write(|out| {
            Ok(fdr_export::write_graph(
                &report.graph,
                logs.symbols(),
                &style,
                out,
            )?)
        })
    }
}
