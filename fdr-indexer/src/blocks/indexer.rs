//! Groups records into blocks.

use std::collections::BTreeMap;

use fdr_format::{EventTime, Extension, FunctionRun, Record, RecordVisitor};

use super::block::{Block, BlockStartInfo};

/// A visitor that groups records into blocks, and blocks by process and thread.
#[derive(Clone, Debug, Default)]
pub struct BlockIndexer {
    finished: Vec<Block>,
    open: Option<OpenBlock>,
}

#[derive(Clone, Debug, Default)]
struct OpenBlock {
    block: Block,
    has_thread: bool,
    has_body: bool,
    tick: u64,
}

impl BlockIndexer {
    /// An indexer that has seen no record.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the last block, and hands over all blocks by (pid, tid), each list in file order.
    pub fn flush(&mut self) -> BTreeMap<(u32, u32), Vec<Block>> {
        self.end_block();
        let mut index = BTreeMap::<_, Vec<_>>::new();
        for block in self.finished.drain(..) {
            index.entry((block.pid, block.tid)).or_default().push(block);
        }
        index
    }

    /// The block of an indexer that has been given the records of just one.
    pub(crate) fn into_block(mut self) -> Block {
        self.end_block();
        self.finished.into_iter().next().unwrap_or_default()
    }

    fn end_block(&mut self) {
        // Extents alone are a buffer that was never used.
        self.finished.extend(
            self.open
                .take()
                .filter(|open| open.has_thread)
                .map(|open| open.block),
        );
    }

    fn block_at(&mut self, offset: u64, size: usize) -> &mut OpenBlock {
        let block = || Block {
            offset,
            ..Block::default()
        };
        let open = self.open.get_or_insert_with(|| OpenBlock {
            block: block(),
            ..OpenBlock::default()
        });
        open.block.bytes += size as u64;
        open
    }
}

impl OpenBlock {
    fn move_to(&mut self, tick: u64) {
        self.tick = tick;
        self.block.first_tick.get_or_insert(tick);
        self.block.last_tick = self.block.last_tick.max(tick);
    }

    fn custom_event(&mut self, payload: &[u8]) {
        let block = &mut self.block;
        match Extension::parse(payload) {
            Some(Ok(Extension::BlockStart(start))) if !self.has_body => {
                block.last_tick = block.last_tick.max(start.last_tick);
                block.overwritten_events = start.overwritten_events;
                block.is_tables = start.tables;
                block.side_span = start.side_span.filter(|_| start.tables);
                block.block_start = Some(BlockStartInfo {
                    incarnation: start.incarnation,
                    sequence: start.sequence,
                    gap_before: start.gap_before,
                    lists_open_calls: start
                        .open_calls
                        .is_some_and(|open| open.iter().len() == open.depth() as usize),
                });
            }
            _ if block.block_start.is_none() => block.user_events += 1,
            None | Some(Ok(Extension::UserEvent { .. })) => block.user_events += 1,
            Some(Ok(Extension::WideFunction { .. })) => block.function_records += 1,
            Some(Ok(Extension::Sample(_))) => block.samples += 1,
            Some(Ok(Extension::Dropped { events, .. })) => {
                block.dropped_events = block.dropped_events.saturating_add(events);
            }
            Some(_) => {}
        }
    }
}

impl<'a> RecordVisitor<'a> for BlockIndexer {
    fn visit(&mut self, offset: u64, record: &Record<'a>) {
        let starts_block = match record {
            Record::BufferExtents { .. } => true,
            Record::NewBuffer { .. } => self.open.as_ref().is_some_and(|open| open.has_thread),
            _ => false,
        };
        if starts_block {
            self.end_block();
        }
        let open = self.block_at(offset, record.size());
        open.block.records += u64::from(!matches!(record, Record::BufferExtents { .. }));
        match *record {
            Record::NewBuffer { tid } => (open.block.tid, open.has_thread) = (tid, true),
            Record::Wallclock(wallclock) => open.block.wallclock = wallclock,
            Record::Pid { pid } => open.block.pid = pid,
            Record::NewCpu { cpu, tick } => {
                if open.block.first_tick.is_none() {
                    open.block.cpu = cpu;
                }
                open.move_to(tick);
            }
            Record::TscWrap { tick } => open.move_to(tick),
            Record::Function(function) => {
                open.move_to(open.tick.wrapping_add(function.delta.into()));
                open.block.function_records += 1;
                open.has_body = true;
            }
            Record::CustomEvent { time, payload } => {
                match time {
                    EventTime::Delta(delta) => {
                        open.move_to(open.tick.wrapping_add_signed(delta.into()))
                    }
                    EventTime::Absolute { tick, .. } => {
                        open.block.last_tick = open.block.last_tick.max(tick)
                    }
                }
                open.custom_event(payload);
                open.has_body = true;
            }
            Record::TypedEvent { delta, .. } => {
                open.move_to(open.tick.wrapping_add_signed(delta.into()));
                open.block.user_events += 1;
                open.has_body = true;
            }
            _ => {}
        }
    }

    fn visit_run(&mut self, offset: u64, run: FunctionRun<'a>, ticks: u64) {
        let open = self.block_at(offset, run.as_bytes().len());
        open.block.records += run.len() as u64;
        open.block.function_records += run.len() as u64;
        open.has_body = true;
        open.move_to(open.tick.wrapping_add(ticks));
    }
}
