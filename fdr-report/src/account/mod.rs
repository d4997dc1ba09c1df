//! How often each function was called, and how long it took.

mod json;
mod order;

use fdr_analysis::account::{Incomplete, Options, Row, account_archive};
use fdr_indexer::{Archive, LogSet};

use crate::{Diagnostics, Result, text};
pub use order::{Order, SortKey};

/// What to measure, and which rows to give.
#[derive(Default)]
pub struct Query {
    /// Gives a row for each function in each thread.
    pub per_thread: bool,
    /// Measures each call's self time in place of its duration.
    pub self_time: bool,
    /// Counts only calls that lie inside or around another call of the same function.
    pub recursive_only: bool,
    /// Measures unwound calls too.
    pub include_unwound: bool,
    /// Keeps only functions whose name contains one of these; all if empty.
    pub names: Vec<String>,
    /// Drops the rows that have only incomplete calls, and counts those calls in a note.
    pub only_measured: bool,
    /// The order of the rows, and their number.
    pub order: Order,
}

/// The result. It serializes as the JSON of `fdr account`.
pub struct Report<'a> {
    /// The names and the clock for the rows.
    pub logs: &'a LogSet,
    /// What was measured.
    pub options: Options,
    /// In the query's order.
    pub rows: Vec<Row<'a>>,
    /// The number of functions with statistics, with those beyond [`Order::top`].
    pub measured_functions: usize,
    /// The calls that have no duration, with those beyond [`Order::top`].
    pub incomplete: Incomplete,
}

impl Query {
    /// Measures all logs of `archive` together.
    pub fn run<'a>(
        &self,
        archive: &'a Archive<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Report<'a>> {
        let logs = archive.outline();
        let mut options = Options::default();
        options.include_unwound = self.include_unwound;
        options.recursive_only = self.recursive_only;
        options.per_thread = self.per_thread;
        options.self_time = self.self_time;
        let mut rows = account_archive(archive, &options)?;
        diagnostics.warn_of(logs);

        if !self.names.is_empty() && !rows.is_empty() {
            rows.retain(|row| {
                let name = logs.symbols().name(row.function);
                self.names.iter().any(|text| name.contains(text))
            });
            if rows.is_empty() {
                let advice = if logs.symbols().is_empty() {
                    "; give the names with -m"
                } else {
                    ""
                };
                let message = format!(
                    "no called function's name contains `{}`{advice}",
                    self.names.join("` or `")
                );
                diagnostics.note(&subject(logs), &message);
            }
        }
        let functions = rows.chunk_by(|left, right| left.function == right.function);
        let mut report = Report {
            logs,
            options,
            measured_functions: functions
                .filter(|rows| rows.iter().any(|row| row.statistics.is_some()))
                .count(),
            incomplete: rows.iter().map(|row| row.incomplete).sum(),
            rows,
        };
        if self.only_measured {
            report.rows.retain(|row| row.statistics.is_some());
            if let Some(message) = describe_incomplete(&report.incomplete) {
                diagnostics.note(&subject(logs), &message);
            }
        }
        self.order.apply(&mut report.rows, logs.symbols());
        Ok(report)
    }
}

/// What a note about all the logs calls them.
fn subject(logs: &LogSet) -> String {
    match logs.logs() {
        [log] => log.name().to_owned(),
        all => text::counted(all.len() as u64, "log"),
    }
}

/// `3 incomplete calls left out: 1 whose entry was lost, 2 unfinished`.
pub fn describe_incomplete(calls: &Incomplete) -> Option<String> {
    let kinds = [
        (calls.unwound, "unwound (-d adds them)"),
        (calls.entry_lost, "whose entry was lost"),
        (calls.unfinished, "unfinished"),
        (
            calls.untrusted,
            "untrusted (records are missing, the clock stepped back, or the function was switched off)",
        ),
    ];
    let kinds = kinds.iter().filter(|(count, _)| *count > 0);
    let kinds: Vec<_> = kinds
        .map(|(count, kind)| format!("{} {kind}", text::count(*count)))
        .collect();
    let all = text::counted(calls.total(), "incomplete call");
    (!kinds.is_empty()).then(|| format!("{all} left out: {}", kinds.join(", ")))
}
