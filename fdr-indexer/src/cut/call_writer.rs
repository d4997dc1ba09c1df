//! Writes calls into blocks, as records that pair into the same calls again.

use fdr_format::extension::{BlockStart, OpenCall, OpenCalls};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, Preamble};

use super::new_blocks::{Kept, NewBlocks};
use crate::blocks::BlockRef;
use crate::calls::{Call, CallStatus, Entry};
use crate::diagnostics::Error;
use crate::threads::Thread;

const BLOCK_SIZE: usize = 64 << 10;

/// Writes the selected calls into blocks.
pub(super) struct CallWriter<'a, 'b> {
    thread: &'a Thread,
    new_blocks: &'b NewBlocks,
    writer: Option<BlockWriter>,
    /// When the next block of the source begins.
    next_source_tick: u64,
    kept: Result<Vec<Kept<'a>>, Error>,
    /// The calls that have been written and have not ended.
    open: Vec<[u8; OpenCall::SIZE]>,
    /// Calls that have ended without a record, for the next exit to unwind as it did in the source.
    unwound: u32,
}

impl<'a, 'b> CallWriter<'a, 'b> {
    pub(super) fn new(thread: &'a Thread, new_blocks: &'b NewBlocks) -> Self {
        Self {
            thread,
            new_blocks,
            writer: None,
            next_source_tick: 0,
            kept: Ok(Vec::new()),
            open: Vec::new(),
            unwound: 0,
        }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Kept<'a>>, Error> {
        self.end_block();
        self.kept
    }

    /// How many calls have been written and have not ended.
    #[inline]
    pub(super) fn depth(&self) -> usize {
        self.open.len()
    }

    /// Marks the open calls as spanning a gap.
    pub(super) fn gap(&mut self, tick: u64) {
        if !self.open.is_empty() {
            let cpu = self.writer.as_ref().map_or(0, |writer| writer.cpu());
            self.block_at(tick, cpu).extension(
                tick,
                &Extension::Dropped {
                    events: 0,
                    gap: true,
                },
            );
        }
    }

    /// The block of the source that `tick` lies in, near enough for a wallclock and an offset.
    fn source(&self, tick: u64) -> &'a BlockRef {
        let blocks = &self.thread.blocks;
        &blocks[blocks
            .partition_point(|block| block.first_tick() <= tick)
            .saturating_sub(1)]
    }

    fn end_block(&mut self) {
        let Some(writer) = self.writer.take() else {
            return;
        };
        let source = self.source(writer.tick());
        if let Ok(kept) = &mut self.kept {
            match self.new_blocks.add(&writer.finish(), source) {
                Ok(new) => kept.push(new),
                Err(error) => self.kept = Err(error),
            }
        }
    }

    fn begin_block(&mut self, tick: u64, cpu: u16, start: &BlockStart<'_>) {
        self.end_block();
        self.writer = Some(BlockWriter::new(
            &Preamble {
                tick,
                cpu,
                ..self.source(tick).info.preamble()
            },
            start,
        ));
    }

    /// Begins a block when the recorder's did. Overlapping snapshots are matched by these ticks.
    #[cold]
    fn follow_source(&mut self, tick: u64, cpu: u16) {
        let blocks = &self.thread.blocks;
        let next = blocks.partition_point(|block| block.first_tick() <= tick);
        self.next_source_tick = blocks.get(next).map_or(u64::MAX, BlockRef::first_tick);
        let source = self.source(tick);
        let first = source.first_tick();
        let is_later = self
            .writer
            .as_ref()
            .is_none_or(|writer| writer.tick() < first);
        if source.info.block_start.is_some() && is_later && first <= tick {
            self.begin_block(first, cpu, &BlockStart::default());
        }
    }

    #[inline]
    pub(super) fn block_at(&mut self, tick: u64, cpu: u16) -> &mut BlockWriter {
        if tick >= self.next_source_tick {
            self.follow_source(tick, cpu);
        }
        if self
            .writer
            .as_ref()
            .is_none_or(|writer| writer.size() > BLOCK_SIZE)
        {
            self.begin_block(tick, cpu, &BlockStart::default());
        }
        let writer = self.writer.as_mut().expect("a block has just been begun");
        writer.set_cpu(tick, cpu);
        writer
    }

    fn note_open(&mut self, entry: &Entry<'_>) {
        let mut call = OpenCall::new(entry.function, entry.tick);
        call.arguments = entry.arguments;
        self.open.push(call.to_bytes());
    }

    /// Opens calls whose entries the source does not have either.
    pub(super) fn list(&mut self, entries: &[Entry<'_>]) {
        let Some(first) = entries.first() else { return };
        entries.iter().for_each(|entry| self.note_open(entry));
        let open = self.open.clone();
        let mut start = BlockStart::default();
        (start.gap_before, start.open_calls) =
            (self.writer.is_some(), Some(OpenCalls::new(0, &open)));
        self.begin_block(first.seen_tick, first.cpu, &start);
    }

    pub(super) fn enter(&mut self, entry: &Entry<'_>) {
        let kind = if entry.arguments.is_empty() {
            FunctionKind::Enter
        } else {
            FunctionKind::EnterWithArguments
        };
        self.block_at(entry.tick, entry.cpu).function(
            entry.tick,
            kind,
            entry.function,
            entry.arguments,
        );
        self.note_open(entry);
    }

    pub(super) fn exit(&mut self, call: &Call<'_>) {
        let kind = if call.tail_exit {
            FunctionKind::TailExit
        } else {
            FunctionKind::Exit
        };
        self.block_at(call.end_tick, call.end_cpu).function(
            call.end_tick,
            kind,
            call.function,
            Arguments::default(),
        );
    }

    pub(super) fn leave(&mut self, call: &Call<'_>) {
        self.open.pop();
        let (tick, cpu) = (call.end_tick, call.end_cpu);
        if call.has_exit {
            self.unwound = 0;
            self.exit(call);
        } else if call.status == CallStatus::Unfinished {
            self.block_at(tick, cpu).set_tick(tick);
        } else if call.uncertain_parent && !self.open.is_empty() {
            self.unwound += 1;
        } else {
            let frames = 1 + std::mem::take(&mut self.unwound);
            self.block_at(tick, cpu)
                .extension(tick, &Extension::Unwound { frames });
        }
    }
}
