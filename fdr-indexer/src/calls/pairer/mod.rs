//! The rules by which exits close entries.

mod switched;

use fdr_format::extension::{OpenCall, OpenCalls};
use fdr_format::{Arguments, Extension, FunctionKind, FunctionRecord, FunctionRun};

use super::call::{Call, CallStatus, CallVisitor, Entry, EntryOrigin};
use super::span::Span;
use super::stack::{Frame, Stack};
use crate::events::{Event, EventKind};
use crate::segment::Segment;
use crate::steps::{Action, Step};
use crate::thread::Thread;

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
        }
    }

    /// Moves the clock on without charging the time to any open call.
    pub(crate) fn skip_to(&mut self, tick: u64) {
        self.stack.tick = tick;
    }

    pub(crate) fn apply<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        segment: &Segment,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        match self.thread.off.as_deref() {
            None => self.apply_plain(segment, step, visitor),
            Some(off) => self.apply_switched(off, segment, step, visitor),
        }
    }

    /// Whether an entry and the exit after it always leave the stack as it was.
    pub(super) fn pairs_cancel(&self) -> bool {
        self.thread.off.is_none()
    }

    fn apply_plain<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        segment: &Segment,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        self.cpu = step.cpu;
        match step.action {
            Action::Run { run, .. } => self.run(segment, step, run, visitor),
            Action::Function {
                kind,
                id,
                arguments,
            } => {
                self.advance(segment, step.tick, visitor);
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
                    self.advance(segment, step.tick, visitor);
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
                self.advance(segment, step.tick, visitor);
                self.unwind(frames, visitor);
            }
            Action::Idle if step.tick >= self.stack.tick => {
                self.advance(segment, step.tick, visitor)
            }
            Action::OpenCalls(list) if self.stack.needs_list => self.adopt(list, step, visitor),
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

    /// The loop that nearly every record goes through.
    #[inline]
    fn run<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        segment: &Segment,
        step: Step<'a>,
        run: FunctionRun<'a>,
        visitor: &mut V,
    ) {
        let first_delta = run.iter().next().map_or(0, |word| word.delta());
        self.advance(segment, step.tick.wrapping_add(first_delta.into()), visitor);
        // The loop charges every delta to the top, and the first has just been dealt with.
        let top = self.top();
        top.self_ticks = top.self_ticks.wrapping_sub(first_delta.into());

        let (mut tick, mut position) = (step.tick, step.position);
        for word in run.iter() {
            tick = tick.wrapping_add(word.delta().into());
            let is_ordinary = self.stack.frames.len() > self.stack.ordinary_from;
            let top = self.top();
            top.self_ticks = top.self_ticks.wrapping_add(word.delta().into());
            let tail = word.kind() == FunctionKind::TailExit;
            if word.is_entry() {
                self.push(
                    word.id(),
                    tick,
                    position,
                    Arguments::default(),
                    EntryOrigin::Recorded,
                    visitor,
                );
            } else if is_ordinary && top.function == word.id() {
                self.pop(
                    tick,
                    CallStatus::Complete,
                    Arguments::default(),
                    Ending::Exit { tail },
                    visitor,
                );
            } else {
                self.stack.tick = tick;
                self.exit(word.id(), position, tail, visitor);
            }
            position += FunctionRecord::SIZE as u64;
        }
        self.stack.tick = tick;
    }

    /// Charges the time up to `tick` to the innermost call.
    fn advance<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        segment: &Segment,
        tick: u64,
        visitor: &mut V,
    ) {
        let is_after_gap = std::mem::take(&mut self.stack.is_after_gap);
        match tick.checked_sub(self.stack.tick) {
            _ if is_after_gap => {}
            Some(elapsed) => self.top().self_ticks = self.top().self_ticks.wrapping_add(elapsed),
            None => {
                segment.note_clock_went_backwards();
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

    #[inline(always)]
    fn push<V>(
        &mut self,
        function: u32,
        tick: u64,
        id: u64,
        arguments: Arguments<'a>,
        origin: EntryOrigin,
        visitor: &mut V,
    ) where
        V: CallVisitor<'a, Frame = T>,
    {
        let seen_tick = if origin == EntryOrigin::Listed {
            self.stack.tick
        } else {
            tick
        };
        let entry = Entry {
            function,
            tick,
            arguments,
            id,
            depth: self.stack.depth() as u32,
            origin,
            seen_tick,
            cpu: self.cpu,
        };
        let data = visitor.enter(&entry, &mut self.top().data);
        let (has_arguments, cut_short) = (!arguments.is_empty(), origin == EntryOrigin::Listed);
        let frame = Frame {
            function,
            has_arguments,
            cut_short,
            untrusted: false,
            start_tick: tick,
            self_ticks: 0,
            id,
            data,
        };
        self.stack.frames.push(frame);
    }

    #[inline(always)]
    fn pop<V>(
        &mut self,
        end_tick: u64,
        status: CallStatus,
        arguments: Arguments<'a>,
        ending: Ending,
        visitor: &mut V,
    ) where
        V: CallVisitor<'a, Frame = T>,
    {
        let Some(Frame {
            function,
            cut_short,
            start_tick,
            self_ticks,
            id,
            data,
            ..
        }) = self.stack.frames.pop()
        else {
            return;
        };
        let (depth, end_cpu) = (self.stack.depth() as u32, self.cpu);
        let parent = self.top();
        let call = Call {
            function,
            status,
            start_tick,
            end_tick,
            self_ticks,
            arguments,
            id,
            parent: (depth > 0).then_some(parent.id),
            depth,
            cut_short,
            uncertain_parent: ending == Ending::Unwound { uncertain: true },
            tail_exit: ending == Ending::Exit { tail: true },
            has_exit: matches!(ending, Ending::Exit { .. }),
            end_cpu,
        };
        visitor.leave(&call, data, &mut parent.data);
    }

    /// Opens a call that may be out of the ordinary.
    fn enter<V>(
        &mut self,
        function: u32,
        tick: u64,
        id: u64,
        arguments: Arguments<'a>,
        origin: EntryOrigin,
        visitor: &mut V,
    ) where
        V: CallVisitor<'a, Frame = T>,
    {
        self.push(function, tick, id, arguments, origin, visitor);
        if !arguments.is_empty() {
            self.stack.arguments.push(arguments);
        }
        self.stack.ordinary_from = self.stack.frames.len();
    }

    /// Closes the innermost call, which may be out of the ordinary.
    fn close<V: CallVisitor<'a, Frame = T>>(&mut self, ending: Ending, visitor: &mut V) {
        let &mut Frame {
            function,
            has_arguments,
            untrusted,
            ..
        } = self.top();
        let stack = &mut self.stack;
        let index = stack.depth();
        if index < stack.counted {
            stack.counts.entry(function).and_modify(|count| *count -= 1);
            stack.counted = index;
        }
        if index < stack.unlisted_at {
            stack.unlisted = 0;
        }
        stack.ordinary_from = stack.ordinary_from.min(index);
        let arguments = has_arguments
            .then(|| stack.arguments.pop())
            .flatten()
            .unwrap_or_default();
        let status = match ending {
            Ending::Unfinished => CallStatus::Unfinished,
            _ if untrusted => CallStatus::Untrusted,
            Ending::Exit { .. } => CallStatus::Complete,
            Ending::Unwound { .. } => CallStatus::Unwound,
        };
        self.pop(self.stack.tick, status, arguments, ending, visitor);
    }

    #[inline(never)]
    fn exit<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        function: u32,
        position: u64,
        tail: bool,
        visitor: &mut V,
    ) {
        let found = if self.pop_unlisted(1) == 1 {
            None
        } else {
            self.find(function)
                .filter(|&index| !self.has_been_off(index))
        };
        let Some(index) = found else {
            let (tick, none) = (self.stack.tick, Arguments::default());
            self.push(function, tick, position, none, EntryOrigin::Lost, visitor);
            return self.pop(
                tick,
                CallStatus::EntryLost,
                none,
                Ending::Exit { tail },
                visitor,
            );
        };
        if self.stack.unlisted > 0 && index < self.stack.unlisted_at {
            // The exit may as well be that of an unlisted call of the same function.
            self.distrust(visitor);
        }
        while self.stack.depth() > index {
            self.close(Ending::Unwound { uncertain: true }, visitor);
        }
        self.close(Ending::Exit { tail }, visitor);
    }

    /// The index of the nearest open call of `function`.
    fn find(&mut self, function: u32) -> Option<usize> {
        const NEAR: usize = 32;
        let Stack {
            frames,
            counts,
            counted,
            ordinary_from,
            ..
        } = &mut self.stack;
        let is_match = |frame: &Frame<T>| frame.function == function;
        if frames.len() > NEAR && !frames[frames.len() + 1 - NEAR..].iter().rev().any(is_match) {
            frames[*counted..]
                .iter()
                .for_each(|frame| *counts.entry(frame.function).or_default() += 1);
            (*counted, *ordinary_from) = (frames.len(), frames.len());
            counts.get(&function).filter(|&&count| count > 0)?;
        }
        Some(frames[1..].iter().rposition(is_match)? + 1)
    }

    /// Ends up to `count` unlisted calls, if they are the innermost, and says how many.
    fn pop_unlisted(&mut self, count: u32) -> u32 {
        let is_on_top = self.stack.frames.len() == self.stack.unlisted_at;
        let popped = if is_on_top {
            count.min(self.stack.unlisted)
        } else {
            0
        };
        if popped > 0 {
            self.stack.unlisted -= popped;
            // The time since the list was the unlisted calls' own.
            self.top().self_ticks = 0;
        }
        popped
    }

    fn unwind<V: CallVisitor<'a, Frame = T>>(&mut self, mut frames: u32, visitor: &mut V) {
        loop {
            frames -= self.pop_unlisted(frames);
            let depth = self.stack.depth();
            let given_up = &mut self.stack.given_up;
            while frames > 0 && given_up.pop_if(|call| call.depth >= depth).is_some() {
                frames -= 1;
            }
            if frames == 0 || self.stack.depth() == 0 {
                return;
            }
            self.close(Ending::Unwound { uncertain: false }, visitor);
            frames -= 1;
        }
    }

    /// Makes the stack agree with a block's list. Calls that the list lacks ended in the gap.
    fn adopt<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        list: OpenCalls<'a>,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        let given_up = self.give_up_listed(list, step.tick);
        let calls = || {
            let calls = list.iter().enumerate();
            calls
                .filter_map(|(place, call)| given_up.binary_search(&place).is_err().then_some(call))
        };
        let is_same = |(frame, call): &(&Frame<T>, OpenCall<'_>)| {
            (frame.function, frame.start_tick) == (call.id, call.start_tick)
        };
        let kept = self.stack.frames[1..]
            .iter()
            .zip(calls())
            .take_while(is_same)
            .count();
        while self.stack.depth() > kept {
            self.top().untrusted = true;
            self.close(Ending::Unwound { uncertain: false }, visitor);
        }
        (
            self.stack.tick,
            self.stack.is_after_gap,
            self.stack.needs_list,
        ) = (step.tick, false, false);
        let positions = (step.position..).step_by(FunctionRecord::SIZE);
        for (call, position) in calls().zip(positions).skip(kept) {
            self.enter(
                call.id,
                call.start_tick,
                position,
                call.arguments,
                EntryOrigin::Listed,
                visitor,
            );
            if call.untrusted || call.start_tick > step.tick {
                self.distrust(visitor);
            }
        }
        self.stack.unlisted = list.depth() - list.iter().len() as u32;
        self.stack.unlisted_at = self.stack.frames.len();
        self.stack.ordinary_from = self.stack.frames.len();
    }
}
