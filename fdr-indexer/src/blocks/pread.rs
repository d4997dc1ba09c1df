//! Reads the preambles of a large log without touching its mapping.
//!
//! A look at a mapped byte makes the kernel map 64 KB around it, so a look at each preamble maps the
//! whole file. That is several times the cost of a short read, and a time window needs none of it.

use std::sync::Arc;

use fdr_format::{Header, Record};
use rayon::prelude::*;

use super::block_ref::Segment;
use super::scan::Scanner;
use super::store::Store;

/// Enough for a preamble and, most of the time, the list of open calls.
const HEAD_BYTES: usize = 640;
/// Smaller blocks are cheaper to see through the mapping.
const SMALLEST_MEAN_BLOCK: usize = 16 << 10;

/// Blocks whose length leads to another block, in file order. Each core follows the lengths from a
/// guess, so a block counts only once the scanner has arrived at its start.
pub(super) fn sound_blocks(store: &Arc<Store>) -> Vec<Vec<Segment>> {
    if !store.bytes.has_file() || store.header.version < 2 {
        return Vec::new();
    }
    let length = store.bytes.len();
    let share = length.div_ceil(rayon::current_num_threads());
    let starts: Vec<_> = (Header::SIZE..length).step_by(share).collect();
    starts
        .into_par_iter()
        .map(|start| follow(store, start, length.min(start + share)))
        .collect()
}

fn follow(store: &Arc<Store>, from: usize, to: usize) -> Vec<Segment> {
    let scanner = Scanner::new(&store.bytes, &store.header);
    let Some(first) = scanner.search(from..to) else {
        return Vec::new();
    };
    let mut chain = Vec::with_capacity((to - from) / (4 * SMALLEST_MEAN_BLOCK));
    let (mut start, mut buffer) = (first, [0; HEAD_BYTES]);
    loop {
        let head = store
            .bytes
            .read_at(start, &mut buffer)
            .filter(|head| scanner.is_signature(head));
        let Some(head) = head else {
            // The last block's length has led to no block.
            chain.pop();
            return chain;
        };
        let Ok(Record::BufferExtents { size }) =
            Record::parse(head, start as u64, store.header.version)
        else {
            return chain;
        };
        let is_dense = chain.len() > 64 && start - first < chain.len() * SMALLEST_MEAN_BLOCK;
        if start >= to
            || is_dense
            || !(3 * Record::METADATA_SIZE..store.bytes.len() - start).contains(&(size as usize))
        {
            return chain;
        }
        let end = store
            .bytes
            .len()
            .min(start + Record::METADATA_SIZE + size as usize);
        chain.push(Segment::from_head(store, start..end, head));
        start = end;
    }
}
