//! The file's blocks as they are, with their records counted.

use std::collections::BTreeMap;

use fdr_format::{EventTime, FunctionRun, Record, RecordVisitor, visit_records};
use rayon::prelude::*;

use super::Log;
use crate::blocks::{Block, BlockIndexer, BlockRef};
use crate::steps::{Action, Steps};
use crate::tables::Losses;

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
        let blocks: Vec<Block> = self.file_blocks.par_iter().map(count_records).collect();
        let mut by_thread = BTreeMap::<_, Vec<Block>>::new();
        for block in blocks {
            by_thread
                .entry((block.pid, block.tid))
                .or_default()
                .push(block);
        }
        let names: BTreeMap<_, _> = self
            .tables
            .thread_names
            .iter()
            .map(|(&(pid, tid, _), name)| ((pid, tid), name.as_str()))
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

/// Counts a block's records, and notes whether they need a check by the decoder.
struct Counter {
    indexer: BlockIndexer,
    body_offset: u64,
    has_block_start: bool,
    is_after_entry: bool,
    /// The body holds only a BlockStart, function records, and the arguments of entries.
    is_plain: bool,
}

impl<'a> RecordVisitor<'a> for Counter {
    fn visit(&mut self, offset: u64, record: &Record<'a>) {
        self.is_plain &= match record {
            Record::CallArgument { .. } => self.is_after_entry,
            Record::CustomEvent {
                time: EventTime::Delta(0),
                ..
            } => self.has_block_start && offset == self.body_offset,
            _ => offset < self.body_offset,
        };
        self.indexer.visit(offset, record);
    }

    fn visit_run(&mut self, offset: u64, run: FunctionRun<'a>, ticks: u64) {
        self.is_after_entry = run.iter().next_back().is_some_and(|last| last.is_entry());
        self.indexer.visit_run(offset, run, ticks);
    }
}

fn count_records(block: &BlockRef) -> Block {
    let mut counter = Counter {
        indexer: BlockIndexer::new(),
        body_offset: block.info.offset + block.preamble_size as u64,
        has_block_start: block.info.block_start.is_some(),
        is_after_entry: false,
        // From a later start the clock might pass the largest tick.
        is_plain: block.info.first_tick.is_some_and(|tick| tick < 1 << 63),
    };
    let header = &block.store.header;
    let whole = visit_records(
        block.bytes(),
        block.info.offset,
        header.version,
        &mut counter,
    );
    let mut counted = counter.indexer.into_block();
    let may_overrun = counted.block_start.is_none()
        && counted.bytes
            > header
                .buffer_capacity
                .saturating_add(Record::METADATA_SIZE as u64);
    if whole.is_err() || !counter.is_plain || counted.bytes != block.info.bytes || may_overrun {
        recount_by_decoding(block, &mut counted);
    }
    counted.bytes = block.info.bytes;
    counted.records = block.source_records.unwrap_or(counted.records);
    counted
}

/// Corrects `counted` by the decoder, which warns of damage and knows garbage that looks like records.
fn recount_by_decoding(block: &BlockRef, counted: &mut Block) {
    let (mut functions, mut function_tick) = (0, 0);
    counted.last_tick = block.info.last_tick;
    for step in Steps::new(block) {
        counted.last_tick = counted.last_tick.max(step.last_tick());
        functions += match step.action {
            Action::Run { run, .. } => run.len() as u64,
            Action::Function { .. } => 1,
            _ => continue,
        };
        if step.first_tick() < std::mem::replace(&mut function_tick, step.last_tick()) {
            block.warn_clock_went_backwards();
        }
    }
    counted.records -= counted.function_records.saturating_sub(functions);
    counted.function_records = functions;
}
