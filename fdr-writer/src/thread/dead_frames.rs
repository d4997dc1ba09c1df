//! Finds the frames that an exception, a `longjmp` or a panic has left without an exit.
//!
//! A call is dead if a new one takes its place on the stack, or a place just above it, or if its
//! return address has been overwritten, or if it is on a signal stack that the thread has left. So is
//! everything that it called. A place far above proves nothing: it may be a fiber's or a signal
//! handler's stack, even within the thread's own.

use std::cell::Cell;

use fdr_ring::os;

use super::event::{Return, ReturnKind, Timing};
use super::machine_stack::NEAR;
use super::shadow_stack::{Frame, NO_STACK_POINTER};
use super::{Thread, edges};
use crate::sys::arch;

/// How many callers are checked for a new edge, and how many of them through the kernel.
const MAX_CHECKS: usize = 64;
const MAX_SYSTEM_CALLS: usize = 8;
/// On the thread's own stack, a new call displaces frames this far below. That spans the kernel's
/// frame for a signal, but not a fiber's stack in a local array of 16 KiB.
const OWN_STACK_REACH: usize = 14 << 10;
/// gcc may leave this much of an earlier call's arguments on the stack when it calls a hook.
const MAX_DEFERRED_BYTES: usize = 16;
/// Off the thread's own stack, a hook's exit is at most this far from its entry.
const MAX_FIBER_FRAME_BYTES: usize = 3 * NEAR;

// A hook's frame has two values in place of an argument: the low half of the hook's own return
// address, and the distance to the function's return address, or 0 if that is not known.
impl Frame {
    #[inline(always)]
    pub fn hook_address(&self) -> u32 {
        self.argument as u32
    }

    #[inline(always)]
    fn returns_like(&self, other: &Self) -> bool {
        self.token.is_of_hook()
            && other.token.is_of_hook()
            && self.token.return_address() == other.token.return_address()
    }

    /// Inlined functions get hooks too, with their host's return address.
    #[inline(always)]
    pub fn may_be_inlined_in(&self, host: &Self) -> bool {
        self.returns_like(host) && self.hook_address() != host.hook_address()
    }

    /// For a hook's frame.
    fn return_slot(&self) -> Option<usize> {
        let distance = (self.argument >> 32) as usize;
        (distance != 0).then_some(self.stack_pointer + distance)
    }

    fn is_displaced_by(&self, new: &Self, reach: usize) -> bool {
        let rise = new.stack_pointer.wrapping_sub(self.stack_pointer);
        if new.returns_like(self) {
            rise == 0 && !new.may_be_inlined_in(self)
        } else {
            rise <= reach
        }
    }
}

/// Watches for the frames of suspended fibers, which pile up if no caller of theirs returns.
pub struct FiberWatch {
    /// The shadow stack's depth when its changes of stack were last counted.
    counted_at: Cell<usize>,
    /// If they were too many: for how many more events a change of stack clears them away.
    events_left: Cell<u32>,
}

impl FiberWatch {
    pub const fn new() -> Self {
        Self {
            counted_at: Cell::new(0),
            events_left: Cell::new(0),
        }
    }
}

impl Thread {
    /// Completes a new frame from that of its live `caller`.
    #[inline(always)]
    pub(super) fn complete_frame(&self, frame: &mut Frame, caller: &Frame) {
        let depth = caller.stack_pointer.wrapping_sub(frame.stack_pointer);
        if !frame.token.is_on_machine_stack()
            || depth <= MAX_DEFERRED_BYTES && frame.may_be_inlined_in(caller)
        {
            frame.stack_pointer = caller.stack_pointer;
        } else if frame.token.is_of_hook() && caller.token.is_of_hook() {
            let body = frame.stack_pointer;
            let peek = |address| self.machine_stack.peek(address, body);
            if let Some(slot) = arch::hook_return_slot(body, caller.stack_pointer, peek)
                && let Ok(distance) = u32::try_from(slot.wrapping_sub(body))
                && peek(slot) == Some(frame.token.return_address())
            {
                frame.argument |= u64::from(distance) << 32;
            }
        }
    }

