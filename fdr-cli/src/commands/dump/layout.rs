//! The two layouts of `llvm-xray fdr-dump`: bare lines, and lines under headings.

use std::io::{self, Write};

use fdr_format::{Extension, Record, RecordKind};

use super::extension::write_extension;
use super::record::write_record;

/// Prints records of FDR mode one after the other.
pub struct Printer {
    headings: bool,
    /// The kinds of the last two records, the latest first.
    previous: [Option<RecordKind>; 2],
    /// Whether the block opened with a BlockStart. In other blocks, nothing is an extension.
    ours: bool,
}

impl Printer {
    /// A printer of the layout of `--verify` if `headings` is set, and else of bare lines.
    pub fn new(headings: bool) -> Self {
        Self {
            headings,
            previous: [None; 2],
            ours: false,
        }
    }

    /// Prints the next record.
    #[inline]
    pub fn print(&mut self, out: &mut impl Write, record: &Record<'_>) -> io::Result<()> {
        let kind = record.kind();
        let previous = self.previous;
        self.previous = [Some(kind), previous[0]];
        if self.headings {
            if kind == RecordKind::BufferExtents {
                return Ok(());
            }
            out.write_all(lead_in(previous[0], kind).as_bytes())?;
        }
        match *record {
            Record::NewBuffer { .. } => self.ours = false,
            Record::CustomEvent { time, payload } => {
                if let Some(Ok(extension)) = Extension::parse(payload) {
                    self.ours |= matches!(extension, Extension::BlockStart(_))
                        && previous == [Some(RecordKind::NewCpu), Some(RecordKind::Pid)];
                    if self.ours {
                        return write_extension(out, &extension, time);
                    }
                }
            }
            _ => {}
        }
        write_record(out, record)
    }
}

/// The headings and the bullet between two records.
#[inline]
fn lead_in(previous: Option<RecordKind>, next: RecordKind) -> &'static str {
    use RecordKind::{
        CallArgument, CustomEvent, EndOfBuffer, Function, NewBuffer, NewCpu, Pid, TscWrap,
        TypedEvent, Wallclock,
    };
    match (previous, next) {
        (Some(NewCpu | TscWrap), Function) => "\n-  ",
        (_, Function) => "-  ",
        (Some(NewCpu | TscWrap), CustomEvent | TypedEvent) => "\n*  ",
        (_, CustomEvent | TypedEvent) => "*  ",
        (_, CallArgument) => " : ",
        (_, NewBuffer) => "\n[New Block]\nPreamble: \n",
        (Some(NewBuffer | Wallclock | Pid), NewCpu) => "\nBody:\n ",
        (Some(Function), NewCpu) => "\nMetadata:  ",
        (Some(Function), TscWrap) => "\nMetadata: ",
        (_, NewCpu | TscWrap) => " ",
        (_, EndOfBuffer) => " *** ",
        _ => "",
    }
}
