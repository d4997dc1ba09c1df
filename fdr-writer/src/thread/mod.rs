//! Each thread's state, and the fast path of an event.
//!
//! The fast path handles an entry or an exit that needs only a word in the buffer and a frame on the
//! shadow stack. It changes nothing unless it succeeds. What it leaves goes to a second try, [`Thread::try_fast_path`], which
//! knows the other clock and a few more cases, and then to the [`slow`] path, on a side stack.
//!
//! It makes few checks, because each covers several conditions. The status word equals the epoch only if this
//! thread is in the recording that is on, and is not in mid-record. The writer's limit is above its
//! cursor only if the buffer has room, and nothing waits to be recorded first.
//!
//! A signal handler may run traced code at any instruction of a fast path. While the thread is busy, it puts its
//! events in the [`queue`] and closes the limit. A path that has marked the thread busy reads the clock and then
//! looks at the limit or the queue: whatever is queued after that also has a later tick.

mod allocations;
pub mod attributes;
mod calls;
mod countdown;
mod dead_frames;
mod edges;
mod event;
pub mod hooks;
#[allow(dead_code, reason = "only some CPUs have sleds")]
pub mod layout;
mod lifecycle;
mod machine_stack;
mod process_exit;
mod queue;
mod recovery;
mod sampling;
mod shadow_stack;
#[allow(dead_code, reason = "only some CPUs have sleds")]
pub mod sleds;
mod slow;
pub mod spans;
mod stack_pool;
mod tail_calls;
mod vfork;
mod waits;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use fdr_ring::clock::counter;
use fdr_ring::{Owner, Record, Writer};

use crate::state::recorder::{Recorder, active_epoch};
use crate::state::site::Site;
use crate::state::{epoch_page, flags};
use crate::sys::{arch, process};
use queue::Queue;
use shadow_stack::{Frame, ShadowStack, Token};

pub use allocations::{is_in_recorder, with_allocations};
pub use lifecycle::{create_key, install_hooks};
pub use process_exit::set_exiting;
pub use sampling::for_sample;
pub use vfork::SavedThread;
pub use waits::{for_wait, note_catch, note_long_wait, wait_cell, with_waits, without_waits};

/// A thread's state. The fields that the fast path uses come first, at fixed offsets.
#[repr(C)]
struct Thread {
    /// The epoch in which the fast path may run, or [`NO_EPOCH`]: both are odd. In mid-record it is
    /// the stack pointer of the code that is recording, which is even.
    status: AtomicUsize,
    /// What the trampolines put back in the status word.
    enabled_epoch: Cell<usize>,
    /// Shorter calls are dropped.
    min_ticks: Cell<u64>,
    /// The fast path takes the tail exit of any call that began before this tick.
    follow_tails_from: Cell<u64>,
    stack: ShadowStack,
    writer: Writer,
    queue: Queue,
    /// The recorder's own code is running, so events are ignored.
    is_suspended: Cell<bool>,
    attributes: attributes::Attributes,
    machine_stack: machine_stack::MachineStack,
    fibers: dead_frames::FiberWatch,
    /// Dropped events that no record mentions yet.
    unreported: Cell<u64>,
    lifecycle: lifecycle::Lifecycle,
    allocations: allocations::ThreadState,
    waits: waits::ThreadState,
    departed: Cell<Option<tail_calls::Departed>>,
}

/// Differs from every epoch, and from the 0 of no recording.
const NO_EPOCH: usize = usize::MAX;
/// With this bit beside the epoch, the fast path reads the kernel's clock, and not the CPU's counter.
const MONOTONIC: usize = 1 << (usize::BITS - 1);