    /// How many frames must go before the entry of `new`.
    pub(super) fn frames_ended_by(&self, new: &Frame, timing: Timing) -> usize {
        let top = self.stack.frame(0);
        if top.stack_pointer == NO_STACK_POINTER && !new.token.is_on_machine_stack() {
            return 0;
        }
        if self.fibers.events_left.get() > 0
            && !self
                .machine_stack
                .are_on_one_stack(top.stack_pointer, new.stack_pointer)
        {
            self.fibers.events_left.set(0);
            let first_change = self.changes_of_stack().next();
            return first_change.map_or(0, |(depth, _)| self.stack.depth() - depth);
        }
        // By the time the queue is drained, a handler's return addresses are gone.
        let is_checkable = new.token.is_on_machine_stack() && timing == Timing::Now;
        if is_checkable {
            self.machine_stack.contains(new.stack_pointer);
            if edges::is_known(&top, new) {
                return 0;
            }
        }
        let dead = self.dead_frames(new, is_checkable);
        if is_checkable && dead == 0 {
            edges::learn(&top, new);
        }
        dead
    }

    pub(super) fn dead_frames(&self, new: &Frame, may_read: bool) -> usize {
        let (here, stack) = (new.stack_pointer, &self.machine_stack);
        // A change to a fiber further up may happen all the time, and has to do without the kernel.
        let mut system_calls = if here < self.stack.frame(0).stack_pointer {
            MAX_SYSTEM_CALLS
        } else {
            0
        };
        let mut is_overwritten = |frame: &Frame| {
            let expected = frame.token.return_address();
            let peek = |address| stack.peek(address, here);
            let differs = |slot| match peek(slot) {
                Some(found) => found != expected,
                None if system_calls > 0 => {
                    system_calls -= 1;
                    os::compare_memory(slot, expected) == Some(false)
                }
                None => false,
            };
            if frame.token.is_of_hook() {
                let is_open = |slot| {
                    let mut callers = self.machine_frames().take(MAX_CHECKS);
                    callers.any(|(_, open)| {
                        open.token.is_of_hook() && open.return_slot() == Some(slot)
                    })
                };
                let new = (here, new.token.is_of_hook());
                frame
                    .return_slot()
                    .is_some_and(|slot| arch::is_hook_frame_dead(slot, new, is_open, peek, differs))
            } else {
                arch::is_sled_frame_dead((frame.stack_pointer, expected), here, peek, differs)
            }
        };
        let is_far = self.stack.frame(0).stack_pointer.abs_diff(here) > NEAR;
        let signal_stack =
            (may_read && is_far && self.stack.depth() > 0).then(|| self.attributes.signal_stack());
        let other_signal_stack = signal_stack.filter(|addresses| !addresses.contains(&here));
        let reach = if other_signal_stack.is_some() && stack.contains(here) {
            OWN_STACK_REACH
        } else {
            NEAR
        };
        let left_signal_stack = other_signal_stack.unwrap_or_default();
        let (mut dead, mut callers) = (0, 0);
        // Whether the frames so far descend from this one. Otherwise its end says nothing of them.
        let (mut is_ancestor, mut callee) = (may_read, None);
        for (above, frame) in self.machine_frames() {
            let place = frame.stack_pointer;
            is_ancestor &= callee
                .is_none_or(|callee| callee <= place && stack.are_on_one_stack(callee, place));
            callee = Some(place);
            if frame.is_displaced_by(new, reach)
                || left_signal_stack.contains(&place)
                || is_ancestor && is_overwritten(&frame)
            {
                (dead, is_ancestor, callee) = (above + 1, may_read, None);
            } else if place > here {
                callers += 1;
                if callers == MAX_CHECKS || !is_ancestor && stack.are_on_one_stack(here, place) {
                    break;
                }
            }
        }
        dead
    }

