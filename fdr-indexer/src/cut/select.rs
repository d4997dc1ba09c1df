//! Keeps one thread's calls of some functions, or those that last long enough.

use fdr_format::extension::{BlockStart, OpenCall, OpenCalls};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, Preamble};

use super::{Kept, NewBlocks};
use crate::calls::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, Span, visit_thread};
use crate::error::Error;
use crate::events::{Event, EventKind};
use crate::segment::Segment;
use crate::thread::Thread;

const BLOCK_SIZE: usize = 64 << 10;

pub(super) fn cut<'a>(
    thread: &'a Thread,
    functions: &[u32],
    min_ticks: u64,
    blocks: &NewBlocks,
) -> Result<Vec<Kept<'a>>, Error> {
    let output = Output {
        thread,
        blocks,
        block: None,
        next_source_tick: 0,
        kept: Ok(Vec::new()),
        open: Vec::new(),
        unwound: 0,
    };
    let mut selector = Selector {
        functions,
        min_ticks,
        pending: Vec::new(),
        depth: 0,
        output,
    };
    visit_thread(thread, &mut selector)?;
    selector.output.end_block();
    selector.output.kept
}

/// What is written only if the call around it turns out to be long enough.
enum Pending<'a> {
    Entry(Entry<'a>),
    LostEntry(Call<'a>),
    UserEvent(Event<'a>),
    /// It is long enough by itself, and only waits for its turn.
    Span(Span),
}

struct Selector<'a, 'b> {
    functions: &'b [u32],
    min_ticks: u64,
    /// A call that is kept makes all around it long enough too, so this only grows with the depth.
    pending: Vec<Pending<'a>>,
    /// How many selected calls are open, written or pending.
    depth: usize,
    output: Output<'a, 'b>,
}

impl<'a> Selector<'a, '_> {
    fn selects(&self, function: u32) -> bool {
        self.depth > 0 || self.functions.is_empty() || self.functions.contains(&function)
    }

    fn add(&mut self, item: Pending<'a>) {
        self.pending.push(item);
        if self.depth == self.output.open.len() {
            self.flush();
        }
    }

    fn flush(&mut self) {
        // Listed calls come at a thread's start or after a gap, when nothing else is pending.
        let as_listed = |item: &Pending<'a>| match item {
            Pending::Entry(entry) if entry.origin == EntryOrigin::Listed => Some(*entry),
            _ => None,
        };
        let listed: Vec<_> = self.pending.iter().map_while(as_listed).collect();
        self.output.list(&listed);
        for item in self.pending.drain(..).skip(listed.len()) {
            match item {
                Pending::Entry(entry) => self.output.enter(&entry),
                Pending::LostEntry(call) => self.output.exit(&call),
                Pending::UserEvent(Event {
                    tick,
                    cpu,
                    kind:
                        EventKind::User {
                            event_type,
                            payload,
                        },
                    ..
                }) => {
                    self.output
                        .block_at(tick, cpu)
                        .user_event(tick, event_type, payload);
                }
                Pending::UserEvent(_) => {}
                Pending::Span(span) => {
                    let block = self.output.block_at(span.end_tick, span.cpu);
                    block.extension(span.end_tick, &Extension::SpanEnd(span.record()));
                }
            }
        }
    }
}

impl<'a> CallVisitor<'a> for Selector<'a, '_> {
    /// For a selected call, its place among the pending items.
    type Frame = Option<usize>;

    fn begin_thread(&mut self, _: &'a Thread) -> Option<usize> {
        None
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, _: &mut Option<usize>) -> Option<usize> {
        (entry.origin != EntryOrigin::Lost && self.selects(entry.function)).then(|| {
            self.depth += 1;
            self.pending.push(Pending::Entry(*entry));
            self.pending.len() - 1
        })
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, frame: Option<usize>, _: &mut Option<usize>) {
        let Some(place) = frame else {
            if call.status == CallStatus::EntryLost && self.selects(call.function) {
                self.add(Pending::LostEntry(*call));
            }
            return;
        };
        if self.depth > self.output.open.len() && call.elapsed_ticks() < self.min_ticks {
            let dropped = self.pending.drain(place..);
            let spans: Vec<_> = dropped
                .filter(|item| matches!(item, Pending::Span(_)))
                .collect();
            self.depth -= 1;
            spans.into_iter().for_each(|span| self.add(span));
        } else {
            self.flush();
            self.output.leave(call);
            self.depth -= 1;
        }
    }

