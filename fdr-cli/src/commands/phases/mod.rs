//! `fdr phases`: the program's cycles, their trees of phases, and how long its pauses were.

mod table;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::phases::{self, READS, Report};

use crate::guard::Guard;
use crate::input::CallsFlags;
use crate::output::{Form, FormFlag, OutputFlags};

/// The flags of `fdr phases`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr phases run.fdr -n 3")]
pub struct Phases {
    /// A log of a program that marks its phases; - is standard input
    #[arg(value_name = "LOG")]
    log: PathBuf,

    /// List only this many cycles, those with the longest pauses [default: 10 in a table, all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Phases {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let paths = std::slice::from_ref(&self.log);
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(paths))?;
        let logs = input.open(paths, READS.into(), guard, diagnostics)?;
        let phases = phases::find(&logs, diagnostics);
        let report = |top| Report::new(&logs.logs()[0], &phases, self.top.unwrap_or(top));
        match self.form.format {
            Form::Table => output.write(|out| Ok(table::write(&report(10), out)?)),
            Form::Json => output.write_json(&diagnostics.appended_to(&report(usize::MAX))),
        }
    }
}
