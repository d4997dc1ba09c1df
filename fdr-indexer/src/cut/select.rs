//! Keeps one thread's calls of some functions, or those that last long enough.

use fdr_format::Extension;

use super::call_writer::CallWriter;
use super::new_blocks::{Kept, NewBlocks};
use crate::calls::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, Span, visit_thread};
use crate::diagnostics::Error;
use crate::events::{Event, EventKind};
use crate::threads::Thread;

pub(super) fn cut<'a>(
    thread: &'a Thread,
    functions: &[u32],
    min_ticks: u64,
    new_blocks: &NewBlocks,
) -> Result<Vec<Kept<'a>>, Error> {
    let mut selector = Selector {
        functions,
        min_ticks,
        pending: Vec::new(),
        depth: 0,
        output: CallWriter::new(thread, new_blocks),
    };
    visit_thread(thread, &mut selector)?;
    selector.output.finish()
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
    output: CallWriter<'a, 'b>,
}

impl<'a> Selector<'a, '_> {
    fn selects(&self, function: u32) -> bool {
        self.depth > 0 || self.functions.is_empty() || self.functions.contains(&function)
    }

    fn add(&mut self, item: Pending<'a>) {
        self.pending.push(item);
        if self.depth == self.output.depth() {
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
                    let writer = self.output.block_at(span.end_tick, span.cpu);
                    writer.extension(span.end_tick, &Extension::SpanEnd(span.record()));
                }
            }
        }
    }
}

impl<'a> CallVisitor<'a> for Selector<'a, '_> {
    /// For a selected call, its index among the pending items.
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
        if self.depth > self.output.depth() && call.elapsed_ticks() < self.min_ticks {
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
        self.output.gap(tick);
    }
}
