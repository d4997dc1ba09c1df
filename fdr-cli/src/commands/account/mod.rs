//! `fdr account`: how often each function was called, and how long it took.

mod llvm;
mod order;
mod table;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use fdr_report::Diagnostics;
use fdr_report::account::Query;
use fdr_report::input::OpenOptions;

use crate::guard::Guard;
use crate::input::CallsFlags;
use crate::output::OutputFlags;
use order::OrderFlags;

/// The flags of `fdr account`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr account app.xray -m app --sort self --sortorder dsc --top 10"
)]
pub struct Account {
    /// FDR, basic-mode or YAML logs, plain, gzip or zstd, or folders of them; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The format to write [default: table on a terminal, else text]
    #[arg(short, long, value_enum)]
    format: Option<Format>,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    order: OrderFlags,

    /// Show only functions whose name contains this; repeat it for several
    #[arg(long = "name", value_name = "TEXT")]
    names: Vec<String>,

    /// Give a row for each function in each thread
    #[arg(long)]
    per_thread: bool,

    /// Measure each call's self time in place of its duration
    #[arg(long)]
    self_time: bool,

    /// Count only calls that lie inside or around another call of the same function
    #[arg(long)]
    recursive_calls_only: bool,

    /// Measure unwound calls too, up to the latest time at which they can have ended
    #[arg(short, long)]
    deduce_sibling_calls: bool,

    /// Changes nothing: incomplete calls are never an error
    #[arg(short, long)]
    keep_going: bool,

    #[command(flatten)]
    calls: CallsFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// For people, with self time and incomplete calls
    Table,
    /// llvm-xray's table, in seconds
    Text,
    /// llvm-xray's comma-separated values, in seconds
    Csv,
    /// Everything, in nanoseconds
    Json,
}

impl Account {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let input = self.calls.input();
        let files = input.find(&self.logs, diagnostics)?;
        let output = self.output.open(guard, input.files(&files.paths))?;
        let format = self.format.unwrap_or(if output.is_terminal() {
            Format::Table
        } else {
            Format::Text
        });
        let options = OpenOptions {
            locations: format != Format::Table,
            ..OpenOptions::default()
        };
        let logs = input.open_archive(&files, options, guard, diagnostics)?;
        let query = Query {
            per_thread: self.per_thread,
            self_time: self.self_time,
            recursive_only: self.recursive_calls_only,
            include_unwound: self.deduce_sibling_calls,
            names: self.names.clone(),
            only_measured: matches!(format, Format::Text | Format::Csv),
            order: self.order.order(),
        };
        let report = query.run(&logs, diagnostics)?;
        match format {
            Format::Table => output.write(|out| Ok(table::write(&report, out)?)),
            Format::Text => output.write(|out| Ok(llvm::write_text(&report, out)?)),
            Format::Csv => output.write(|out| Ok(llvm::write_csv(&report, out)?)),
            Format::Json => output.write_json(&diagnostics.appended_to(&report)),
        }
    }
}
