//! Compares the size of a block from LLVM's runtime with the capacity of its buffer.

use fdr_format::Record;

use crate::blocks::BlockRef;
use crate::diagnostics::WarningKind;

/// Looks for two faults of LLVM's runtime, and says whether the block's end is missing.
pub(super) fn check_against_capacity(block: &BlockRef, typed_events: usize, is_cut: bool) -> bool {
    let header = &block.store.header;
    let size = (block.range.len() - Record::METADATA_SIZE) as u64;
    if header.buffer_capacity > 0 && size > header.buffer_capacity {
        let message = format!(
            "a block of {size} bytes overran its buffer of {}, so a large event in it may hold other data; \
                 raise buffer_size",
            header.buffer_capacity
        );
        block.warn(WarningKind::OversizeBlock, message);
    }
    // The runtime leaves a typed event's own record out of the extents.
    let missing = (typed_events * Record::METADATA_SIZE) as u64;
    let Some(room) = header
        .buffer_capacity
        .checked_sub(size + missing)
        .filter(|_| missing > 0)
    else {
        return false;
    };
    // It begins a new buffer only when the next record does not fit. A block that stops sooner
    // has another writer, whose extents are right.
    let next = block.next_record_size;
    let is_short =
        is_cut || next.is_none_or(|next| room < next as u64 + 4 * Record::METADATA_SIZE as u64);
    if is_short {
        let message = format!(
            "LLVM's runtime leaves out 16 bytes at a block's end for each typed event in it, \
                 here {missing}; the last calls of the block are missing"
        );
        block.warn(WarningKind::ShortBlock, message);
    }
    is_short
}
