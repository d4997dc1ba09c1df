//! Sorts the records of a log that has no blocks into FDR blocks, by thread.

use std::io::{self, Write};

use fdr_format::extension::BlockStart;
use fdr_format::{BlockWriter, Header, Preamble};
use fdr_symbols::Symbols;
use rustc_hash::FxHashMap;

use crate::diagnostics::InputError;
use crate::input::{Bytes, Spool};

/// A block ends with the record that takes it to this size.
const BLOCK_SIZE: usize = 64 << 10;
/// When the open blocks together have this size, they all end.
const MAX_OPEN_BYTES: usize = 16 << 20;
const MAX_THREADS: usize = 1 << 20;

/// A basic-mode or YAML log in FDR version 5.
#[derive(Debug)]
pub(crate) struct Transcoded {
    /// A header and blocks, without tables. The header's capacity is the size of the largest block.
    pub bytes: Bytes,
    /// One for each block, in the same order.
    pub origins: Vec<BlockOrigin>,
    /// The names that the source holds.
    pub symbols: Symbols,
}

/// The part of the source that a block, or one record of it, stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockOrigin {
    /// Where the first record lies.
    pub offset: u64,
    /// How many records there are.
    pub records: u64,
    /// Their size. Other threads' records may lie between them.
    pub bytes: u64,
}

/// What every record has.
#[derive(Clone, Copy)]
pub(super) struct RecordInfo {
    /// From [`Transcoder::thread`].
    pub thread: usize,
    pub cpu: u16,
    pub tick: u64,
    /// Records of the thread may be missing before this one.
    pub after_gap: bool,
    pub origin: BlockOrigin,
}

struct Thread {
    pid: u32,
    tid: u32,
    next_sequence: u64,
    open: Option<Box<(BlockWriter, BlockOrigin)>>,
}

pub(super) struct Transcoder {
    spool: Spool,
    origins: Vec<BlockOrigin>,
    threads: Vec<Thread>,
    by_ids: FxHashMap<(u32, u32), usize>,
    open_size: usize,
    largest_block: usize,
}

impl Transcoder {
    pub(super) fn new() -> io::Result<Self> {
        let mut spool = Spool::new();
        // A YAML log's header may come last.
        spool.write_all(&[0; Header::SIZE])?;
        Ok(Self {
            spool,
            origins: Vec::new(),
            threads: Vec::new(),
            by_ids: FxHashMap::default(),
            open_size: 0,
            largest_block: 0,
        })
    }

    /// The number of a thread that has been met. Threads count from 0.
    #[inline]
    pub(super) fn known_thread(&self, pid: u32, tid: u32) -> Option<usize> {
        self.by_ids.get(&(pid, tid)).copied()
    }

    /// The number of the thread of the record at `offset`.
    #[inline]
    pub(super) fn thread(&mut self, pid: u32, tid: u32, offset: u64) -> Result<usize, InputError> {
        if let Some(known) = self.known_thread(pid, tid) {
            return Ok(known);
        }
        let number = self.threads.len();
        if number == MAX_THREADS {
            let limit = MAX_THREADS;
            return Err(InputError::TooManyThreads { offset, limit });
        }
        self.by_ids.insert((pid, tid), number);
        self.threads.push(Thread {
            pid,
            tid,
            next_sequence: 0,
            open: None,
        });
        Ok(number)
    }

    /// Lets `write` append one record to its thread's block.
    #[inline]
    pub(super) fn append(
        &mut self,
        info: &RecordInfo,
        write: impl FnOnce(&mut BlockWriter),
    ) -> io::Result<()> {
        if info.after_gap {
            self.close(info.thread)?;
        }
        let (writer, origin) = match &mut self.threads[info.thread] {
            Thread {
                open: Some(open), ..
            } => &mut **open,
            thread => {
                let open = thread.begin_block(info);
                self.open_size += open.0.size();
                open
            }
        };
        let size_before = writer.size();
        writer.set_cpu(info.tick, info.cpu);
        write(writer);
        origin.records += info.origin.records;
        origin.bytes += info.origin.bytes;
        self.open_size += writer.size() - size_before;
        if writer.size() >= BLOCK_SIZE {
            self.close(info.thread)
        } else if self.open_size >= MAX_OPEN_BYTES {
            self.close_all()
        } else {
            Ok(())
        }
    }

    /// Ends the log, with the clock that `source` describes.
    pub(super) fn finish(mut self, source: &Header, symbols: Symbols) -> io::Result<Transcoded> {
        self.close_all()?;
        let capacity = self.largest_block.max(BLOCK_SIZE) as u64;
        let mut header = Header::fdr(5, source.ticks_per_second, capacity);
        header.constant_tsc = source.constant_tsc;
        header.nonstop_tsc = source.nonstop_tsc;
        Ok(Transcoded {
            bytes: self.spool.finish_with_start(&header.to_bytes())?,
            origins: self.origins,
            symbols,
        })
    }

    fn close(&mut self, thread: usize) -> io::Result<()> {
        let Some(open) = self.threads[thread].open.take() else {
            return Ok(());
        };
        let (writer, origin) = *open;
        self.open_size -= writer.size();
        self.largest_block = self.largest_block.max(writer.size());
        self.origins.push(origin);
        self.spool.write_all(&writer.finish())
    }

    fn close_all(&mut self) -> io::Result<()> {
        (0..self.threads.len()).try_for_each(|thread| self.close(thread))
    }
}

impl Thread {
    fn begin_block(&mut self, info: &RecordInfo) -> &mut (BlockWriter, BlockOrigin) {
        let preamble = Preamble {
            pid: self.pid,
            tid: self.tid,
            cpu: info.cpu,
            tick: info.tick,
            ..Preamble::default()
        };
        let mut start = BlockStart::default();
        start.sequence = self.next_sequence;
        start.gap_before = info.after_gap;
        self.next_sequence += 1;
        let origin = BlockOrigin {
            offset: info.origin.offset,
            records: 0,
            bytes: 0,
        };
        let writer = BlockWriter::new(&preamble, &start);
        self.open.insert(Box::new((writer, origin)))
    }
}