    /// How many frames lie above the call that `exit` ends, if that is on the shadow stack.
    pub(super) fn find_call(&self, exit: Return) -> Option<usize> {
        let here = exit.stack_pointer;
        let is_hook = matches!(exit.kind, ReturnKind::Hook | ReturnKind::TailCalledHook);
        let is_candidate =
            |frame: &Frame| frame.token.id() == exit.id && frame.token.is_of_hook() == is_hook;
        let is_close = |frame: &Frame| {
            frame.stack_pointer.abs_diff(here) <= MAX_FIBER_FRAME_BYTES
                || self
                    .machine_stack
                    .are_on_one_stack(frame.stack_pointer, here)
        };
        let candidates = || {
            self.machine_frames()
                .filter(|(_, frame)| is_candidate(frame))
        };
        let found = match exit.kind {
            ReturnKind::Sled | ReturnKind::TailSled(_) => {
                candidates().find(|(_, frame)| frame.stack_pointer == here)
            }
            // `alloca` may have moved the stack pointer down.
            ReturnKind::Hook => {
                candidates().find(|(_, frame)| frame.stack_pointer >= here && is_close(frame))
            }
            ReturnKind::TailCalledHook => self
                .machine_frames()
                .filter(|(_, frame)| is_close(frame))
                .take_while(|(_, frame)| frame.stack_pointer <= here)
                .filter(|(_, frame)| is_candidate(frame))
                .last(),
        };
        // gcc may split a function, and give its entry and its exit different frames.
        let split = || candidates().find(|(_, frame)| is_hook && is_close(frame));
        found.or_else(split).map(|(above, _)| above)
    }

    /// Whether the fast path must stay closed, so that the next change of stack is seen.
    pub(super) fn watch_fibers(&self) -> bool {
        /// Recursion never goes up the stack, and runs out of it before it takes that many long steps.
        const MAX_RISES: usize = 64;
        const MAX_CHANGES: usize = 2048;
        const WATCHED_EVENTS: u32 = 1 << 14;
        let (depth, before) = (self.stack.depth(), self.fibers.counted_at.get());
        self.fibers
            .events_left
            .update(|events| events.saturating_sub(1));
        if depth < before / 2 {
            self.fibers.counted_at.set(depth);
        } else if depth > before + before / 4 + 2 * MAX_RISES {
            self.fibers.counted_at.set(depth);
            let (changes, rises) = self
                .changes_of_stack()
                .fold((0, 0), |(changes, rises), (_, is_rise)| {
                    (changes + 1, rises + usize::from(is_rise))
                });
            if rises >= MAX_RISES || changes >= MAX_CHANGES {
                self.fibers.events_left.set(WATCHED_EVENTS);
            }
        }
        self.fibers.events_left.get() > 0
    }

    /// For each frame that is on another stack than the one below: their number, and whether it is further up.
    fn changes_of_stack(&self) -> impl Iterator<Item = (usize, bool)> {
        let places = || self.stack.frames().map(|frame| frame.stack_pointer);
        places()
            .zip(places().skip(1))
            .zip(1..)
            .filter_map(|((below, place), depth)| {
                let is_change = place.saturating_sub(below) > NEAR
                    || below != NO_STACK_POINTER
                        && !self.machine_stack.are_on_one_stack(below, place);
                is_change.then_some((depth, place > below))
            })
    }

    /// Innermost first, each with the number of frames above it.
    fn machine_frames(&self) -> impl Iterator<Item = (usize, Frame)> {
        let frames = self.stack.frames().rev().enumerate();
        frames
            .take_while(|(_, frame)| frame.stack_pointer != NO_STACK_POINTER)
            .filter(|(_, frame)| frame.token.is_on_machine_stack())
    }
}
