//! `fdr index`: a log's threads and blocks.

mod table;

use anyhow::Result;
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::index::Report;

use crate::guard::Guard;
use crate::input::LogFlags;
use crate::output::{Form, FormFlag, OutputFlags};

/// The flags of `fdr index`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr index app.xray --blocks")]
pub struct Index {
    #[command(flatten)]
    log: LogFlags,

    /// Give each block a row of the table; JSON always lists them
    #[arg(long)]
    blocks: bool,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,
}

impl Index {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let output = self.output.open(guard, [self.log.path()])?;
        let log = self.log.open(guard)?;
        let report = Report::of(&log, diagnostics);
        match self.form.format {
            Form::Table => output.write(|out| Ok(table::write(&report, self.blocks, out)?)),
            Form::Json => output.write_json(&diagnostics.appended_to(&report)),
        }
    }
}
