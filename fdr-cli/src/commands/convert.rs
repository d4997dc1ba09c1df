//! `fdr convert`: a log, or part of it, in another format.

use anyhow::Result;
use clap::{Args, ValueEnum};
use fdr_export::Options;
use fdr_indexer::EventOrder;

use crate::diagnostics::Diagnostics;
use crate::input::{CutFlags, LogFlags, MapFlags};
use crate::output::OutputFlags;

/// The flags of `fdr convert`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr convert app.xray -f trace_event --from 120ms --to 130ms -o trace.json"
)]
pub struct Convert {
    #[command(flatten)]
    log: LogFlags,

    /// The format to write
    #[arg(short, long, alias = "output-format", value_enum, default_value_t = Format::Raw)]
    format: Format,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    map: MapFlags,

    /// Name functions in YAML; the other formats always do
    #[arg(short = 'y', long)]
    symbolize: bool,

    /// Merge the threads' records in time order; with =false, write thread after thread
    #[arg(short, long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_value_t = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    sort: bool,

    /// Demangle C++ and Rust names, as is the default
    #[arg(long, value_name = "BOOL", num_args = 0..=1, overrides_with = "no_demangle")]
    #[arg(
        require_equals = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    demangle: Option<bool>,

    /// Leave names mangled
    #[arg(long, overrides_with = "demangle")]
    no_demangle: bool,

    #[command(flatten)]
    cut: CutFlags,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Format {
    /// llvm-xray's YAML: a line for each record
    Yaml,
    /// A binary basic-mode log
    Raw,
    /// JSON for Perfetto and Chrome's trace viewer
    TraceEvent,
    /// A JSON object on each line
    Jsonl,
    /// Comma-separated values
    Csv,
    /// A binary FDR log that carries its names
    Fdr,
}

impl Convert {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let output = self
            .output
            .open([self.log.path()].into_iter().chain(self.map.path()))?;
        let (format, output) = match self.format {
            Format::Yaml => (fdr_export::Format::Yaml, output),
            Format::Raw => (fdr_export::Format::Raw, output.binary("raw")?),
            Format::TraceEvent => (fdr_export::Format::TraceEvent, output),
            Format::Jsonl => (fdr_export::Format::Jsonl, output),
            Format::Csv => (fdr_export::Format::Csv, output),
            Format::Fdr => (fdr_export::Format::Fdr, output.binary("fdr")?),
        };
        let mut log = self.log.open()?;
        self.map.apply(&mut log)?;
        log.symbols_mut()
            .set_demangle(self.demangle.unwrap_or(!self.no_demangle));
        let log = self.cut.apply(log, diagnostics)?;

        let mut options = Options::default();
        options.symbolize = self.symbolize;
        if !self.sort {
            options.order = EventOrder::Thread;
        }
        let left_out = output.write(|out| Ok(fdr_export::write(&log, format, &options, out)?))?;
        diagnostics.warn(log.name(), log.warnings().into_iter().chain(left_out));
        Ok(())
    }
}
