//! One HTML page that works offline.
//!
//! Each section is gathered as JSON of bounded size. The files in `assets/` draw it.

mod document;
mod draft;
mod finding;
mod findings;
mod flames;
mod functions;
mod losses;
mod paragraphs;
mod path_threads;
mod phases;
mod snapshot;
mod timelines;

use std::collections::HashMap;
use std::path::PathBuf;

use fdr_analysis::phases::Phases;
use fdr_indexer::LogSet;
use serde_json::json;

use crate::input::{Input, Reads, find_target};
use crate::{Diagnostics, Result};
pub use document::Page;
use draft::Draft;

/// What the log has to be opened for.
pub const READS: Reads = Reads::CallsOrSamples;

/// What the page opens on.
#[derive(Default)]
pub struct Query {
    /// A function's name or id. By default, the snapshot's trigger or the worst outliers.
    pub explain: Option<String>,
    /// Further folders with a `.build-id` tree.
    pub debug_folders: Vec<PathBuf>,
}

impl Query {
    /// Gathers the page for one log, which `input` has opened.
    pub fn run(&self, logs: &LogSet, input: &Input, diagnostics: &mut Diagnostics) -> Result<Page> {
        let log = &logs.logs()[0];
        let asked = self.explain.as_deref();
        let asked = asked.map(|query| find_target(logs, query)).transpose()?;
        let mut draft = Draft {
            logs,
            log,
            lookup: input.lookup(&self.debug_folders),
            diagnostics,
            names: HashMap::new(),
            left_out: Vec::new(),
        };

        let phases = Phases::of(log);
        let functions = functions::Functions::of(&mut draft)?;
        let findings = findings::all(&mut draft, asked, &functions, &phases)?;
        let mut data = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "log": snapshot::describe(&mut draft),
            "cut": input.cut.as_flags(),
            "is_asked": asked.is_some(),
            "functions": functions.to_json(&mut draft),
            "flames": flames::all(&mut draft)?,
            "phases": phases::to_json(&mut draft, &phases),
        });
        if input.cut.as_flags().is_empty() {
            data["hang"] = snapshot::hang(&mut draft, asked)?;
        }
        data["findings"] = findings.into();
        draft.diagnostics.warn_of(logs);
        data["losses"] = losses::to_json(&draft, &functions);

        let mut names: Vec<_> = draft.names.into_iter().collect();
        names.sort_by_key(|&(_, index)| index);
        let names = names.into_iter().map(|(name, _)| name).collect();
        Ok(Page {
            data,
            names,
            left_out: draft.left_out,
        })
    }
}
