//! The fast paths of the hooks of `-finstrument-functions`.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fdr_ring::clock::counter;
use fdr_ring::entry_word;

use super::event::{Event, Return, ReturnKind};
use super::machine_stack::NEAR;
use super::shadow_stack::{Frame, Token};
use super::{Thread, edges, with_thread};
use crate::state::{epoch_page, flags};
use crate::sys::arch::RETURN_ADDRESS_BYTES;

/// Runs `work` with this thread's events ignored: they are neither recorded nor counted.
pub fn suspended<T>(work: impl FnOnce() -> T) -> T {
    struct Resume(bool);

    impl Drop for Resume {
        fn drop(&mut self) {
            with_thread(|thread| thread.is_suspended.set(self.0));
        }
    }

    let _resume = with_thread(|thread| {
        let resume = Resume(thread.is_suspended.replace(true));
        compiler_fence(SeqCst);
        thread.disable_fast_path();
        resume
    });
    work()
}

/// Where the hook returns to.
///
/// # Safety
/// As for [`enter_function`].
#[inline(always)]
unsafe fn hook_address(stack_pointer: usize) -> usize {
    // SAFETY: the hook's return address is at `stack_pointer`.
    unsafe { std::ptr::with_exposed_provenance::<usize>(stack_pointer).read_unaligned() }
}

/// Records an entry for `__cyg_profile_func_enter`, whose second argument is `call_site`.
///
/// # Safety
/// `stack_pointer` must be where the hook's return address is, just below its caller's stack pointer.
/// Only a naked hook knows that.
#[inline(always)]
pub unsafe fn enter_function(id: u32, stack_pointer: usize, call_site: usize) {
    if flags::is_off(id) {
        return;
    }
    let frame = Frame {
        token: Token::of_hook(id, call_site),
        start: 0,
        stack_pointer: stack_pointer + RETURN_ADDRESS_BYTES,
        // SAFETY: the hook's return address is at `stack_pointer`.
        argument: u64::from(unsafe { hook_address(stack_pointer) } as u32),
    };
    if !with_thread(|thread| {
        thread.try_fast_path_on_counter(|top, tick| thread.enter_hooked(frame, top, tick))
    }) {
        enter_function_slowly(frame.token, frame.stack_pointer, frame.argument);
    }
}

/// Records an exit for `__cyg_profile_func_exit`.
///
/// # Safety
/// As for [`enter_function`].
#[inline(always)]
pub unsafe fn exit_function(id: u32, stack_pointer: usize, call_site: usize) {
    if flags::is_off(id) {
        return;
    }
    // SAFETY: the hook's return address is at `stack_pointer`.
    let (kind, stack_pointer) = if unsafe { hook_address(stack_pointer) } == call_site {
        (ReturnKind::TailCalledHook, stack_pointer)
    } else {
        (ReturnKind::Hook, stack_pointer + RETURN_ADDRESS_BYTES)
    };
    let exit = Return {
        id,
        kind,
        stack_pointer,
    };
    let end = |thread: &Thread, top: Frame, tick: u64| {
        let is_plain = thread.is_exit_of(exit, top) && flags::is_safe(tick.wrapping_sub(top.start));
        (is_plain && thread.exit_fast(top, tick)).then_some(0)
    };
    if !with_thread(|thread| thread.try_fast_path_on_counter(|top, tick| end(thread, top, tick))) {
        exit_function_slowly(exit.id, kind, stack_pointer);
    }
}

// These two take their arguments in registers, so the fast paths build nothing in memory.

#[cold]
#[inline(never)]
fn enter_function_slowly(token: Token, stack_pointer: usize, argument: u64) {
    let frame = Frame {
        token,
        start: 0,
        stack_pointer,
        argument,
    };
    with_thread(|thread| {
        if thread
            .try_fast_path(|top, tick| thread.enter_hooked(frame, top, tick))
            .is_none()
            && !thread.queue.shed(true)
        {
            thread
                .run(|recorder| thread.submit(recorder, Some(Event::Enter(frame)), stack_pointer));
        }
    });
}

#[cold]
#[inline(never)]
fn exit_function_slowly(id: u32, kind: ReturnKind, stack_pointer: usize) {
    let exit = Return {
        id,
        kind,
        stack_pointer,
    };
    with_thread(|thread| {
        let end = |top, tick| {
            (thread.is_exit_of(exit, top) && thread.exit_or_drop_fast(top, tick)).then_some(0)
        };
        if thread.try_fast_path(end).is_none() && !thread.queue.shed(false) {
            thread
                .run(|recorder| thread.submit(recorder, Some(Event::Return(exit)), stack_pointer));
        }
    });
}

impl Thread {
    /// Runs a fast path if it is enabled for the CPU's counter, and says whether it succeeded.
    #[inline(always)]
    fn try_fast_path_on_counter(&self, work: impl FnOnce(Frame, u64) -> Option<u64>) -> bool {
        let epoch = epoch_page::get();
        self.is_enabled_in(epoch) && self.while_busy(epoch, counter, work).is_some()
    }

    #[inline(always)]
    fn enter_hooked(&self, mut frame: Frame, top: Frame, tick: u64) -> Option<u64> {
        let room = self.writer.room(tick, None)?;
        if self.stack.is_full() || !edges::is_known(&top, &frame) {
            return None;
        }
        self.complete_frame(&mut frame, &top);
        // SAFETY: the stack is not full.
        unsafe {
            (self.stack).push_unchecked(
                frame.token,
                tick,
                frame.stack_pointer,
                Some(frame.argument),
            )
        };
        room.fill(entry_word(frame.token.id(), false));
        Some(0)
    }

    #[inline(always)]
    fn is_exit_of(&self, exit: Return, top: Frame) -> bool {
        let here = exit.stack_pointer;
        let is_in_place = match exit.kind {
            ReturnKind::TailCalledHook => {
                here.wrapping_sub(top.stack_pointer) <= NEAR
                    && here < self.stack.frame(1).stack_pointer
            }
            _ => here == top.stack_pointer,
        };
        is_in_place && top.token.id() == exit.id
    }
}
