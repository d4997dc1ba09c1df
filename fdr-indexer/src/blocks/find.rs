//! Lists a file's blocks, and warns of the damage between them.

use std::sync::Arc;

use super::block_ref::BlockRef;
use super::pread;
use super::scan::{Region, Scanner};
use super::store::BlockStore;
use crate::diagnostics::WarningKind;

/// A file's blocks in file order, and the offsets at which whole blocks may have been lost.
pub(crate) fn find_blocks(store: &Arc<BlockStore>) -> (Vec<BlockRef>, Vec<u64>) {
    /// Fewer stray bytes than a preamble and one record cannot have been a block.
    const MIN_BLOCK_BYTES: usize = 56;

    let (mut blocks, mut holes) = (Vec::new(), Vec::new());
    let mut report = |kind, offset: usize, is_hole: bool, message: String| {
        store.warnings.at(kind, offset as u64, message);
        holes.extend(is_hole.then_some(offset as u64));
    };
    let length = store.bytes.len();
    let chains = pread::chains_of_blocks(store);
    blocks.reserve(chains.iter().map(Vec::len).sum::<usize>() + 16);
    let mut known = chains.into_iter().flatten().peekable();
    let mut scanner = Scanner::new(&store.bytes, &store.header);
    loop {
        while let Some(block) = known.next_if(|block| block.range.start <= scanner.position()) {
            if block.range.start == scanner.position() {
                scanner.pass_block(block.range.end);
                blocks.push(block);
            }
        }
        let Some(region) = scanner.next() else { break };
        match region {
            Region::Block { range, missing } => {
                let mut block = BlockRef::open(store, range.clone());
                block.is_cut_short = missing > 0;
                blocks.push(block);
                if missing > 0 && range.end == length {
                    let message =
                        format!("the log ends {missing} bytes before the end of its last block");
                    report(WarningKind::Truncated, length, true, message);
                } else if missing > 0 {
                    let message =
                        "a block's length runs into the next block, so its end may be missing";
                    report(
                        WarningKind::DamagedBlock,
                        range.start,
                        false,
                        message.into(),
                    );
                }
            }
            Region::UnusedBuffer(_) | Region::Padding(_) => {}
            Region::CutPreamble(range) => {
                let message = "the log ends inside the first records of a block";
                report(WarningKind::Truncated, range.start, true, message.into());
            }
            Region::Stray(range) => {
                let message = format!("skipped {} bytes that belong to no block", range.len());
                report(
                    WarningKind::SkippedBytes,
                    range.start,
                    range.len() >= MIN_BLOCK_BYTES,
                    message,
                );
            }
        }
    }
    (blocks, holes)
}
