//! Each thread's state, and the fast path of an event.
//!
//! The fast path handles an entry or an exit that needs only a word in the buffer and a frame on the
//! shadow stack. It changes nothing unless it succeeds; everything else is in [`slow`].
//!
//! A signal handler may run traced code at any instruction. While `busy` is set, it leaves all else
//! alone and puts its events in the [`queue`]. A path that holds `busy` reads the clock and then
//! looks at the queue: if that is empty, whatever is queued later also has a later tick.

mod life;
mod queue;
mod scratch;
mod slow;
mod stack;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};

pub use life::install_hooks;

use crate::arch;
use crate::recorder::active_epoch;
use crate::ring::{Writer, entry_word, exit_word};
use crate::site::Site;
use queue::Queue;
use stack::{Frame, ShadowStack};

/// A thread's state. The fields that the fast path uses come first, at fixed offsets.
#[repr(C)]
struct Thread {
    /// The epoch of the recording in which the fast path may run, or [`NO_EPOCH`].
    fast_epoch: AtomicU32,
    /// The re-entrancy guard: the stack pointer of the code that is recording, or 0.
    busy: AtomicUsize,
    /// The last token given to a call.
    last_token: Cell<u64>,
    stack: ShadowStack,
    queue: Queue,
    writer: Writer,
    /// Dropped events that no record mentions yet.
    unreported: Cell<u64>,
    life: life::Life,
}

/// Differs from every epoch, and from the 0 of no recording.
const NO_EPOCH: u32 = u32::MAX;

thread_local! {
    // It needs neither set-up nor a destructor, so it can be used at any time in a thread's life.
    static THREAD: Thread = const {
        Thread {
            fast_epoch: AtomicU32::new(NO_EPOCH),
            busy: AtomicUsize::new(0),
            last_token: Cell::new(0),
            stack: ShadowStack::new(),
            queue: Queue::new(),
            writer: Writer::new(),
            unreported: Cell::new(0),
            life: life::Life::new(),
        }
    };
}

#[inline(always)]
fn with_thread<T>(work: impl FnOnce(&Thread) -> T) -> T {
    let thread = THREAD.with(std::ptr::from_ref);
    // SAFETY: the value lives as long as this thread. Working outside `with` keeps `work` inlined.
    work(unsafe { &*thread })
}

/// Records an entry. Returns the token for [`exit`], or 0 if there is to be none.
#[inline(never)]
pub fn enter(site: &Site) -> u64 {
    with_thread(|thread| thread.enter(site, None))
}

/// Like [`enter`], with an argument.
#[inline(never)]
pub fn enter_with(site: &Site, argument: u64) -> u64 {
    with_thread(|thread| thread.enter(site, Some(argument)))
}

/// Records the exit of the call that got `token`.
#[inline(never)]
pub fn exit(token: u64) {
    with_thread(|thread| thread.exit(token));
}

/// Records a custom event.
pub fn event(payload: &[u8]) {
    with_thread(|thread| thread.custom_event(payload));
}

impl Thread {
    #[inline(always)]
    fn enter(&self, site: &Site, argument: Option<u64>) -> u64 {
        let (epoch, stack_pointer) = (active_epoch(), arch::stack_pointer());
        if let Some(id) = site.id(epoch)
            && self.may_go_fast(epoch)
        {
            self.hold(stack_pointer);
            let tick = arch::counter();
            compiler_fence(SeqCst);
            if self.queue.is_empty()
                && let Some(place) = self.stack.vacancy()
                && self.writer.try_function(entry_word(id, argument.is_some()), argument, tick)
            {
                let token = self.next_token();
                place.push(Frame::new(id, argument, tick, token, stack_pointer));
                return self.release(token);
            }
            self.let_go();
        }
        self.enter_slowly(site, argument, stack_pointer)
    }

    #[inline(always)]
    fn exit(&self, token: u64) {
        if self.may_go_fast(active_epoch()) {
            self.hold(arch::stack_pointer());
            let tick = arch::counter();
            compiler_fence(SeqCst);
            if self.queue.is_empty()
                && let Some(id) = self.stack.id_on_top(token)
                && self.writer.try_function(exit_word(id), None, tick)
            {
                self.stack.pop(1);
                self.release(0);
                return;
            }
            self.let_go();
        }
        self.exit_slowly(token);
    }

    #[inline(always)]
    fn may_go_fast(&self, epoch: u32) -> bool {
        self.fast_epoch.load(Relaxed) == epoch && !self.is_busy()
    }

    #[inline(always)]
    fn next_token(&self) -> u64 {
        self.last_token.update(|token| token + 1);
        self.last_token.get()
    }

    #[inline(always)]
    fn is_busy(&self) -> bool {
        self.busy.load(Relaxed) != 0
    }

    #[inline(always)]
    fn hold(&self, stack_pointer: usize) {
        self.busy.store(stack_pointer, Relaxed);
        compiler_fence(SeqCst);
    }

    #[inline(always)]
    fn let_go(&self) {
        compiler_fence(SeqCst);
        self.busy.store(0, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Lets go, and records what handlers queued meanwhile: there may be no next event to do it.
    /// Passing `token` through makes that a tail call, which saves no registers.
    #[inline(always)]
    fn release(&self, token: u64) -> u64 {
        self.let_go();
        if self.queue.is_empty() { token } else { self.catch_up(token) }
    }
}
