//! The rules by which exits close entries.

mod exits;
mod feed;
mod frames;
mod open_calls;
mod run;
mod switched_off;

pub(super) use feed::{check_depth, pair};

use fdr_format::{Extension, FunctionKind};

use super::call::{Entry, EntryOrigin};
use super::span::Span;
use super::stack::{Frame, Stack};
use super::visitor::CallVisitor;
use crate::blocks::BlockRef;
use crate::events::{Event, EventKind};
use crate::steps::{Action, Step};
use crate::tables::{OffIndex, OnTimeCache};
use crate::threads::Thread;

/// How a call came to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Exit { tail: bool },
    Unwound { uncertain: bool },
    Unfinished,
}

/// Applies one thread's steps to its stack, and tells a visitor of the calls.
pub(crate) struct Pairer<'a, T> {
    pub stack: Stack<'a, T>,
    thread: &'a Thread,
    cpu: u16,
    on_times: OnTimeCache,
}

impl<'a, T> Pairer<'a, T> {
    /// Goes on from `from`, and tells the visitor of the calls that are open there.
    pub(crate) fn resume<V>(thread: &'a Thread, from: Stack<'a>, visitor: &mut V) -> Self
    where
        V: CallVisitor<'a, Frame = T>,
    {
        let mut frames: Vec<Frame<T>> = Vec::with_capacity(from.frames.len() + 64);
        let mut arguments = from.arguments.iter();
        for &Frame {
            function,
            has_arguments,
            cut_short,
            untrusted,
            start_tick,
            self_ticks,
            id,
            data: (),
        } in &from.frames
        {
            let depth = (frames.len() as u32).saturating_sub(1);
            let data = match frames.last_mut() {
                None => visitor.begin_thread(thread),
                Some(parent) => {
                    let arguments = has_arguments
                        .then(|| arguments.next().copied())
                        .flatten()
                        .unwrap_or_default();
                    let (origin, tick, seen_tick) = (EntryOrigin::Resumed, start_tick, from.tick);
                    visitor.enter(
                        &Entry {
                            function,
                            tick,
                            arguments,
                            id,
                            depth,
                            origin,
                            seen_tick,
                            cpu: 0,
                        },
                        &mut parent.data,
                    )
                }
            };
            frames.push(Frame {
                function,
                has_arguments,
                cut_short,
                untrusted,
                start_tick,
                self_ticks,
                id,
                data,
            });
        }
        let Stack {
            arguments,
            ordinary_from,
            tick,
            is_after_gap,
            needs_list,
            unlisted,
            unlisted_at,
            counts,
            counted,
            given_up,
            ..
        } = from;
        let stack = Stack {
            frames,
            arguments,
            ordinary_from,
            tick,
            is_after_gap,
            needs_list,
            unlisted,
            unlisted_at,
            counts,
            counted,
            given_up,
        };
        Self {
            stack,
            thread,
            cpu: 0,
            on_times: OnTimeCache::default(),
        }
    }

    /// Moves the clock on without charging the time to any open call.
    pub(crate) fn skip_to(&mut self, tick: u64) {
        self.stack.tick = tick;
    }

    pub(crate) fn apply<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        block: &BlockRef,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        match self.off_index() {
            None => self.apply_step(block, step, visitor),
            Some(off) => self.apply_with_off_times(off, block, step, visitor),
        }
    }

    /// When functions were off, if any ever was.
    pub(super) fn off_index(&self) -> Option<&'a OffIndex> {
        self.thread.off.as_deref()
    }

    fn apply_step<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        block: &BlockRef,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        self.cpu = step.cpu;
        match step.action {
            Action::Run { run, .. } => self.run(block, step, run, visitor),
            Action::Function {
                kind,
                id,
                arguments,
            } => {
                self.advance(block, step.tick, visitor);
                if kind.is_entry() {
                    self.enter(
                        id,
                        step.tick,
                        step.position,
                        arguments,
                        EntryOrigin::Recorded,
                        visitor,
                    );
                } else {
                    self.exit(id, step.position, kind == FunctionKind::TailExit, visitor);
                }
            }
            Action::UserEvent {
                event_type,
                payload,
            } => {
                // Before version 5 an event has a clock reading of its own, which may be out of step.
                if step.tick >= self.stack.tick {
                    self.advance(block, step.tick, visitor);
                }
                let function = self.top().function;
                visitor.user_event(&Event::new(
                    self.thread,
                    &step,
                    function,
                    EventKind::User {
                        event_type,
                        payload,
                    },
                ));
            }
            Action::Unwound { frames } => {
                self.advance(block, step.tick, visitor);
                self.unwind(frames, visitor);
            }
            Action::Idle if step.tick >= self.stack.tick => self.advance(block, step.tick, visitor),
            Action::OpenCalls(list) if self.stack.needs_list => {
                self.adopt_open_calls(list, step, visitor)
            }
            Action::Other(Extension::SpanEnd(end)) => {
                visitor.span(&Span::new(&end, step.tick, step.cpu));
            }
            Action::Gap => {
                self.distrust(visitor);
                (self.stack.is_after_gap, self.stack.needs_list) = (true, true);
            }
            _ => {}
        }
    }

    /// Ends the thread.
    pub(crate) fn finish<V: CallVisitor<'a, Frame = T>>(mut self, visitor: &mut V) {
        while self.stack.depth() > 0 {
            self.close(Ending::Unfinished, visitor);
        }
    }

    #[inline]
    fn top(&mut self) -> &mut Frame<T> {
        self.stack
            .frames
            .last_mut()
            .expect("the thread's own frame is never popped")
    }

    /// Charges the time up to `tick` to the innermost call.
    fn advance<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        block: &BlockRef,
        tick: u64,
        visitor: &mut V,
    ) {
        let is_after_gap = std::mem::take(&mut self.stack.is_after_gap);
        match tick.checked_sub(self.stack.tick) {
            _ if is_after_gap => {}
            Some(elapsed) => self.top().self_ticks = self.top().self_ticks.wrapping_add(elapsed),
            None => {
                block.warn_clock_went_backwards();
                self.distrust(visitor);
            }
        }
        self.stack.tick = tick;
    }

    fn distrust<V: CallVisitor<'a, Frame = T>>(&mut self, visitor: &mut V) {
        // Everything under an untrusted frame was open then too.
        let trusted = self
            .stack
            .frames
            .iter_mut()
            .rev()
            .take_while(|frame| !frame.untrusted);
        trusted.for_each(|frame| frame.untrusted = true);
        self.stack.ordinary_from = self.stack.frames.len();
        visitor.gap(self.stack.tick);
    }
}
