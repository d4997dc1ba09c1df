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

pub mod hooks;
mod life;
mod queue;
mod scratch;
mod slow;
mod stack;
mod vfork;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

pub use life::install_hooks;
pub use vfork::LentThread;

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
const NO_EPOCH: usize = usize::MAX;

thread_local! {
    // It needs neither set-up nor a destructor, so it can be used at any time in a thread's life.
    static THREAD: Thread = const {
        Thread {
            gate: AtomicUsize::new(NO_EPOCH),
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

// The unused parameter has these three compiled in the caller's crate. In an executable, that makes
// the call direct and the thread's state a fixed offset, so no register has to be saved.

/// Records an entry, having seen the recording `epoch` on. Returns the token for [`exit`], or 0 if
/// there is to be none.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter<InCaller>(site: &Site, epoch: usize) -> u64 {
    with_thread(|thread| thread.enter(site, epoch, None))
}

/// Like [`enter`], with an argument.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter_with<InCaller>(site: &Site, epoch: usize, argument: u64) -> u64 {
    with_thread(|thread| thread.enter(site, epoch, Some(argument)))
}

/// Records the exit of the call that got `token`.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn exit<InCaller>(token: u64) {
    with_thread(|thread| thread.exit(Token(token)));
}

/// Records a custom event.
pub fn event(payload: &[u8]) {
    with_thread(|thread| thread.custom_event(payload));
}

impl Thread {
    #[inline(always)]
    fn enter(&self, site: &Site, epoch: usize, argument: Option<u64>) -> u64 {
        if let Some(word) = site.entry_word(epoch as u32)
            && self.is_open_in(epoch)
        {
            let stack_pointer = self.hold();
            let tick = arch::counter();
            compiler_fence(SeqCst);
            if let Some(room) = self.writer.room(tick, argument) {
                let token = Token::at(room.position(), word, argument.is_some());
                room.fill(token.entry_word());
                // SAFETY: the limit leaves no more words than the stack has free frames.
                unsafe {
                    self.stack
                        .push_unchecked(token, tick, stack_pointer, argument)
                };
                return self.release(epoch, token.0);
            }
            self.let_go(NO_EPOCH);
        }
        Self::enter_slowly(site, argument, arch::stack_pointer())
    }

    #[inline(always)]
    fn exit(&self, token: Token) {
        let epoch = active_epoch() as usize;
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
    fn is_open_in(&self, epoch: usize) -> bool {
        self.gate.load(Relaxed) == epoch
    }

    fn is_busy(&self) -> bool {
        self.gate.load(Relaxed) & 1 == 0
    }

    /// Takes the gate, and returns the stack pointer that marks it.
    #[inline(always)]
    fn hold(&self) -> usize {
        let stack_pointer = arch::stack_pointer();
        self.gate.store(stack_pointer, Relaxed);
        compiler_fence(SeqCst);
        stack_pointer
    }

    /// Ends [`Self::hold`], and leaves the gate open in `epoch`.
    #[inline(always)]
    fn let_go(&self, epoch: usize) {
        compiler_fence(SeqCst);
        self.gate.store(epoch, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Lets go, and records what handlers queued meanwhile: there may be no next event to do it.
    /// Passing `token` through makes that a tail call, which saves no registers.
    #[inline(always)]
    fn release(&self, epoch: usize, token: u64) -> u64 {
        self.let_go(epoch);
        if self.queue.is_empty() {
            token
        } else {
            Self::catch_up(token)
        }
    }
}
