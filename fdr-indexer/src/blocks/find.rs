//! From a file's bytes to blocks, and from blocks to threads.

use std::sync::Arc;

use super::block_ref::Segment;
use super::pread;
use super::scan::{Region, Scanner};
use super::store::Store;
use crate::diagnostics::WarningKind;

/// A file's blocks in file order, and the offsets at which whole blocks may have been lost.
pub(crate) fn find_blocks(store: &Arc<Store>) -> (Vec<Segment>, Vec<u64>) {
    /// Fewer stray bytes than a preamble and one record cannot have been a block.
    const SMALLEST_BLOCK: usize = 56;

    let (mut segments, mut holes) = (Vec::new(), Vec::new());
    let mut note_hole = |kind, offset: usize, is_hole: bool, message: String| {
        store.notes.at(kind, offset as u64, message);
        holes.extend(is_hole.then_some(offset as u64));
    };
    let length = store.bytes.len();
    let chains = pread::sound_blocks(store);
    segments.reserve(chains.iter().map(Vec::len).sum::<usize>() + 16);
    let mut known = chains.into_iter().flatten().peekable();
    let mut scanner = Scanner::new(&store.bytes, &store.header);
    loop {
        while let Some(segment) = known.next_if(|segment| segment.range.start <= scanner.position())
        {
            if segment.range.start == scanner.position() {
                scanner.pass_block(segment.range.end);
                segments.push(segment);
            }
        }
        let Some(region) = scanner.next() else { break };
        match region {
            Region::Block { range, missing } => {
                let mut segment = Segment::open(store, range.clone());
                segment.is_cut_short = missing > 0;
                segments.push(segment);
                if missing > 0 && range.end == length {
                    let message =
                        format!("the log ends {missing} bytes before the end of its last block");
                    note_hole(WarningKind::Truncated, length, true, message);
                } else if missing > 0 {
                    let message =
                        "a block's length runs into the next block, so its end may be missing";
                    note_hole(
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
                note_hole(WarningKind::Truncated, range.start, true, message.into());
            }
            Region::Stray(range) => {
                let message = format!("skipped {} bytes that belong to no block", range.len());
                note_hole(
                    WarningKind::SkippedBytes,
                    range.start,
                    range.len() >= SMALLEST_BLOCK,
                    message,
                );
            }
        }
    }
    (segments, holes)
}
