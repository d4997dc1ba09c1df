//! Shows in the ring which wait a thread is in, so that a snapshot has the waits that never end.

#![allow(dead_code, reason = "the wrappers are to use it")]

use fdr_ring::{OpenWait, WaitCell};

use crate::state::recorder::Recorder;
use crate::{thread, unwind};

/// A signal handler's frames lie no further than this above those that it interrupted, unless on a stack of its own.
const SAME_STACK_BYTES: u64 = 64 << 10;

/// Runs `call`, with `wait` in the thread's slot. It fills in [`OpenWait::frame`], leaves `errno` alone, and has no
/// destructor, so a cancellation may unwind it.
#[inline(always)]
pub fn during<T>(recorder: &'static Recorder, mut wait: OpenWait, call: impl FnOnce() -> T) -> T {
    let (cell, mut outer) = (thread::wait_cell(recorder), None);
    if let Some(cell) = cell {
        wait.frame = unwind::caller_frame(recorder, wait.caller.pc as usize);
        if cell.is_open() {
            outer = interrupt(cell, wait.caller.sp);
        }
        cell.open(&wait);
    }
    let result = call();
    if let Some(cell) = cell {
        cell.clear();
        if let Some(outer) = &outer {
            cell.open(outer);
        }
    }
    result
}

/// Clears the cell. Returns the wait that goes on afterwards, if a signal handler at `sp` has interrupted it.
#[cold]
fn interrupt(cell: WaitCell, sp: u64) -> Option<OpenWait> {
    let outer = cell.read();
    cell.clear();
    let is_left = |it: &OpenWait| sp.wrapping_sub(it.caller.sp) < SAME_STACK_BYTES;
    // With another tick, so that a reader notices the change.
    outer.filter(|it| !is_left(it)).map(|it| OpenWait {
        start_tick: it.start_tick.wrapping_add(1),
        ..it
    })
}
