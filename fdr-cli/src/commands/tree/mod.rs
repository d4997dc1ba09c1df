//! `fdr tree`: call trees of calls, samples or allocations.

mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use fdr_report::tree::Query;
use fdr_report::{Diagnostics, Error};

use crate::guard::Guard;
use crate::input::{CallsFlags, SubjectFlags};
use crate::output::{Form, FormFlag, OutputFlags};

/// The flags of `fdr tree`.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  fdr tree run.fdr --of samples\n  fdr tree run.fdr --of allocs --bottom-up --class parser"
)]
pub struct Tree {
    /// FDR, basic-mode or YAML logs, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    #[command(flatten)]
    subject: SubjectFlags,

    /// Begin at the innermost frames, and show their callers under them
    #[arg(long)]
    bottom_up: bool,

    /// Give each line of a function a node of its own
    #[arg(long)]
    lines: bool,

    /// Keep only stacks that hold this function, and nothing outside it
    #[arg(long, value_name = "FUNCTION")]
    root: Option<String>,

    /// Keep malloc, operator new and their like at the inner end of allocations' stacks
    #[arg(long)]
    keep_allocator: bool,

    /// Show branches under 1% in the table too
    #[arg(long)]
    all: bool,

    /// Leave out deeper nodes
    #[arg(long, value_name = "FRAMES", default_value = "4096")]
    max_depth: NonZeroUsize,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Tree {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let query = Query {
            stacks: self.subject.stacks(),
            bottom_up: self.bottom_up,
            lines: self.lines,
            root: self.root.clone(),
            keep_allocator: self.keep_allocator,
            max_depth: self.max_depth,
        };
        query.check().map_err(Error::Usage)?;
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(&self.logs))?;
        let logs = query.open(&self.logs, &input, guard, diagnostics)?;
        let report = query.run(&logs, &input, diagnostics)?;
        output.write(|out| match self.form.format {
            Form::Table => Ok(table::write(&report, self.all, diagnostics, out)?),
            Form::Json => Ok(report.write_json(diagnostics, out)?),
        })
    }
}
