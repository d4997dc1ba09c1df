//! The state of a page while its sections are gathered.

use std::collections::HashMap;

use fdr_analysis::frames::Lookup;
use fdr_indexer::{Log, LogSet, Warning, WarningKind};

use super::document;
use crate::{Diagnostics, Error, Result};

/// What the sections read, and what they add to together.
pub struct Draft<'a> {
    pub logs: &'a LogSet,
    pub log: &'a Log,
    pub lookup: Lookup,
    pub diagnostics: &'a mut Diagnostics,
    /// The page holds each name once.
    pub names: HashMap<document::Name, usize>,
    /// Sentences on what the log has and the page has not.
    pub left_out: Vec<String>,
}

impl Draft<'_> {
    /// The place of `name` in the page's list.
    pub fn name(&mut self, name: &str) -> usize {
        let next = self.names.len();
        *self.names.entry(document::Name::new(name)).or_insert(next)
    }

    /// [`Self::name`] for a traced function.
    pub fn function(&mut self, function: u32) -> usize {
        self.name(&self.logs.symbols().name(function))
    }

    /// A log that is beyond one analysis costs the page that `part`, and no more.
    pub fn attempt<T>(
        &mut self,
        part: &str,
        result: Result<T, fdr_analysis::Error>,
    ) -> Result<Option<T>> {
        match result {
            Err(error @ (fdr_analysis::Error::TooMany { .. } | fdr_analysis::Error::Read(_))) => {
                self.left_out
                    .push(format!("The page has no {part}: {error}."));
                let message = format!("the report has no {part}: {error}");
                let warning = Warning::new(WarningKind::LeftOut, None, message);
                self.diagnostics.warn(self.log.name(), [warning]);
                Ok(None)
            }
            other => other.map(Some).map_err(|cause| Error::AnalysisOf {
                log: self.log.name().into(),
                cause,
            }),
        }
    }
}
