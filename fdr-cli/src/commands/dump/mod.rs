//! `fdr dump`: the records of a log, as they are.

mod extension;
mod layout;
mod record;

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use fdr_format::{BlockVerifier, RecordVisitor};
use fdr_indexer::{Log, RawRecord, SourceFormat, Warning, WarningKind};
use fdr_report::Diagnostics;
use fdr_report::input::empty_note;

use crate::guard::Guard;
use crate::input::LogFlags;
use crate::output::OutputFlags;
use layout::Printer;

/// The flags of `fdr dump`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr dump app.xray | less")]
pub struct Dump {
    #[command(flatten)]
    log: LogFlags,

    /// Check the order of each block's records, and print them under headings
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    output: OutputFlags,
}

impl Dump {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let output = self.output.open(guard, [self.log.path()])?;
        let log = self.log.open(guard)?;
        let is_verified = self.verify && log.format() == SourceFormat::Fdr;
        let mut verifier = is_verified.then(|| BlockVerifier::new(log.header().version));
        output.write(|out| Ok(self.print(&log, &mut verifier, out)?))?;

        // Listing records gives no warnings, and counting them does.
        log.index();
        if let Some(note) = empty_note(&log) {
            diagnostics.note(log.name(), &note);
        }
        if log.format() == SourceFormat::Yaml {
            diagnostics.note(
                log.name(),
                "this is YAML; these are the FDR records that it is read as",
            );
        }
        diagnostics.warn(log.name(), log.warnings());
        let faults = verifier.into_iter().flat_map(BlockVerifier::finish);
        let warning = |fault| Warning::new(WarningKind::MisplacedRecord, None, format!("{fault}"));
        diagnostics.warn(log.name(), faults.map(warning));
        Ok(())
    }

    fn print(
        &self,
        log: &Log,
        verifier: &mut Option<BlockVerifier>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut printer = Printer::new(self.verify);
        log.records().try_for_each(|(offset, record)| match record {
            RawRecord::Fdr(record) => {
                if let Some(verifier) = verifier {
                    verifier.visit(offset, &record);
                }
                printer.print(out, &record)
            }
            RawRecord::Basic(record) => record::write_basic(out, &record),
            RawRecord::Skipped(size) => {
                writeln!(out, "<Damaged: offset = {offset}, size = {size} bytes>")
            }
            _ => writeln!(out, "<{record:?}>"),
        })
    }
}
