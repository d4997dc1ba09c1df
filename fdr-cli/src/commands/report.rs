//! `fdr report`: one HTML page that works offline.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::page::{Query, READS};

use crate::guard::Guard;
use crate::input::{CallsFlags, DebugFlags};
use crate::output::OutputFlags;

/// The flags of `fdr report`.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  fdr report run.1.fdr -o report.html\n  fdr report app.xray -m app --explain handle_request -o report.html"
)]
pub struct Report {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG")]
    log: PathBuf,

    /// Open on this function's slow calls [default: the snapshot's trigger, or the worst outliers]
    #[arg(long, value_name = "FUNCTION")]
    explain: Option<String>,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    debug: DebugFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Report {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let paths = std::slice::from_ref(&self.log);
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(paths))?;
        if output.is_terminal() {
            bail!("a report is an HTML page; name a file for it, as in -o report.html");
        }
        let options = READS.with_debug_folders(&self.debug.folders);
        let logs = input.open(paths, options, guard, diagnostics)?;
        let query = Query {
            explain: self.explain.clone(),
            debug_folders: self.debug.folders.clone(),
        };
        let page = query.run(&logs, &input, diagnostics)?;
        output.write(|out| Ok(page.write(out)?))
    }
}