    fn user_event(&mut self, event: &Event<'a>) {
        if self.depth > 0 || self.functions.is_empty() {
            self.add(Pending::UserEvent(*event));
        }
    }

    fn span(&mut self, span: &Span) {
        if self.selects(span.function) && span.duration_ticks().unwrap_or(0) >= self.min_ticks {
            self.add(Pending::Span(*span));
        }
    }

    fn gap(&mut self, tick: u64) {
        // The open calls may be of any length.
        self.flush();
        if !self.output.open.is_empty() {
            let cpu = self.output.block.as_ref().map_or(0, |block| block.cpu());
            self.output.block_at(tick, cpu).extension(
                tick,
                &Extension::Dropped {
                    events: 0,
                    gap: true,
                },
            );
        }
    }
}

/// Writes the selected calls into blocks.
struct Output<'a, 'b> {
    thread: &'a Thread,
    blocks: &'b NewBlocks,
    block: Option<BlockWriter>,
    /// When the next block of the source begins.
    next_source_tick: u64,
    kept: Result<Vec<Kept<'a>>, Error>,
    /// The calls that have been written and have not ended.
    open: Vec<[u8; OpenCall::SIZE]>,
    /// Calls that have ended without a record, for the next exit to unwind as it did in the source.
    unwound: u32,
}

impl<'a> Output<'a, '_> {
    /// The block of the source that `tick` lies in, near enough for a wallclock and an offset.
    fn source(&self, tick: u64) -> &'a Segment {
        let segments = &self.thread.segments;
        &segments[segments
            .partition_point(|segment| segment.first_tick() <= tick)
            .saturating_sub(1)]
    }

    fn end_block(&mut self) {
        let Some(block) = self.block.take() else {
            return;
        };
        let source = self.source(block.tick());
        if let Ok(kept) = &mut self.kept {
            match self.blocks.add(&block.finish(), source) {
                Ok(block) => kept.push(block),
                Err(error) => self.kept = Err(error),
            }
        }
    }

    fn begin_block(&mut self, tick: u64, cpu: u16, start: &BlockStart<'_>) {
        self.end_block();
        self.block = Some(BlockWriter::new(
            &Preamble {
                tick,
                cpu,
                ..self.source(tick).block.preamble()
            },
            start,
        ));
    }

    /// Begins a block when the recorder's did. By these ticks, other logs of the run know a copy.
    #[cold]
    fn follow_source(&mut self, tick: u64, cpu: u16) {
        let segments = &self.thread.segments;
        let next = segments.partition_point(|segment| segment.first_tick() <= tick);
        self.next_source_tick = segments.get(next).map_or(u64::MAX, Segment::first_tick);
        let source = self.source(tick);
        let first = source.first_tick();
        let is_later = self.block.as_ref().is_none_or(|block| block.tick() < first);
        if source.block.own.is_some() && is_later && first <= tick {
            self.begin_block(first, cpu, &BlockStart::default());
        }
    }

    #[inline]
    fn block_at(&mut self, tick: u64, cpu: u16) -> &mut BlockWriter {
        if tick >= self.next_source_tick {
            self.follow_source(tick, cpu);
        }
        if self
            .block
            .as_ref()
            .is_none_or(|block| block.size() > BLOCK_SIZE)
        {
            self.begin_block(tick, cpu, &BlockStart::default());
        }
        let block = self.block.as_mut().expect("a block has just been begun");
        block.set_cpu(tick, cpu);
        block
    }

    fn note_open(&mut self, entry: &Entry<'_>) {
        let mut call = OpenCall::new(entry.function, entry.tick);
        call.arguments = entry.arguments;
        self.open.push(call.to_bytes());
    }

    /// Opens calls whose entries the source does not have either.
    fn list(&mut self, entries: &[Entry<'_>]) {
        let Some(first) = entries.first() else { return };
        entries.iter().for_each(|entry| self.note_open(entry));
        let open = self.open.clone();
        let mut start = BlockStart::default();
        (start.gap_before, start.open_calls) =
            (self.block.is_some(), Some(OpenCalls::new(0, &open)));
        self.begin_block(first.seen_tick, first.cpu, &start);
    }

    fn enter(&mut self, entry: &Entry<'_>) {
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

    fn exit(&mut self, call: &Call<'_>) {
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

    fn leave(&mut self, call: &Call<'_>) {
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
