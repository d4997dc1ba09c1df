//! Reads the preambles of a large log with `pread`, without touching its mapping.
//!
//! A page fault makes the kernel map 64 KB around it, so reading each preamble there maps the
//! whole file. That is several times the cost of a short read, and a time window needs none of it.

use std::sync::Arc;

use fdr_format::{Header, Record};
use rayon::prelude::*;

use super::block_ref::BlockRef;
use super::scan::Scanner;
use super::store::BlockStore;

/// Enough for a preamble and, most of the time, the list of open calls.
const HEAD_BYTES: usize = 640;
/// Smaller blocks are cheaper to see through the mapping.
const MIN_MEAN_BLOCK_BYTES: usize = 16 << 10;

/// For each core, a chain of blocks in which each length leads to the next block.
///
/// A core begins at the first thing in its part of the file that looks like a preamble. So the caller
/// accepts a block only if its own scan arrives at that offset.
pub(super) fn chains_of_blocks(store: &Arc<BlockStore>) -> Vec<Vec<BlockRef>> {
    if !store.bytes.has_file() || store.header.version < 2 {
        return Vec::new();
    }
    let length = store.bytes.len();
    let per_core = length.div_ceil(rayon::current_num_threads());
    let starts: Vec<_> = (Header::SIZE..length).step_by(per_core).collect();
    starts
        .into_par_iter()
        .map(|start| follow_lengths(store, start, length.min(start + per_core)))
        .collect()
}

fn follow_lengths(store: &Arc<BlockStore>, from: usize, to: usize) -> Vec<BlockRef> {
    let scanner = Scanner::new(&store.bytes, &store.header);
    let Some(first) = scanner.search(from..to) else {
        return Vec::new();
    };
    let mut chain = Vec::with_capacity((to - from) / (4 * MIN_MEAN_BLOCK_BYTES));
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
        let is_dense = chain.len() > 64 && start - first < chain.len() * MIN_MEAN_BLOCK_BYTES;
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
        chain.push(BlockRef::from_head(store, start..end, head));
        start = end;
    }
}
