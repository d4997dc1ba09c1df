//! `fdr index`: a log's threads and blocks.

mod report;
mod table;

use anyhow::Result;
use clap::Args;

use crate::diagnostics::Diagnostics;
use crate::input::{LogFlags, empty_note};
use crate::output::{Form, FormFlag, OutputFlags};
use report::Report;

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
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let output = self.output.open([self.log.path()])?;
        let log = self.log.open()?;
        let index = log.index();
        if let Some(note) = empty_note(&log) {
            diagnostics.note(log.name(), &note);
        }
        diagnostics.warn(log.name(), log.warnings());
        diagnostics.note_filter(&log);
        let report = Report::new(&log, &index, diagnostics);
        match self.form.format {
            Form::Table => output.write(|out| Ok(report.write_table(self.blocks, out)?)),
            Form::Json => output.write_json(&report),
        }
    }
}
