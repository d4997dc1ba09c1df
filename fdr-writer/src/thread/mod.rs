//! Each thread's state, and the fast path of an event.
//!
//! The fast path handles an entry or an exit that needs only a word in the buffer and a frame on the
//! shadow stack. It changes nothing unless it succeeds; everything else is in [`slow`].
//!
//! It asks few questions, because each stands for several. The gate equals the epoch only if this
//! thread is in the recording that is on, and is not in mid-record. The writer's limit is above its
//! cursor only if the buffer and the shadow stack have room, and nothing waits to be recorded first.
//!
//! A signal handler may run traced code at any instruction. While the gate is held, it puts its
//! events in the [`queue`] and closes the limit. A path that holds the gate reads the clock and then
//! looks at the limit or the queue: whatever is queued after that also has a later tick.

mod life;
mod queue;
mod scratch;
mod slow;
mod stack;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

pub use life::install_hooks;

use crate::arch;
use crate::recorder::active_epoch;
use crate::ring::{Writer, exit_word};
use crate::site::Site;
use queue::Queue;
use stack::{ShadowStack, Token};

/// A thread's state. The fields that the fast path uses come first, at fixed offsets.
#[repr(C)]
struct Thread {
    /// The epoch in which the fast path may run, or [`NO_EPOCH`]: both are odd. In mid-record it is
    /// the stack pointer of the code that is recording, which is even.
    gate: AtomicUsize,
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
            gate: AtomicUsize::new(NO_EPOCH as usize),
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

/// Records an entry, having seen the recording `epoch` on. Returns the token for [`exit`], or 0 if
/// there is to be none.
#[inline(never)]
pub fn enter(site: &Site, epoch: u32) -> u64 {
    with_thread(|thread| thread.enter(site, epoch, None))
}

/// Like [`enter`], with an argument.
#[inline(never)]
pub fn enter_with(site: &Site, epoch: u32, argument: u64) -> u64 {
    with_thread(|thread| thread.enter(site, epoch, Some(argument)))
}

/// Records the exit of the call that got `token`.
#[inline(never)]
pub fn exit(token: u64) {
    with_thread(|thread| thread.exit(Token(token)));
}

/// Records a custom event.
pub fn event(payload: &[u8]) {
    with_thread(|thread| thread.custom_event(payload));
}

impl Thread {
    #[inline(always)]
    fn enter(&self, site: &Site, epoch: u32, argument: Option<u64>) -> u64 {
        if let Some(word) = site.entry_word(epoch)
            && self.is_open_in(epoch)
        {
            self.hold();
            let tick = arch::counter();
            compiler_fence(SeqCst);
            if let Some(room) = self.writer.room(tick, argument) {
                let token = Token::at(room.position(), word, argument.is_some());
                room.fill(token.entry_word());
                // SAFETY: the limit leaves no more words than the stack has free frames.
                unsafe { self.stack.push_unchecked(token, tick, arch::stack_pointer(), argument) };
                return self.release(epoch, token.0);
            }
            self.let_go(NO_EPOCH);
        }
        Self::enter_slowly(site, argument, arch::stack_pointer())
    }

    #[inline(always)]
    fn exit(&self, token: Token) {
        let epoch = active_epoch();
        if self.is_open_in(epoch) {
            self.hold();
            let tick = arch::counter();
            compiler_fence(SeqCst);
            if let Some(room) = self.writer.room(tick, None)
                // SAFETY: the limit is closed while the stack has no memory.
                && unsafe { self.stack.try_pop(token) }
            {
                room.fill(exit_word(token.id()));
                self.release(epoch, 0);
                return;
            }
            self.let_go(NO_EPOCH);
        }
        Self::exit_slowly(token);
    }

    #[inline(always)]
    fn is_open_in(&self, epoch: u32) -> bool {
        self.gate.load(Relaxed) == epoch as usize
    }

    fn is_busy(&self) -> bool {
        self.gate.load(Relaxed) & 1 == 0
    }

    #[inline(always)]
    fn hold(&self) {
        self.gate.store(arch::stack_pointer(), Relaxed);
        compiler_fence(SeqCst);
    }

    /// Ends [`Self::hold`], and leaves the gate open in `epoch`.
    #[inline(always)]
    fn let_go(&self, epoch: u32) {
        compiler_fence(SeqCst);
        self.gate.store(epoch as usize, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Lets go, and records what handlers queued meanwhile: there may be no next event to do it.
    /// Passing `token` through makes that a tail call, which saves no registers.
    #[inline(always)]
    fn release(&self, epoch: u32, token: u64) -> u64 {
        self.let_go(epoch);
        if self.queue.is_empty() { token } else { Self::catch_up(token) }
    }
}
