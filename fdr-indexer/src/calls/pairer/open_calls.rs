//! Takes over the open calls that a block lists.

use fdr_format::FunctionRecord;
use fdr_format::extension::{OpenCall, OpenCalls};

use super::{Ending, Pairer};
use crate::calls::call::EntryOrigin;
use crate::calls::stack::Frame;
use crate::calls::visitor::CallVisitor;
use crate::steps::Step;

impl<'a, T> Pairer<'a, T> {
    /// Makes the stack agree with a block's list. Calls that the list lacks ended in the gap.
    pub(super) fn adopt_open_calls<V: CallVisitor<'a, Frame = T>>(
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
        // If another log owns the records in the gap, the calls that span it keep their durations.
        let is_bridged = |call: OpenCall<'_>| {
            !call.untrusted && self.thread.shared_call(call.start_tick, call.id).is_some()
        };
        if calls().take(kept).all(is_bridged) {
            for frame in &mut self.stack.frames[..=kept] {
                frame.cut_short |= std::mem::take(&mut frame.untrusted);
            }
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
