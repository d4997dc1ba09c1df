//! Puts each thread's blocks in the order in which they were written, and marks the gaps.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::thread::Thread;
use crate::blocks::BlockRef;
use crate::diagnostics::WarningKind;

/// Sorts `blocks`, which are in file order, into threads. `holes` are the offsets, ascending, at
/// which whole blocks may have been lost.
pub(crate) fn into_threads(blocks: &[BlockRef], holes: &[u64]) -> Vec<Thread> {
    let mut by_thread = BTreeMap::<_, Vec<&BlockRef>>::new();
    let mut from_llvm = BTreeMap::<_, Vec<&BlockRef>>::new();
    for block in blocks.iter().filter(|block| !block.info.is_tables) {
        let info = &block.info;
        let (pid, tid) = (info.pid, info.tid);
        match info.block_start {
            Some(block_start) => by_thread
                .entry((pid, tid, block_start.incarnation))
                .or_default(),
            None => from_llvm.entry((pid, tid)).or_default(),
        }
        .push(block);
    }
    // Blocks without a BlockStart are a thread of their own, which must not share another's key.
    for ((pid, tid), blocks) in from_llvm {
        let mut key = (pid, tid, 0);
        while by_thread.contains_key(&key) {
            key.2 += 1;
        }
        by_thread.insert(key, blocks);
    }
    let threads = by_thread
        .into_iter()
        .map(|((pid, tid, incarnation), mut blocks)| {
            blocks.sort_by_key(|block| sort_key(block));
            let mut blocks = without_duplicates(&blocks);
            mark_gaps(&mut blocks, holes);
            Thread::new(pid, tid, incarnation, blocks)
        });
    threads.collect()
}

fn sort_key(block: &BlockRef) -> (u64, u32, Option<u64>) {
    let info = &block.info;
    match info.block_start {
        Some(block_start) => (block_start.sequence, 0, None),
        None => (
            info.wallclock.seconds,
            info.wallclock.microseconds,
            info.first_tick,
        ),
    }
}

fn without_duplicates(sorted: &[&BlockRef]) -> Vec<BlockRef> {
    let mut kept = Vec::with_capacity(sorted.len());
    for tied in sorted.chunk_by(|a, b| sort_key(a) == sort_key(b)) {
        let mut seen = FxHashSet::default();
        for &block in tied {
            // Only ties are read whole, so that opening a log stays cheap.
            if tied.len() == 1 || seen.insert(block.bytes()) {
                kept.push(block.clone());
            } else {
                let message = "a block repeats an earlier one and counts once; \
                               LLVM's runtime has lost another buffer in its place, often an idle thread's";
                block.warn(WarningKind::DuplicateBlock, message);
            }
        }
    }
    kept
}

fn mark_gaps(blocks: &mut [BlockRef], holes: &[u64]) {
    let wraps = blocks
        .windows(2)
        .filter(|pair| pair[1].range.start < pair[0].range.start)
        .count();
    for index in 1..blocks.len() {
        let (earlier, later) = (&blocks[index - 1], &blocks[index]);
        let gap_before = match (earlier.info.block_start, later.info.block_start) {
            (Some(earlier), Some(later)) => {
                later.gap_before || earlier.sequence.checked_add(1) != Some(later.sequence)
            }
            // A hole does not say which thread lost a block. LLVM writes its buffers in ring order, so the
            // lost block came between those around the hole. In any other order it may belong anywhere.
            _ if wraps > 1 => !holes.is_empty(),
            _ => has_hole_between(holes, earlier.range.start as u64, later.range.start as u64),
        };
        blocks[index].gap_before = gap_before;
        blocks[index - 1].next_record_size = Some(blocks[index].first_record_size);
    }
}

/// Whether a hole lies on the way from `from` to `to`, which may lead past the file's end.
fn has_hole_between(holes: &[u64], from: u64, to: u64) -> bool {
    let before = |offset| holes.partition_point(|&hole| hole < offset);
    if from < to {
        before(from) < before(to)
    } else {
        before(from) < holes.len() || before(to) > 0
    }
}
