//! A thread, and the stretches of bytes that hold its records.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fdr_format::{Header, Record, RecordKind, RecordVisitor};

use crate::index::{Block, BlockIndexer};
use crate::input::Bytes;
use crate::notes::Notes;
use crate::progress::Progress;
use crate::steps::Steps;
use crate::warning::WarningKind;

/// One thread's life in a log. A reused tid makes two threads, where the log can tell.
#[derive(Clone)]
pub struct Thread {
    pid: u32,
    tid: u32,
    incarnation: u64,
    pub(crate) name: Option<String>,
    /// In the order in which they were written.
    pub(crate) segments: Vec<Segment>,
}

impl Thread {
    pub(crate) fn new(pid: u32, tid: u32, incarnation: u64, segments: Vec<Segment>) -> Self {
        Self {
            pid,
            tid,
            incarnation,
            name: None,
            segments,
        }
    }

    /// The same thread with other records.
    pub(crate) fn with_segments(&self, segments: Vec<Segment>) -> Self {
        Self {
            name: self.name.clone(),
            ..Self::new(self.pid, self.tid, self.incarnation, segments)
        }
    }

    /// The process; 0 in the old formats that lack it.
    #[inline]
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The system's id of the thread.
    #[inline]
    pub fn tid(&self) -> u32 {
        self.tid
    }

    /// Tells apart threads that had the same pid and tid.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// The thread's name, if the log has it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The thread's events that the ring overwrote before the log was written.
    pub fn overwritten_events(&self) -> u64 {
        self.segments.iter().fold(0, |sum, segment| {
            sum.saturating_add(segment.block.overwritten_events)
        })
    }

    /// The tick of the thread's last record.
    pub fn last_tick(&self) -> u64 {
        let Some(last) = self.segments.last() else {
            return 0;
        };
        Steps::new(last)
            .map(|step| step.last_tick())
            .fold(last.first_tick(), u64::max)
    }

    pub(crate) fn size(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.range.len())
            .sum()
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut thread = f.debug_struct("Thread");
        thread
            .field("pid", &self.pid)
            .field("tid", &self.tid)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// Where a [`Store`]'s bytes came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    /// They are the file's, so their offsets mean something to the user.
    File,
    /// They were made from a log in another format.
    Transcoded,
    /// They were copied out of blocks whose problems have been noted already.
    Cut,
}

/// Bytes that hold FDR blocks.
pub(crate) struct Store {
    pub name: Arc<str>,
    pub bytes: Bytes,
    pub header: Header,
    pub provenance: Provenance,
    pub notes: Arc<Notes>,
    pub progress: Progress,
}

/// A block, with what it takes to decode it.
#[derive(Clone)]
pub(crate) struct Segment {
    pub store: Arc<Store>,
    pub range: Range<usize>,
    /// Only what the preamble tells; the counts are not filled in. The offset is the file's.
    pub block: Block,
    /// The size of the preamble, which is where the records that take time begin.
    pub preamble_size: usize,
    /// The bytes of all the log's segments before this one. It makes each record's place unique.
    pub position: u64,
    pub gap_before: bool,
    pub is_cut_short: bool,
    /// The sizes of the first record after the preamble, here and in the thread's next block.
    pub first_record_size: usize,
    pub next_record_size: Option<usize>,
    /// How many records of a transcoded log this block stands for.
    pub source_records: Option<u64>,
}

impl Segment {
    /// Reads the preamble of the block at `range`, and its BlockStart if it has one.
    pub(crate) fn open(store: &Arc<Store>, range: Range<usize>) -> Self {
        Self::from_head(store, range.clone(), &store.bytes[range])
    }

    /// The same from a copy of the block's first bytes, as far as they go.
    pub(crate) fn from_head(store: &Arc<Store>, range: Range<usize>, head: &[u8]) -> Self {
        let (head, whole) = (
            &head[..head.len().min(range.len())],
            &store.bytes[range.clone()],
        );
        let record_at = |at: usize| {
            let offset = (range.start + at) as u64;
            [head, whole].into_iter().find_map(|bytes| {
                Record::parse(bytes.get(at..)?, offset, store.header.version).ok()
            })
        };

        let mut indexer = BlockIndexer::new();
        let mut preamble_size = 0;
        for &kind in RecordKind::preamble(store.header.version) {
            if let Some(record) = record_at(preamble_size).filter(|record| record.kind() == kind) {
                indexer.visit((range.start + preamble_size) as u64, &record);
                preamble_size += record.size();
            }
        }
        let first_record = record_at(preamble_size);
        if let Some(record @ (Record::CustomEvent { .. } | Record::TscWrap { .. })) = first_record {
            indexer.visit((range.start + preamble_size) as u64, &record);
        }
        Self {
            store: Arc::clone(store),
            block: Block {
                bytes: range.len() as u64,
                ..indexer.into_block()
            },
            range,
            preamble_size,
            position: 0,
            gap_before: false,
            is_cut_short: false,
            first_record_size: first_record.map_or(0, |record| record.size()),
            next_record_size: None,
            source_records: None,
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.store.bytes[self.range.clone()]
    }

    pub(crate) fn first_tick(&self) -> u64 {
        self.block.first_tick.unwrap_or(0)
    }

    /// Notes a problem of this block as a whole.
    pub(crate) fn note(&self, kind: WarningKind, message: impl Into<String>) {
        self.store.notes.at(kind, self.block.offset, message);
    }

    #[cold]
    pub(crate) fn note_clock_went_backwards(&self) {
        let message = format!(
            "the clock of thread {} goes backwards in this block; calls that span the step have no duration",
            self.block.tid
        );
        self.note(WarningKind::ClockWentBackwards, message);
    }
}
