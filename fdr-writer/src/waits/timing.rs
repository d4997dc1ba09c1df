//! The beginning and the end of a wait. One that is short costs two readings of the clock and a few stores.

use std::ffi::c_int;

use fdr_format::extension::WaitKind;
use fdr_ring::WaitCell;

use super::call::{Call, Next};
use super::context::Context;
use super::record::LongWait;
use crate::state::recorder::Recorder;
use crate::thread::{self, with_waits};
use crate::unwind;

/// A signal handler's frames lie no further than this above those that it interrupted, unless on a stack of its own.
const SAME_STACK_BYTES: u64 = 64 << 10;

impl Call {
    /// Begins a wait for `object`, and shows it in the thread's slot. The wrapper's other half has to call [`Self::end`].
    #[inline(always)]
    pub fn begin(&mut self, context: &Context, object: u64) -> Next {
        self.wait.start_tick = context.now();
        self.wait.object = object;
        self.timed_in = Some((context.recorder, context.min_ticks));
        if let Some(cell) = context.cell {
            self.wait.frame = unwind::caller_frame(context.recorder, self.caller());
            if cell.is_open() {
                self.interrupt(cell);
            }
            cell.open(&self.wait);
        }
        Next::Call
    }

    /// Clears the cell, and keeps the wait in it if a signal handler has interrupted that.
    #[cold]
    fn interrupt(&mut self, cell: WaitCell) {
        let outer = cell.read();
        cell.clear();
        if let Some(mut outer) = outer
            && self.wait.caller.sp.wrapping_sub(outer.caller.sp) >= SAME_STACK_BYTES
        {
            // With another tick, so that a reader notices the change.
            outer.start_tick = outer.start_tick.wrapping_add(1);
            self.outer.write(outer);
            self.is_nested = true;
        }
    }

    /// Puts a wait that has begun in the table of waiters, under `key`.
    #[inline(always)]
    pub fn announce(&mut self, context: &Context, key: u64) {
        let waiter = context.waiters().enter(key, self.wait.start_tick);
        self.is_announced = true;
        with_waits(|thread| thread.waiter.replace(waiter)).inspect(|left| left.leave());
    }

    /// Whether this wait for a signal directly follows a long one for the same, whose wake-up was then for another
    /// purpose. However short it is, its waker is the one that the thread has waited for all along.
    #[inline(always)]
    fn is_repeat(&self, long_end: Option<u64>, min_ticks: u64) -> bool {
        if !matches!(
            self.function().kind(),
            WaitKind::Condition | WaitKind::Futex
        ) {
            return false;
        }
        let own = long_end.map_or((0, 0), |end| (self.wait.object, end));
        let (object, end) = with_waits(|thread| thread.last_long_wait.replace(own));
        object == self.wait.object
            && self.code() == 0
            && self.wait.start_tick.wrapping_sub(end) / 4 < min_ticks
    }

    /// Ends the wait, and returns the tick. If it was long, it is recorded as `describe` leaves it. That runs on a side
    /// stack, and may change `errno`.
    #[inline(always)]
    pub fn end(&self, mut describe: impl FnMut(&mut LongWait)) -> u64 {
        let Some((recorder, min_ticks)) = self.timed_in else {
            return 0;
        };
        let end = recorder.clock.now();
        if self.is_announced
            | self.is_nested
            | (end.saturating_sub(self.wait.start_tick) >= min_ticks)
        {
            self.end_fully(recorder, (end, min_ticks), &mut describe);
        } else {
            close_cell();
        }
        end
    }

    #[inline(never)]
    fn end_fully(
        &self,
        recorder: &Recorder,
        (end, min_ticks): (u64, u64),
        describe: &mut dyn FnMut(&mut LongWait),
    ) {
        let mut is_recorded = end.saturating_sub(self.wait.start_tick) >= min_ticks;
        if self.is_announced {
            withdraw();
            is_recorded |= self.is_repeat(is_recorded.then_some(end), min_ticks);
        }
        if is_recorded {
            close_cell();
            self.record_wait(recorder, end, describe);
        }
        // It is looked up again, since a handler may have forked.
        if let Some(cell) = thread::wait_cell() {
            cell.clear();
            if self.is_nested {
                // SAFETY: `interrupt` sets both.
                cell.open(unsafe { self.outer.assume_init_ref() });
            }
        }
    }
}

#[inline(always)]
fn withdraw() {
    with_waits(|thread| thread.waiter.take()).inspect(|waiter| waiter.leave());
}

#[inline(always)]
fn close_cell() {
    thread::wait_cell().inspect(|cell| cell.clear());
}

/// Forgets the wait that this thread is in, which will not return.
pub fn abandon() {
    withdraw();
    close_cell();
}

/// The personality routine of the trampoline's frame, which an unwinder calls as it passes.
pub(super) extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const UA_CLEANUP_PHASE: c_int = 2;
    const URC_CONTINUE_UNWIND: c_int = 8;
    if actions & UA_CLEANUP_PHASE != 0 {
        abandon();
    }
    URC_CONTINUE_UNWIND
}
