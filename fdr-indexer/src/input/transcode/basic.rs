//! Transcodes a basic-mode log.

use std::io;

use fdr_format::{Arguments, BasicRecord, FunctionKind, Header};
use fdr_symbols::Symbols;

use super::transcoder::{BlockOrigin, RecordInfo, Transcoded, Transcoder};
use super::warn;
use crate::diagnostics::{InputError, Warning, WarningKind};

const RECORD_SIZE: u64 = BasicRecord::SIZE as u64;
/// LLVM logs one argument. Those of one call beyond this many are skipped.
const MAX_ARGUMENTS: usize = 1024;

pub(in crate::input) fn transcode(
    log: &[u8],
    header: &Header,
    warnings: &mut Vec<Warning>,
) -> Result<Transcoded, InputError> {
    let (records, cut) = log[Header::SIZE..].as_chunks::<{ BasicRecord::SIZE }>();
    let offset_of = |index: usize| Header::SIZE as u64 + index as u64 * RECORD_SIZE;
    let parse =
        |index: usize| BasicRecord::parse(&records[index], offset_of(index), header.version);
    let mut threads = Threads {
        blocks: Transcoder::new()?,
        pending: Vec::new(),
        gaps: 0,
        last_pid: 0,
    };

    // Damage seldom starts or ends between records, and one that is half overwritten may still parse. Zeros
    // over its start give function 0, and anything over its end gives an unknown thread.
    let is_damaged = |index| index < records.len() && parse(index).is_err();
    let valid = |threads: &Threads, index: usize| {
        let record = parse(index).ok()?;
        let BasicRecord::Function { id, pid, tid, .. } = record else {
            return Some(record);
        };
        let lost_start = id == 0 && index > 0 && is_damaged(index - 1);
        let lost_end = !threads.is_known(pid, tid) && is_damaged(index + 1);
        (!lost_start && !lost_end).then_some(record)
    };

    let mut index = 0;
    while index < records.len() {
        let offset = offset_of(index);
        if let Some(record) = valid(&threads, index) {
            if !threads.add(record, offset)? {
                warn(warnings, WarningKind::SkippedBytes, offset, || {
                    "skipped an argument that follows no entry of its function".into()
                });
            }
            index += 1;
            continue;
        }
        index = (index..records.len())
            .find(|&index| valid(&threads, index).is_some())
            .unwrap_or(records.len());
        threads.gaps += 1;
        warn(warnings, WarningKind::DamagedBlock, offset, || {
            let len = offset_of(index) - offset;
            format!(
                "skipped {len} bytes of damaged records; calls that span them have no trusted duration"
            )
        });
    }
    if !cut.is_empty() {
        let offset = offset_of(records.len());
        warn(warnings, WarningKind::Truncated, offset, || {
            "the log ends inside a record, which is skipped".into()
        });
    }
    for pending in &threads.pending {
        pending.write_to(&mut threads.blocks)?;
    }
    Ok(threads.blocks.finish(header, Symbols::default())?)
}

struct Threads {
    blocks: Transcoder,
    /// By the transcoder's thread numbers.
    pending: Vec<Pending>,
    /// How many damaged ranges have been passed. Any thread's records may have been in one.
    gaps: u64,
    last_pid: u32,
}

/// A thread's latest function record, held back because arguments may follow.
struct Pending {
    info: RecordInfo,
    kind: FunctionKind,
    id: u32,
    arguments: Vec<[u8; 8]>,
    /// [`Threads::gaps`] when it was read.
    gaps: u64,
}

impl Threads {
    /// Whether the log has had this thread, or at least its process.
    #[inline]
    fn is_known(&self, pid: u32, tid: u32) -> bool {
        (pid != 0 && pid == self.last_pid) || self.blocks.known_thread(pid, tid).is_some()
    }

    /// Returns false if the record has no place.
    #[inline]
    fn add(&mut self, record: BasicRecord, offset: u64) -> Result<bool, InputError> {
        match record {
            BasicRecord::Function {
                kind,
                id,
                cpu,
                tick,
                tid,
                pid,
            } => {
                let thread = self.blocks.thread(pid, tid, offset)?;
                self.last_pid = pid;
                let before = self.pending.get(thread);
                let info = RecordInfo {
                    thread,
                    cpu: cpu.into(),
                    tick,
                    after_gap: before.is_some_and(|before| before.gaps != self.gaps),
                    origin: BlockOrigin {
                        offset,
                        records: 1,
                        bytes: RECORD_SIZE,
                    },
                };
                let pending = Pending {
                    info,
                    kind,
                    id,
                    arguments: Vec::new(),
                    gaps: self.gaps,
                };
                match self.pending.get_mut(thread) {
                    Some(before) => {
                        before.write_to(&mut self.blocks)?;
                        *before = pending;
                    }
                    None => self.pending.push(pending),
                }
                Ok(true)
            }
            BasicRecord::Argument {
                id,
                tid,
                pid,
                value,
            } => {
                let thread = self.blocks.known_thread(pid, tid);
                Ok(thread.is_some_and(|thread| self.pending[thread].attach(id, value, self.gaps)))
            }
            _ => Ok(false),
        }
    }
}

impl Pending {
    /// Takes an argument of function `id`, if this is its entry.
    fn attach(&mut self, id: u32, value: u64, gaps: u64) -> bool {
        let fits = self.kind.is_entry()
            && self.id == id
            && self.gaps == gaps
            && self.arguments.len() < MAX_ARGUMENTS;
        if fits {
            self.kind = FunctionKind::EnterWithArguments;
            self.arguments.push(value.to_le_bytes());
            self.info.origin.records += 1;
            self.info.origin.bytes += RECORD_SIZE;
        }
        fits
    }

    #[inline]
    fn write_to(&self, blocks: &mut Transcoder) -> io::Result<()> {
        let arguments = Arguments::packed(&self.arguments);
        blocks.append(&self.info, |block| {
            block.function(self.info.tick, self.kind, self.id, arguments);
        })
    }
}