thread_local! {
    // It needs neither set-up nor a destructor, so it can be used at any time in a thread's life.
    static THREAD: Thread = const {
        Thread {
            status: AtomicUsize::new(NO_EPOCH),
            enabled_epoch: Cell::new(NO_EPOCH),
            min_ticks: Cell::new(0),
            follow_tails_from: Cell::new(0),
            is_suspended: Cell::new(false),
            attributes: attributes::Attributes::new(),
            machine_stack: machine_stack::MachineStack::new(),
            fibers: dead_frames::FiberWatch::new(),
            stack: ShadowStack::new(),
            queue: Queue::new(),
            writer: Writer::new(),
            unreported: Cell::new(0),
            lifecycle: lifecycle::Lifecycle::new(),
            allocations: allocations::ThreadState::new(),
            waits: waits::ThreadState::new(),
            departed: Cell::new(None),
        }
    };
}

/// Where [`THREAD`] is from every thread's thread pointer, once sleds or hooks are in use; or 0.
///
/// That is initial-exec storage, which stable Rust does not offer. A library's usual way to its
/// thread-locals may call `malloc`, and is not safe in a signal handler.
pub static THREAD_OFFSET: AtomicUsize = AtomicUsize::new(0);

pub fn fix_thread_offset() {
    if THREAD_OFFSET.load(Relaxed) == 0 && arch::has_static_tls() {
        THREAD_OFFSET.store(
            thread_address().wrapping_sub(arch::thread_pointer()),
            Relaxed,
        );
    }
}

/// Out of line, or the compiler would look the address up before it knows that it is needed.
#[inline(never)]
fn thread_address() -> usize {
    THREAD.with(std::ptr::from_ref).expose_provenance()
}

#[inline(always)]
fn with_thread<T>(work: impl FnOnce(&Thread) -> T) -> T {
    let address = match THREAD_OFFSET.load(Relaxed) {
        0 => thread_address(),
        offset => arch::thread_pointer().wrapping_add(offset),
    };
    // SAFETY: the value lives as long as this thread.
    work(unsafe { &*std::ptr::with_exposed_provenance(address) })
}

/// Like [`with_thread`], and quickest in an executable.
#[inline(always)]
fn with_linked_thread<T>(work: impl FnOnce(&Thread) -> T) -> T {
    let thread = THREAD.with(std::ptr::from_ref);
    // SAFETY: the value lives as long as this thread. Working outside `with` keeps `work` inlined.
    work(unsafe { &*thread })
}

// The unused parameter has these three compiled in the caller's crate. In an executable, that makes
// the call direct and the thread's state a fixed offset, so no register has to be saved.

/// Records an entry, having seen a recording on. Returns the token for [`exit`], or 0 if
/// there is to be none.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter<InCaller>(site: &Site) -> u64 {
    with_linked_thread(|thread| thread.enter(site, None))
}

/// Like [`enter`], with an argument.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter_with<InCaller>(site: &Site, argument: u64) -> u64 {
    with_linked_thread(|thread| thread.enter(site, Some(argument)))
}

/// Records the exit of the call that got `token`.
#[inline(never)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn exit<InCaller>(token: u64) {
    with_linked_thread(|thread| thread.exit(Token(token)));
}

/// Like [`enter`], for another copy of the recorder. This one is then in a library.
#[inline(always)]
pub fn enter_forwarded(site: &Site, argument: Option<u64>) -> u64 {
    match active_epoch() {
        0 => 0,
        _ => with_thread(|thread| thread.enter(site, argument)),
    }
}

/// Like [`exit`], after [`enter_forwarded`].
#[inline(always)]
pub fn exit_forwarded(token: u64) {
    with_thread(|thread| thread.exit(Token(token)));
}

/// Who this thread is in the recording, if the ring has a slot for it.
pub fn owner(recorder: &'static Recorder) -> Option<Owner> {
    with_thread(|thread| thread.owner(recorder)).filter(|owner| owner.incarnation != 0)
}

