//! What the wrappers of the C library's functions need of their thread.

use std::cell::Cell;

use fdr_ring::{Caller, Owner, WaitCell, Waiter};

use super::event::Event;
use super::shadow_stack::{Frame, Token};
use super::{Thread, with_thread};
use crate::state::recorder::Recorder;

/// What a thread knows of its waits and wake-ups.
pub struct ThreadState {
    /// Its calls of the C library are the recorder's own.
    is_unwrapped: Cell<bool>,
    /// It has opened a module that may not have its wrappers yet.
    pub has_loaded: Cell<bool>,
    /// Its entry in the table of waiters. It is kept here for whatever ends the wait without a return.
    pub waiter: Cell<Option<Waiter<'static>>>,
    /// The key and the tick of its last few wake-ups, the newest first.
    pub last_wakes: Cell<[(u64, u64); 3]>,
    /// The key and the end of its last wait for another thread, if that was long.
    pub last_long_wait: Cell<(u64, u64)>,
}

impl ThreadState {
    pub const fn new() -> Self {
        Self {
            is_unwrapped: Cell::new(false),
            has_loaded: Cell::new(false),
            waiter: Cell::new(None),
            last_wakes: Cell::new([(0, 0); _]),
            last_long_wait: Cell::new((0, 0)),
        }
    }
}

/// Calls `work` with this thread's state.
#[inline(always)]
pub fn with_waits<T>(work: impl FnOnce(&ThreadState) -> T) -> T {
    with_thread(|thread| work(&thread.waits))
}

/// Runs `work` with none of its waits recorded, since they are the recorder's own.
#[inline(always)]
pub fn without_waits<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            with_waits(|thread| thread.is_unwrapped.set(self.0));
        }
    }

    let _restore = Restore(with_waits(|thread| thread.is_unwrapped.replace(true)));
    work()
}

/// Who this thread is in `recorder`, a number that tells its process from all others, and where it shows its open
/// wait. `None` if the recorder itself is the caller.
#[inline(always)]
pub fn for_wait(recorder: &'static Recorder) -> Option<(Owner, u64, Option<WaitCell<'static>>)> {
    // SAFETY: the value lives as long as this thread. Working outside the closure keeps the result in registers.
    let thread = unsafe { &*with_thread(std::ptr::from_ref) };
    let lifecycle = &thread.lifecycle;
    let is_own = thread.is_suspended.get() || thread.waits.is_unwrapped.get();
    if is_own || !lifecycle.is_settled_in(recorder) && !join(thread, recorder) {
        return None;
    }
    let (pid, tid, namespace) = lifecycle.ids();
    let incarnation = lifecycle
        .claimed_slot()
        .map_or(0, |it| it.owner.incarnation);
    let process = namespace.rotate_left(32) ^ u64::from(pid);
    Some((
        Owner {
            incarnation,
            pid,
            tid,
        },
        process,
        lifecycle.wait_cell(),
    ))
}

#[cold]
#[inline(never)]
fn join(thread: &Thread, recorder: &'static Recorder) -> bool {
    thread.owner(recorder).is_some() && thread.lifecycle.is_in(recorder)
}

/// Ends the calls that an exception has left, as the next traced call of its `catcher` would. Else they seem to hang.
pub fn note_catch(recorder: &'static Recorder, catcher: Caller) {
    let here = (catcher.sp as usize).wrapping_sub(size_of::<usize>());
    with_thread(|thread| {
        if !thread.is_busy()
            && thread.lifecycle.is_in(recorder)
            && thread.stack.depth() > 0
            && thread.stack.frame(0).stack_pointer <= here
        {
            let next = Frame {
                token: Token::of_sled(0, catcher.pc as usize, false),
                start: 0,
                stack_pointer: here,
                argument: 0,
            };
            thread.run(|recorder| thread.submit(recorder, Some(Event::Catch(next)), here));
        }
    });
}

/// Adds a long wait to the call that has left by a tail call, if it was a part of that. `is_under` tells whether the
/// wait's stack has a return address. Call it on a side stack.
pub fn note_long_wait(
    recorder: &'static Recorder,
    start: u64,
    caller: Caller,
    is_under: impl FnOnce(usize) -> bool,
) {
    let place = (caller.sp as usize).wrapping_sub(size_of::<usize>());
    with_thread(|thread| {
        if !thread.is_busy() && thread.lifecycle.is_in(recorder) {
            let was_suspended = thread.is_suspended.replace(true);
            thread.extend_over_wait(recorder, (start, place), is_under);
            thread.is_suspended.set(was_suspended);
        }
    });
}

/// Where this thread shows its open wait, if it has a slot of its own. It joins no recording.
#[inline(always)]
pub fn wait_cell() -> Option<WaitCell<'static>> {
    with_thread(|thread| thread.lifecycle.wait_cell())
}
