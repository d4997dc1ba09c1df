//! Finds the calls that an exit or an unwinding ends.

use fdr_format::Arguments;

use super::{Ending, Pairer};
use crate::calls::call::{CallStatus, EntryOrigin};
use crate::calls::stack::{Frame, Stack};
use crate::calls::visitor::CallVisitor;

impl<'a, T> Pairer<'a, T> {
    #[inline(never)]
    pub(super) fn exit<V: CallVisitor<'a, Frame = T>>(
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

    pub(super) fn unwind<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        mut frames: u32,
        visitor: &mut V,
    ) {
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
}
