//! The file's blocks as they are, with their records counted.

use std::collections::BTreeMap;

use fdr_format::visit_records;
use rayon::prelude::*;

use super::{Block, BlockIndexer};
use crate::log::Log;
use crate::steps::Steps;
use crate::tables::Losses;
use crate::thread::Segment;

/// Every block in a file, by process and thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// In order of pid, then tid.
    pub threads: Vec<ThreadIndex>,
    /// The losses that no block accounts for.
    pub other_losses: Losses,
}

/// The blocks of one pid and tid.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadIndex {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The name of the last thread with this tid that has one.
    pub name: Option<String>,
    /// In file order, with duplicates and tables.
    pub blocks: Vec<Block>,
}

impl Log {
    /// Lists every block and counts its records, on all cores.
    ///
    /// Basic-mode and YAML logs have no blocks. Their records are listed in groups of one thread's.
    pub fn index(&self) -> Index {
        let blocks: Vec<Block> = self.listed.par_iter().map(count_records).collect();
        let mut by_thread = BTreeMap::<_, Vec<Block>>::new();
        for block in blocks {
            by_thread
                .entry((block.pid, block.tid))
                .or_default()
                .push(block);
        }
        let names: BTreeMap<_, _> = self
            .threads
            .iter()
            .filter_map(|thread| Some(((thread.pid(), thread.tid()), thread.name()?)))
            .collect();
        let threads = by_thread.into_iter().map(|((pid, tid), blocks)| {
            let name = names.get(&(pid, tid)).map(|&name| name.to_owned());
            ThreadIndex {
                pid,
                tid,
                name,
                blocks,
            }
        });
        Index {
            threads: threads.collect(),
            other_losses: self.tables.losses,
        }
    }
}

fn count_records(segment: &Segment) -> Block {
    let mut indexer = BlockIndexer::new();
    let whole = visit_records(
        segment.bytes(),
        segment.block.offset,
        segment.store.header.version,
        &mut indexer,
    );
    let mut block = indexer.into_block();
    let is_plain = whole.is_ok()
        && block.bytes == segment.block.bytes
        && block.records == block.function_records + 4;
    if !is_plain || block.bytes > segment.store.header.buffer_capacity {
        // The decoder knows what is worth a warning, and what garbage only looks like a record.
        let last_tick = Steps::new(segment).map(|step| step.last_tick()).max();
        block.last_tick = last_tick
            .max(block.first_tick)
            .unwrap_or(0)
            .max(segment.block.last_tick);
    }
    block.bytes = segment.block.bytes;
    block.records = segment.source_records.unwrap_or(block.records);
    block
}
