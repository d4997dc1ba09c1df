//! Walking over records.

use crate::error::ParseError;
use crate::record::{FunctionRecord, Record};
use crate::run::FunctionRun;

/// Receives the records of an FDR log in file order.
pub trait RecordVisitor<'a> {
    /// Receives the record at byte `offset` of the file.
    fn visit(&mut self, offset: u64, record: &Record<'a>);

    /// Receives consecutive function records, and the sum of their deltas. Override it where they can be taken in bulk.
    fn visit_run(&mut self, offset: u64, run: FunctionRun<'a>, _ticks: u64) {
        for (word, offset) in run.iter().zip((offset..).step_by(FunctionRecord::SIZE)) {
            self.visit(offset, &Record::Function(word.record()));
        }
    }
}

/// Hands `visitor` the records in `input`, which starts at byte `offset` of its file.
///
/// Stops after an EndOfBuffer, since garbage follows it, or at the first bad record.
pub fn visit_records<'a>(
    mut input: &'a [u8],
    mut offset: u64,
    version: u16,
    visitor: &mut impl RecordVisitor<'a>,
) -> Result<(), ParseError> {
    while !input.is_empty() {
        let (run, ticks) = FunctionRun::scan_with_ticks(input);
        let size = if run.is_empty() {
            let record = Record::parse(input, offset, version)?;
            visitor.visit(offset, &record);
            if record == Record::EndOfBuffer {
                break;
            }
            record.size()
        } else {
            visitor.visit_run(offset, run, ticks);
            run.as_bytes().len()
        };
        input = &input[size..];
        offset += size as u64;
    }
    Ok(())
}
