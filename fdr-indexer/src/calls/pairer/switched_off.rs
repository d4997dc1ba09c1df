//! The further rules for a log in which functions were switched off.
//!
//! Once its function is off, a call's exit may never come, and a later exit may be another call's.
//! So the call is given up: it ends, untrusted, as soon as it is the innermost.

use fdr_format::extension::OpenCalls;
use fdr_format::{Arguments, FunctionKind, FunctionRecord, FunctionRun};

use super::{Ending, Pairer};
use crate::blocks::BlockRef;
use crate::calls::call::{CallStatus, EntryOrigin};
use crate::calls::stack::{Frame, GivenUp};
use crate::calls::visitor::CallVisitor;
use crate::steps::{Action, Step};
use crate::tables::OffIndex;

/// An exit is compared with this many given-up calls, so that no log takes quadratic time.
const MAX_SEARCHED: usize = 256;

impl<'a, T> Pairer<'a, T> {
    #[inline(never)]
    pub(super) fn apply_with_off_times<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        off: &OffIndex,
        block: &BlockRef,
        mut step: Step<'a>,
        visitor: &mut V,
    ) {
        let Action::Run { mut run, last_tick } = step.action else {
            return self.apply_checking_off(off, block, step, visitor);
        };
        loop {
            let Some(word) = run.iter().next() else {
                return;
            };
            step.tick = step.tick.wrapping_add(word.delta().into());
            step.action = Action::Function {
                kind: word.kind(),
                id: word.id(),
                arguments: Arguments::default(),
            };
            self.apply_checking_off(off, block, step, visitor);
            run = run.split_at(1).1;
            step.position += FunctionRecord::SIZE as u64;

            let &mut Frame { function, .. } = self.top();
            if !run.is_empty() && self.on_times.is_on(off, function, step.tick, last_tick) {
                let taken = self.run_while_on(off, run, step.position, last_tick, visitor);
                run = run.split_at(taken).1;
                step.tick = self.stack.tick;
                step.position += (taken * FunctionRecord::SIZE) as u64;
            }
        }
    }

    /// Pairs the calls that begin in `run`, until a record needs the slow path, and says how many records it took.
    ///
    /// The innermost call's function, and each that is entered here, stays on until `last_tick`. So
    /// nothing is given up, and no call that was open before ends.
    #[inline]
    fn run_while_on<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        off: &OffIndex,
        run: FunctionRun<'a>,
        position: u64,
        last_tick: u64,
        visitor: &mut V,
    ) -> usize {
        let (floor, none) = (self.stack.frames.len(), Arguments::default());
        let (mut tick, mut taken) = (self.stack.tick, 0);
        for word in run.iter() {
            let is_plain = if word.is_entry() {
                self.on_times.is_on(off, word.id(), tick, last_tick)
            } else {
                self.stack.frames.len() > floor && self.top().function == word.id()
            };
            if !is_plain {
                break;
            }
            tick = tick.wrapping_add(word.delta().into());
            let top = self.top();
            top.self_ticks = top.self_ticks.wrapping_add(word.delta().into());
            if word.is_entry() {
                let id = position + (taken * FunctionRecord::SIZE) as u64;
                self.push(word.id(), tick, id, none, EntryOrigin::Recorded, visitor);
            } else {
                let tail = word.kind() == FunctionKind::TailExit;
                self.pop(
                    tick,
                    CallStatus::Complete,
                    none,
                    Ending::Exit { tail },
                    visitor,
                );
            }
            taken += 1;
        }
        self.stack.tick = tick;
        taken
    }

    /// Takes a step that is no run, and gives up calls before and after it.
    #[inline(never)]
    fn apply_checking_off<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        off: &OffIndex,
        block: &BlockRef,
        step: Step<'a>,
        visitor: &mut V,
    ) {
        match step.action {
            Action::Function { .. }
            | Action::UserEvent { .. }
            | Action::Unwound { .. }
            | Action::Idle => self.give_up(off, block, step.tick, visitor),
            _ => {}
        }
        match step.action {
            Action::Function {
                kind: FunctionKind::Exit | FunctionKind::TailExit,
                id,
                ..
            } if self.forget_given_up(id) => self.advance(block, step.tick, visitor),
            _ => self.apply_step(block, step, visitor),
        }
        let depth = self.stack.depth();
        let given_up = &mut self.stack.given_up;
        while given_up.pop_if(|call| call.depth > depth).is_some() {}
        self.give_up(off, block, self.stack.tick, visitor);
    }

    /// Ends the innermost calls whose functions have been off by `tick`.
    fn give_up<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        off: &OffIndex,
        block: &BlockRef,
        tick: u64,
        visitor: &mut V,
    ) {
        let depth_before = self.stack.depth();
        let mut ended = Vec::new();
        while self.stack.depth() > 0 {
            let top = self.top();
            let (function, start_tick) = (top.function, top.start_tick);
            let Some(off_tick) = off.first_off(function, start_tick, tick) else {
                break;
            };
            if !self.stack.is_after_gap && off_tick > self.stack.tick {
                self.advance(block, off_tick, visitor);
            }
            self.top().untrusted = true;
            self.close(Ending::Unwound { uncertain: false }, visitor);
            ended.push(GivenUp {
                function,
                start_tick,
                depth: self.stack.depth(),
            });
        }
        let depth = self.stack.depth();
        if depth < depth_before {
            let given_up = &mut self.stack.given_up;
            let above = given_up.partition_point(|call| call.depth <= depth);
            // An ended call lies above those that were given up at its own depth.
            ended.splice(..0, given_up.drain(above..));
            ended.sort_by_key(|call| call.depth);
            given_up.extend(ended.into_iter().map(|call| GivenUp { depth, ..call }));
        }
    }

    /// Whether an exit of `function` is that of a given-up call, which has been counted already.
    fn forget_given_up(&mut self, function: u32) -> bool {
        let depth = self.stack.depth();
        let given_up = &mut self.stack.given_up;
        let innermost = given_up.iter().rev().take(MAX_SEARCHED);
        let found = innermost
            .take_while(|call| call.depth == depth)
            .position(|call| call.function == function);
        found
            .map(|above| given_up.truncate(given_up.len() - above - 1))
            .is_some()
    }

    /// Whether the function of the open call at `index` has been off since the call began.
    pub(super) fn has_been_off(&self, index: usize) -> bool {
        let frame = &self.stack.frames[index];
        self.thread.off.as_ref().is_some_and(|off| {
            off.first_off(frame.function, frame.start_tick, self.stack.tick)
                .is_some()
        })
    }

    /// Sets aside the listed calls that would have been given up by `tick`, and returns their places in the list.
    pub(super) fn give_up_listed(&mut self, list: OpenCalls<'a>, tick: u64) -> Vec<usize> {
        let mut places = Vec::new();
        let Some(off) = &self.thread.off else {
            return places;
        };
        // Each call was the innermost until the start of the next call above it that is not given up.
        let mut innermost_until = tick;
        let calls = Vec::from_iter(list.iter());
        for (place, call) in calls.iter().enumerate().rev() {
            match off.first_off(call.id, call.start_tick, innermost_until) {
                Some(_) => places.push(place),
                None => innermost_until = call.start_tick,
            }
        }
        places.reverse();
        let given_up = places.iter().enumerate().map(|(under, &place)| GivenUp {
            function: calls[place].id,
            start_tick: calls[place].start_tick,
            depth: place - under,
        });
        self.stack.given_up = given_up.collect();
        places
    }
}
