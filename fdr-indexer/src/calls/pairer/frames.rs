//! Opens and closes one call, and tells the visitor.

use fdr_format::Arguments;

use super::{Ending, Pairer};
use crate::calls::call::{Call, CallStatus, Entry, EntryOrigin};
use crate::calls::stack::Frame;
use crate::calls::visitor::CallVisitor;

/// What is known of a call only at its end.
pub(super) struct End<'a> {
    pub tick: u64,
    pub cpu: u16,
    pub depth: u32,
    pub status: CallStatus,
    pub arguments: Arguments<'a>,
    pub ending: Ending,
    pub continued: bool,
}

impl<T> Frame<T> {
    #[inline(always)]
    pub(super) fn open<'a, V>(entry: &Entry<'a>, parent: &mut Self, visitor: &mut V) -> Self
    where
        V: CallVisitor<'a, Frame = T>,
    {
        Self {
            function: entry.function,
            has_arguments: !entry.arguments.is_empty(),
            cut_short: entry.origin == EntryOrigin::Listed,
            untrusted: false,
            start_tick: entry.tick,
            self_ticks: 0,
            id: entry.id,
            data: visitor.enter(entry, &mut parent.data),
        }
    }

    #[inline(always)]
    pub(super) fn close<'a, V>(self, end: End<'a>, parent: &mut Self, visitor: &mut V)
    where
        V: CallVisitor<'a, Frame = T>,
    {
        let call = Call {
            function: self.function,
            status: end.status,
            start_tick: self.start_tick,
            end_tick: end.tick,
            self_ticks: self.self_ticks,
            arguments: end.arguments,
            id: self.id,
            parent: (end.depth > 0).then_some(parent.id),
            depth: end.depth,
            cut_short: self.cut_short,
            uncertain_parent: end.ending == Ending::Unwound { uncertain: true },
            tail_exit: end.ending == Ending::Exit { tail: true },
            continued: end.continued,
            has_exit: matches!(end.ending, Ending::Exit { .. }),
            end_cpu: end.cpu,
        };
        visitor.leave(&call, self.data, &mut parent.data);
    }
}

impl<'a, T> Pairer<'a, T> {
    #[inline]
    pub(super) fn push<V>(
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
        let frame = Frame::open(&entry, self.top(), visitor);
        self.stack.frames.push(frame);
    }

    #[inline]
    pub(super) fn pop<V>(
        &mut self,
        tick: u64,
        status: CallStatus,
        arguments: Arguments<'a>,
        ending: Ending,
        visitor: &mut V,
    ) where
        V: CallVisitor<'a, Frame = T>,
    {
        let Some(frame) = self.stack.frames.pop() else {
            return;
        };
        let end = End {
            tick,
            cpu: self.cpu,
            depth: self.stack.depth() as u32,
            status,
            arguments,
            ending,
            continued: status != CallStatus::Complete
                && (self.thread.shared_call(frame.start_tick, frame.function))
                    .is_some_and(|&(.., continued)| continued),
        };
        frame.close(end, self.top(), visitor);
    }

    /// Opens a call on the slow path, which handles arguments and listed calls.
    pub(super) fn enter<V>(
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

    /// Closes the innermost call on the slow path, which handles every kind of frame.
    pub(super) fn close<V: CallVisitor<'a, Frame = T>>(&mut self, ending: Ending, visitor: &mut V) {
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
}
