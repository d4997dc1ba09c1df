//! A handle to a block, through which it is decoded.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use fdr_format::{Record, RecordKind, RecordVisitor};

use super::block::Block;
use super::indexer::BlockIndexer;
use super::store::BlockStore;
use crate::diagnostics::WarningKind;

/// A block, and where it stands among the blocks of its thread.
///
/// A large log has many, in several lists, so the bulk is shared behind an `Arc` and copied on write.
#[derive(Clone)]
pub(crate) struct BlockRef {
    stored: Arc<StoredBlock>,
    /// The total size of the blocks before this one, thread after thread. Added to a record's offset
    /// in the block, it gives a number that is unique in the log.
    pub position: u64,
    pub gap_before: bool,
    /// The size of the first record after the preamble in the thread's next block.
    pub next_record_size: Option<usize>,
}

/// A block, with what it takes to decode it.
#[derive(Clone)]
pub(crate) struct StoredBlock {
    pub store: Arc<BlockStore>,
    pub range: Range<usize>,
    /// Only what the preamble tells; the counts are not filled in. The offset is the file's.
    pub info: Block,
    /// The size of the preamble, after which the events begin.
    pub preamble_size: usize,
    pub is_cut_short: bool,
    pub first_record_size: usize,
    /// How many records of a transcoded log this block stands for.
    pub source_records: Option<u64>,
}

impl Deref for BlockRef {
    type Target = StoredBlock;

    fn deref(&self) -> &StoredBlock {
        &self.stored
    }
}

impl DerefMut for BlockRef {
    fn deref_mut(&mut self) -> &mut StoredBlock {
        Arc::make_mut(&mut self.stored)
    }
}

impl BlockRef {
    /// Reads the preamble of the block at `range`, and its BlockStart if it has one.
    pub(crate) fn open(store: &Arc<BlockStore>, range: Range<usize>) -> Self {
        Self::from_head(store, range.clone(), &store.bytes[range])
    }

    /// Like [`Self::open`], but reads from `head`, a copy of the block's first bytes, wherever that is long enough.
    pub(crate) fn from_head(store: &Arc<BlockStore>, range: Range<usize>, head: &[u8]) -> Self {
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
        let stored = StoredBlock {
            store: Arc::clone(store),
            info: Block {
                bytes: range.len() as u64,
                ..indexer.into_block()
            },
            range,
            preamble_size,
            is_cut_short: false,
            first_record_size: first_record.map_or(0, |record| record.size()),
            source_records: None,
        };
        Self {
            stored: Arc::new(stored),
            position: 0,
            gap_before: false,
            next_record_size: None,
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.store.bytes[self.range.clone()]
    }

    pub(crate) fn first_tick(&self) -> u64 {
        self.info.first_tick.unwrap_or(0)
    }

    /// Warns of a problem of this block as a whole.
    pub(crate) fn warn(&self, kind: WarningKind, message: impl Into<String>) {
        self.store.warnings.at(kind, self.info.offset, message);
    }

    #[cold]
    pub(crate) fn warn_clock_went_backwards(&self) {
        let message = format!(
            "the clock of thread {} goes backwards in this block; calls that span the step have no duration",
            self.info.tid
        );
        self.warn(WarningKind::ClockWentBackwards, message);
    }
}
