//! What changed between two runs.

mod json;
mod wording;

use fdr_analysis::diff::{self, Change, MAX_COMPARED, Options};
use fdr_indexer::{LogSet, Warning, WarningKind};

use crate::{Diagnostics, Error, Result, text};
pub use wording::{kind_in_words, nanoseconds, percent, subject};

/// What counts as a change. Changes are fractions, so 0.1 is 10%.
pub struct Query {
    /// No smaller change is reported, unless it is above `fail_above`.
    pub min_change: f64,
    /// Calls that surely take longer by more than this are regressions.
    pub fail_above: Option<f64>,
    /// Discounts a change that most functions share.
    pub relative: bool,
}

/// The result. It serializes as the JSON of `fdr diff`.
pub struct Report<'a> {
    logs: &'a LogSet,
    fail_above: Option<f64>,
    /// The changes, in ticks and ids.
    pub diff: diff::Diff,
}

impl Query {
    /// Compares the second of two logs with the first.
    pub fn run<'a>(&self, logs: &'a LogSet, diagnostics: &mut Diagnostics) -> Result<Report<'a>> {
        let mut options = Options::default();
        options.least_change = self
            .min_change
            .min(self.fail_above.unwrap_or(f64::INFINITY));
        options.absolute = !self.relative;
        let diff = diff::Diff::of(logs, options)?;
        diagnostics.warn_of(logs);
        diagnostics.note_hidden_functions(logs, None);
        self.add_notes(logs, &diff, diagnostics);
        Ok(Report {
            logs,
            fail_above: self.fail_above,
            diff,
        })
    }

    fn add_notes(&self, logs: &LogSet, diff: &diff::Diff, diagnostics: &mut Diagnostics) {
        let [before, after] = [0, 1].map(|run| &logs.logs()[run]);
        let both = format!("{} and {}", before.name(), after.name());
        match (before.symbols().is_empty(), after.symbols().is_empty()) {
            (true, true) => diagnostics.note(
                &both,
                "functions have no names, so they are matched by id, which is right only for the same build; give -m, or --map-1 and --map-2",
            ),
            (false, false) => {}
            (is_first, _) => {
                let (log, flag) = if is_first { (before, "--map-1") } else { (after, "--map-2") };
                let message = format!("only this log has no names, so functions are matched by id, which is right only for the same build; give {flag}");
                diagnostics.note(log.name(), &message);
            }
        }
        if diff.left_out > 0 {
            let message = format!(
                "only the {} functions and paths that take the most time are compared; narrow the logs with --function",
                text::count(MAX_COMPARED as u64)
            );
            diagnostics.warn(&both, [Warning::new(WarningKind::LeftOut, None, message)]);
        }
        let is_beyond = |ratio: &f64| self.fail_above.is_some_and(|limit| *ratio > 1.0 + limit);
        if let Some(ratio) = diff.common_ratio.filter(is_beyond) {
            let message = format!(
                "most functions moved by {} together, which --relative takes for the machine's doing",
                percent(ratio)
            );
            diagnostics.warn(&both, [Warning::new(WarningKind::LeftOut, None, message)]);
        }
    }
}

impl Report<'_> {
    fn regressions(&self) -> Vec<&Change> {
        self.fail_above.map_or(Vec::new(), |limit| {
            worst_first(self.diff.regressions(limit))
        })
    }

    /// Fails if the query has a limit, and nothing could be compared with it.
    pub fn check_compared(&self) -> Result<()> {
        if self.fail_above.is_some() && self.diff.compared == 0 {
            return Err(Error::NothingCompared);
        }
        Ok(())
    }

    /// Fails if the query has a limit, and some change is above it or nothing could be compared.
    pub fn check_limit(&self) -> Result<()> {
        const NAMED: usize = 3;
        let Some(limit) = self.fail_above else {
            return Ok(());
        };
        self.check_compared()?;
        let regressions = self.regressions();
        let named = regressions.iter().take(NAMED).map(|change| {
            format!(
                "{} {} (at least {})",
                subject(self.logs, change),
                percent(change.values[1] / change.values[0]),
                percent(change.ratio[0])
            )
        });
        let mut named: Vec<_> = named.collect();
        if regressions.len() > NAMED {
            named.push(format!("and {} more", regressions.len() - NAMED));
        }
        if !named.is_empty() {
            return Err(Error::Regressions {
                percent: (limit * 1e6).round() / 1e4,
                worst: named,
            });
        }
        Ok(())
    }
}

/// A cause grows by more than the callers above it. A path is left out if its function is there.
fn worst_first<'a>(regressions: impl Iterator<Item = &'a Change>) -> Vec<&'a Change> {
    let mut functions = std::collections::HashSet::new();
    let is_news = |change: &&Change| match change.callers.is_empty() {
        true => functions.insert(change.function),
        false => !functions.contains(&change.function),
    };
    let mut regressions: Vec<_> = regressions.filter(is_news).collect();
    regressions.sort_by(|a, b| b.ratio[0].total_cmp(&a.ratio[0]));
    regressions
}
