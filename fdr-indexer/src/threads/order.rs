//! Puts each thread's blocks in the order in which they were written, and marks the gaps.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::thread::Thread;
use crate::blocks::Segment;
use crate::diagnostics::WarningKind;

/// Sorts `segments`, which are in file order, into threads. `holes` are the offsets, ascending, at
/// which whole blocks may have been lost.
pub(crate) fn into_threads(segments: &[Segment], holes: &[u64]) -> Vec<Thread> {
    let mut by_thread = BTreeMap::<_, Vec<&Segment>>::new();
    let mut foreign = BTreeMap::<_, Vec<&Segment>>::new();
    for segment in segments.iter().filter(|segment| !segment.block.is_tables) {
        let block = &segment.block;
        let (pid, tid) = (block.pid, block.tid);
        match block.own {
            Some(own) => by_thread.entry((pid, tid, own.incarnation)).or_default(),
            None => foreign.entry((pid, tid)).or_default(),
        }
        .push(segment);
    }
    // Blocks without a BlockStart are a thread of their own, which must not share another's key.
    for ((pid, tid), segments) in foreign {
        let mut key = (pid, tid, 0);
        while by_thread.contains_key(&key) {
            key.2 += 1;
        }
        by_thread.insert(key, segments);
    }
    let threads = by_thread
        .into_iter()
        .map(|((pid, tid, incarnation), mut segments)| {
            segments.sort_by_key(|segment| sort_key(segment));
            let mut segments = without_duplicates(&segments);
            mark_gaps(&mut segments, holes);
            Thread::new(pid, tid, incarnation, segments)
        });
    threads.collect()
}

fn sort_key(segment: &Segment) -> (u64, u32, Option<u64>) {
    let block = &segment.block;
    match block.own {
        Some(own) => (own.sequence, 0, None),
        None => (
            block.wallclock.seconds,
            block.wallclock.microseconds,
            block.first_tick,
        ),
    }
}

fn without_duplicates(sorted: &[&Segment]) -> Vec<Segment> {
    let mut kept = Vec::with_capacity(sorted.len());
    for tied in sorted.chunk_by(|a, b| sort_key(a) == sort_key(b)) {
        let mut seen = FxHashSet::default();
        for &segment in tied {
            // Only ties are read whole, so that opening a log stays cheap.
            if tied.len() == 1 || seen.insert(segment.bytes()) {
                kept.push(segment.clone());
            } else {
                let message = "a block repeats an earlier one and counts once; \
                               LLVM's runtime has lost another buffer in its place, often an idle thread's";
                segment.note(WarningKind::DuplicateBlock, message);
            }
        }
    }
    kept
}

fn mark_gaps(segments: &mut [Segment], holes: &[u64]) {
    let wraps = segments
        .windows(2)
        .filter(|pair| pair[1].range.start < pair[0].range.start)
        .count();
    for index in 1..segments.len() {
        let (earlier, later) = (&segments[index - 1], &segments[index]);
        let gap_before = match (earlier.block.own, later.block.own) {
            (Some(earlier), Some(later)) => {
                later.gap_before || earlier.sequence.checked_add(1) != Some(later.sequence)
            }
            // A hole does not say whose block it was. LLVM's files follow the order of a ring, so
            // it came between the blocks that surround it. In any other order it may be anywhere.
            _ if wraps > 1 => !holes.is_empty(),
            _ => has_hole_between(holes, earlier.range.start as u64, later.range.start as u64),
        };
        segments[index].gap_before = gap_before;
        segments[index - 1].next_record_size = Some(segments[index].first_record_size);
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
