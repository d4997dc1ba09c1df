//! `fdr diff`: what changed between two runs.

mod table;

use std::path::Path;

use anyhow::Result;
use clap::{Args, ValueEnum};
use fdr_report::Diagnostics;
use fdr_report::diff::Query;

use crate::commands::shared::runs::RunsFlags;
use crate::guard::Guard;
use crate::output::ClosedPipe;

/// The flags of `fdr diff`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr diff old.xray new.xray --map-1 old/app --map-2 new/app --fail-above 10%"
)]
pub struct Diff {
    /// The form of the result [default: flamegraph for an output named .svg, else table]
    #[arg(short, long, value_enum)]
    format: Option<Format>,

    /// Exit with status 1 if calls of some function or path surely take longer by more than this, as in 10%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    fail_above: Option<f64>,

    /// Report no smaller change
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage, default_value = "5%")]
    min_change: f64,

    /// Discount a change that most functions share, as the doing of a busy or different machine
    #[arg(long, overrides_with = "absolute")]
    relative: bool,

    /// Compare times as they are, which is the default
    #[arg(long, overrides_with = "relative")]
    absolute: bool,

    /// The rows of each table; 0 shows all
    #[arg(short = 'p', long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    runs: RunsFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The largest changes, for people
    Table,
    /// Every change, in nanoseconds
    Json,
    /// The second run as a flame graph in SVG, coloured by the changes
    Flamegraph,
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    fdr_units::parse_percent(text)
        .map(|percent| percent / 100.0)
        .ok_or("give a percentage with its sign, as in 10%")
}

impl Diff {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let (output, logs) = self.runs.open(guard, diagnostics)?;
        let query = Query {
            min_change: self.min_change,
            fail_above: self.fail_above,
            relative: self.relative && !self.absolute,
        };
        let report = query.run(&logs, diagnostics)?;
        let diff = &report.diff;
        let written = match self.format() {
            Format::Table => output.write(|out| Ok(table::write(self, &logs, diff, out)?)),
            Format::Flamegraph => output
                .write(|out| Ok(fdr_export::write_flamegraph_diff(&logs, diff, out)?))
                .map(|left_out| diagnostics.warn(logs.logs()[1].name(), left_out)),
            Format::Json => output.write_json(&diagnostics.appended_to(&report)),
        };
        // A closed pipe does not hide a regression.
        if written
            .as_ref()
            .map_or_else(|error| error.is::<ClosedPipe>(), |()| true)
        {
            report.check_limit()?;
        }
        written
    }

    fn format(&self) -> Format {
        let extension = self.runs.output.path().and_then(Path::extension);
        let is_svg = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        self.format.unwrap_or(if is_svg {
            Format::Flamegraph
        } else {
            Format::Table
        })
    }
}
