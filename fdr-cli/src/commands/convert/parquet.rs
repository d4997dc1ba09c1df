//! `fdr convert -f parquet`: one table of any number of logs.

use anyhow::{Result, bail};
use clap::ValueEnum;
use fdr_export::tables::{self, Selection};
use fdr_indexer::EventOrder;
use fdr_report::Diagnostics;
use fdr_report::input::{OpenOptions, Reads};

use super::Convert;
use crate::diagnostics::wrong_usage;
use crate::guard::Guard;

/// The values of `--table`.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Table {
    /// A row for each call
    #[default]
    Calls,
    /// A row for each entry, exit and logged event
    Events,
    /// A row for each CPU sample, backtrace and allocation
    Samples,
    /// A row for each cycle and phase
    Phases,
    /// A row for each long wait, with the thread that ended it
    Waits,
    /// A row for each block of the file
    Blocks,
}

impl Convert {
    fn check_parquet_flags(&self, table: Table) -> Result<()> {
        let subject = &self.subject;
        let message = if subject.of.is_some() || self.per_thread || self.max_depth.is_some() {
            "--of, --per-thread and --max-depth are not for -f parquet; --table chooses its rows"
        } else if table != Table::Samples
            && (subject.no_inline && table != Table::Waits || !subject.classes.is_empty())
        {
            "--class and --no-inline are for --table samples, and --no-inline for --table waits too"
        } else {
            return Ok(());
        };
        bail!(wrong_usage(message))
    }

    pub(super) fn write_parquet(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let table = self.table.unwrap_or_default();
        self.check_parquet_flags(table)?;
        let (table, reads) = match table {
            Table::Calls => (tables::Table::Calls, Reads::Calls),
            Table::Events => (tables::Table::Events, Reads::Calls),
            Table::Samples => (tables::Table::Samples, Reads::SideRecords),
            Table::Phases => (tables::Table::Phases, Reads::SideRecords),
            Table::Waits => (tables::Table::Waits, Reads::SideRecords),
            Table::Blocks => (tables::Table::Blocks, Reads::SideRecords),
        };
        let input = self.calls.input();
        let files = input.find(&self.logs, diagnostics)?;
        let output = self
            .output
            .open(guard, input.files(&files.paths))?
            .binary("parquet")?;
        let options = OpenOptions {
            mangled: self.demangle.keeps_mangled(),
            reads,
            ..OpenOptions::default()
        };
        let logs = input.open_archive(&files, options, guard, diagnostics)?;

        let (stacks, mut selection) = (self.subject.stacks().options(&input), Selection::default());
        (selection.lookup, selection.classes, selection.no_inline) =
            (stacks.lookup, stacks.classes, stacks.no_inline);
        if !self.sort {
            selection.order = EventOrder::Thread;
        }
        let rows =
            output.write(|out| Ok(fdr_export::write_parquet(&logs, table, &selection, out)?))?;
        diagnostics.warn_of(logs.outline());
        // The note for one log without calls has been given, with the reason.
        if rows == 0 && (files.is_archive || reads == Reads::SideRecords) {
            diagnostics.note(
                &files.name,
                "the table has no rows; `fdr index` shows what a log holds",
            );
        }
        Ok(())
    }
}
