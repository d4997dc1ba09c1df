//! `fdr report`: one HTML page that works offline.
//!
//! Each section is gathered as JSON of bounded size. The files in `page/` draw it.

mod document;
mod finding;
mod flames;
mod functions;
mod losses;
mod passages;
mod phases;
mod snapshot;
mod spans;
mod timelines;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use fdr_analysis::Error;
use fdr_analysis::frames::Lookup;
use fdr_analysis::phases::Phases;
use fdr_indexer::{Log, LogSet, Warning, WarningKind};
use serde_json::json;

use crate::diagnostics::Diagnostics;
use crate::input::{CallsFlags, DebugFlags, Naming, Reads, find_target};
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
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let paths = std::slice::from_ref(&self.log);
        let output = self.output.open(self.calls.inputs(paths))?;
        if output.is_terminal() {
            bail!("a report is an HTML page; name a file for it, as in -o report.html");
        }
        let naming = Naming {
            reads: Reads::CallsOrSamples,
            ..Naming::default()
        };
        let logs = self.calls.open(paths, naming, diagnostics)?;
        let log = &logs.logs()[0];
        let asked = self.explain.as_deref();
        let asked = asked.map(|query| find_target(&logs, query)).transpose()?;
        let mut draft = Draft {
            logs: &logs,
            log,
            lookup: self.debug.lookup(&self.calls),
            diagnostics,
            names: HashMap::new(),
            left_out: Vec::new(),
        };

        let phases = Phases::of(log);
        let functions = functions::Functions::of(&mut draft)?;
        let findings = finding::all(&mut draft, asked, &functions, &phases)?;
        let mut data = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "log": snapshot::describe(&mut draft),
            "cut": self.calls.cut_flags(),
            "is_asked": asked.is_some(),
            "functions": functions.to_json(&mut draft),
            "flames": flames::all(&mut draft)?,
            "phases": phases::to_json(&mut draft, &phases)?,
        });
        data["findings"] = findings.into();
        draft.diagnostics.warn_of(&logs);
        data["losses"] = losses::to_json(&draft, &functions);

        let mut names: Vec<_> = draft.names.into_iter().collect();
        names.sort_by_key(|&(_, index)| index);
        let names = names.into_iter().map(|(name, _)| name).collect();
        output.write(|out| document::write(data, names, draft.left_out, out))
    }
}

/// What the sections read, and what they add to together.
struct Draft<'a> {
    logs: &'a LogSet,
    log: &'a Log,
    lookup: Lookup,
    diagnostics: &'a mut Diagnostics,
    /// The page holds each name once.
    names: HashMap<document::Name, usize>,
    /// Sentences on what the log has and the page has not.
    left_out: Vec<String>,
}

impl Draft<'_> {
    /// The place of `name` in the page's list.
    fn name(&mut self, name: &str) -> usize {
        let next = self.names.len();
        *self.names.entry(document::Name::new(name)).or_insert(next)
    }

    /// [`Self::name`] for a traced function.
    fn function(&mut self, function: u32) -> usize {
        self.name(&self.logs.symbols().name(function))
    }

    /// A log that is beyond one analysis costs the page that `part`, and no more.
    fn attempt<T>(&mut self, part: &str, result: Result<T, Error>) -> Result<Option<T>> {
        match result {
            Err(error @ (Error::TooMany { .. } | Error::Read(_))) => {
                self.left_out
                    .push(format!("The page has no {part}: {error}."));
                let message = format!("the report has no {part}: {error}");
                let warning = Warning::new(WarningKind::LeftOut, None, message);
                self.diagnostics.warn(self.log.name(), [warning]);
                Ok(None)
            }
            other => other.map(Some).with_context(|| self.log.name().to_owned()),
        }
    }
}
