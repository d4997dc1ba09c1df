//! `fdr slowest`: the slowest calls, and a histogram of all of them.

mod table;

use anyhow::Result;
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::input::Reads;
use fdr_report::slowest::Query;

use crate::guard::Guard;
use crate::input::{CallsFlags, TargetFlags};
use crate::output::{Form, FormFlag, OutputFlags};

/// The flags of `fdr slowest`.
#[derive(Args)]
#[command(override_usage = "fdr slowest [OPTIONS] <LOG>... [FUNCTION]")]
#[command(
    after_help = "LOG may be a folder. FUNCTION is a name or an id; without it, all calls count.\n\n\
                        Example:\n  fdr slowest app.xray handle_request -n 5"
)]
pub struct Slowest {
    #[command(flatten)]
    target: TargetFlags,

    /// List this many calls
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// List the polls of spans, not their lifetimes
    #[arg(long)]
    polls: bool,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Slowest {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let (paths, function) = self.target.split();
        let input = self.calls.input();
        let files = input.find(paths, diagnostics)?;
        let output = self.output.open(guard, input.files(&files.paths))?;
        let archive = input.open_archive(&files, Reads::Calls.into(), guard, diagnostics)?;
        let query = Query {
            function: function.map(String::from),
            top: self.top,
            polls: self.polls,
        };
        let report = query.run(&archive, diagnostics)?;
        match self.form.format {
            Form::Table => output.write(|out| Ok(table::write(&report, files.is_archive, out)?)),
            Form::Json => output.write_json(&diagnostics.appended_to(&report)),
        }
    }
}