/// Records a custom event.
pub fn event(payload: &[u8]) {
    let here = arch::stack_pointer();
    with_thread(|thread| {
        // A longer one may be more than half of a buffer.
        let is_short = payload.len() <= 256;
        let append = |_, tick| {
            thread
                .writer
                .append_quickly(tick, Record::Event(payload))
                .then_some(0)
        };
        if !is_short || thread.try_fast_path(append).is_none() {
            thread.run(|recorder| thread.custom_event(recorder, None, Some(payload), here));
        }
    });
}

/// Runs `work` as the recorder's own code, with events ignored. It gives `None` if the recorder itself is the caller.
pub fn as_recorder<T>(work: impl FnOnce() -> T) -> Option<T> {
    with_thread(|thread| thread.as_recorder(work))
}

impl Thread {
    #[inline(always)]
    fn enter(&self, site: &Site, argument: Option<u64>) -> u64 {
        let epoch = epoch_page::get();
        if let Some(word) = site.entry_word(epoch as u32)
            && self.is_enabled_in(epoch)
            && let Some(token) = self.while_busy(epoch, counter, |top, tick| {
                self.enter_fast(top, tick, word, argument)
            })
        {
            return token;
        }
        Self::enter_slowly(site, argument, arch::stack_pointer())
    }

    #[inline(always)]
    fn exit(&self, token: Token) {
        let epoch = epoch_page::get();
        let end = |top: Frame, tick: u64| {
            let is_plain = top.token == token && flags::is_safe(tick.wrapping_sub(top.start));
            (is_plain && self.exit_fast(top, tick)).then_some(0)
        };
        if !self.is_enabled_in(epoch) || self.while_busy(epoch, counter, end).is_none() {
            Self::exit_slowly(token);
        }
    }

    /// Runs a fast path that is enabled in `epoch`, with the thread marked busy. It is given the top frame and the tick.
    #[inline(always)]
    fn while_busy(
        &self,
        epoch: usize,
        now: impl FnOnce() -> u64,
        work: impl FnOnce(Frame, u64) -> Option<u64>,
    ) -> Option<u64> {
        self.mark_busy();
        let tick = now();
        compiler_fence(SeqCst);
        // SAFETY: the fast path is enabled only while the shadow stack has memory.
        match work(unsafe { self.stack.top_unchecked() }, tick) {
            Some(result) => Some(self.release(epoch, result)),
            None => {
                self.set_status(epoch);
                None
            }
        }
    }

    /// Runs a fast path, on whichever clock it is enabled for.
    #[inline(always)]
    fn try_fast_path(&self, work: impl FnOnce(Frame, u64) -> Option<u64>) -> Option<u64> {
        let (status, epoch) = (self.status.load(Relaxed), epoch_page::get());
        let now = || {
            if status == epoch {
                counter()
            } else {
                process::monotonic()
            }
        };
        (status & !MONOTONIC == epoch && epoch != 0).then(|| self.while_busy(status, now, work))?
    }

    #[inline(always)]
    fn is_enabled_in(&self, epoch: usize) -> bool {
        self.status.load(Relaxed) == epoch
    }

    fn is_busy(&self) -> bool {
        self.status.load(Relaxed) & 1 == 0
    }

    /// From here on, signal handlers queue their events.
    #[inline(always)]
    fn mark_busy(&self) {
        self.status.store(arch::stack_pointer(), Relaxed);
        compiler_fence(SeqCst);
    }

    /// Ends [`Self::mark_busy`], and enables the fast path in `epoch`, or disables it with [`NO_EPOCH`].
    #[inline(always)]
    fn set_status(&self, epoch: usize) {
        compiler_fence(SeqCst);
        self.status.store(epoch, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Ends the busy state, and records what handlers queued meanwhile: there may be no next event to do it.
    /// Passing `token` through makes that a tail call, which saves no registers.
    #[inline(always)]
    fn release(&self, epoch: usize, token: u64) -> u64 {
        self.set_status(epoch);
        if self.queue.is_empty() {
            token
        } else {
            Self::record_queued(token)
        }
    }
}
