//! `fdr convert`: a log, or part of it, in another format.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use fdr_export::Options;
use fdr_indexer::EventOrder;

use crate::diagnostics::Diagnostics;
use crate::input::{CallsFlags, DemangleFlags, Naming};
use crate::output::OutputFlags;

/// The flags of `fdr convert`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr convert app.xray -f trace_event --from 120ms --to 130ms -o trace.json"
)]
pub struct Convert {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    log: PathBuf,

    /// The format to write
    #[arg(short, long, alias = "output-format", value_enum, default_value_t = Format::Raw)]
    format: Format,

    #[command(flatten)]
    output: OutputFlags,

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

    #[command(flatten)]
    demangle: DemangleFlags,

    #[command(flatten)]
    calls: CallsFlags,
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
        let paths = std::slice::from_ref(&self.log);
        let output = self.output.open(self.calls.inputs(paths))?;
        let (format, output) = match self.format {
            Format::Yaml => (fdr_export::Format::Yaml, output),
            Format::Raw => (fdr_export::Format::Raw, output.binary("raw")?),
            Format::TraceEvent => (fdr_export::Format::TraceEvent, output),
            Format::Jsonl => (fdr_export::Format::Jsonl, output),
            Format::Csv => (fdr_export::Format::Csv, output),
            Format::Fdr => (fdr_export::Format::Fdr, output.binary("fdr")?),
        };
        let mangled = self.demangle.keeps_mangled();
        let logs = self.calls.open(
            paths,
            Naming {
                mangled,
                ..Naming::default()
            },
            diagnostics,
        )?;
        let log = &logs.logs()[0];

        let mut options = Options::default();
        options.symbolize = self.symbolize;
        if !self.sort {
            options.order = EventOrder::Thread;
        }
        let left_out = output.write(|out| Ok(fdr_export::write(log, format, &options, out)?))?;
        diagnostics.warn_of(&logs);
        diagnostics.warn(log.name(), left_out);
        Ok(())
    }
}
