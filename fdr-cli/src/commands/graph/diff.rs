//! `fdr graph-diff`: how the call graph changed between two runs.

use anyhow::Result;
use clap::Args;
use fdr_analysis::call_graph::{self, DiffOptions};
use fdr_report::Diagnostics;
use fdr_report::graph::note_incomplete;

use super::flags::StyleFlags;
use crate::commands::shared::runs::RunsFlags;
use crate::guard::Guard;

/// The flags of `fdr graph-diff`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr graph-diff old.xray new.xray -m1 old -m2 new -e med -c med | dot -Tsvg > diff.svg"
)]
pub struct GraphDiff {
    #[command(flatten)]
    style: StyleFlags,

    /// Count unwound calls too, as if they had lasted until their caller's exit
    #[arg(short, long)]
    deduce_sibling_calls: bool,

    /// The same for the first run, in place of -d
    #[arg(long, visible_alias = "d1", value_name = "BOOL", num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    deduce_sibling_calls_1: Option<bool>,

    /// The same for the second run, in place of -d
    #[arg(long, visible_alias = "d2", value_name = "BOOL", num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    deduce_sibling_calls_2: Option<bool>,

    /// Changes nothing: incomplete calls are never an error
    #[arg(short, long, aliases = ["keep-going-1", "keep-going-2", "k1", "k2"])]
    keep_going: bool,

    #[command(flatten)]
    runs: RunsFlags,
}

impl GraphDiff {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let (output, logs) = self.runs.open(guard, diagnostics)?;
        let style = self.style.style();
        let mut options = DiffOptions::default();
        options.include_unwound = [self.deduce_sibling_calls_1, self.deduce_sibling_calls_2]
            .map(|own| own.unwrap_or(self.deduce_sibling_calls));
        (options.edge_stats, options.vertex_stats) = (style.edge_stats(), style.vertex_stats());
        let diff = call_graph::GraphDiff::new(&logs, &options)?;
        diagnostics.warn_of(&logs);
        diagnostics.note_hidden_functions(&logs, None);
        for (calls, log) in diff.incomplete_calls().into_iter().zip(logs.logs()) {
            note_incomplete(calls, log.name(), diagnostics);
        }
        output.write(|out| {
            Ok(fdr_export::write_graph_diff(
                &diff,
                logs.symbols(),
                &style,
                out,
            )?)
        })
    }
}
