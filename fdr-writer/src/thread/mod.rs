//! Each thread's state, and the fast path of an event.
//!
//! The fast path handles an entry or an exit that needs only a word in the buffer and a frame on the
//! shadow stack. It changes nothing unless it succeeds. What it leaves goes to a second try, [`Thread::quickly`], which
//! knows the other clock and a few more cases, and then to the [`slow`] path, on a side stack.
//!
//! It asks few questions, because each stands for several. The gate equals the epoch only if this
//! thread is in the recording that is on, and is not in mid-record. The writer's limit is above its
//! cursor only if the buffer has room, and nothing waits to be recorded first.
//!
//! A signal handler may run traced code at any instruction of a fast path. While the gate is held, it puts its
//! events in the [`queue`] and closes the limit. A path that holds the gate reads the clock and then
//! looks at the limit or the queue: whatever is queued after that also has a later tick.

mod abandon;
mod allocations;
mod calls;
mod edges;
mod exit;
pub mod given;
pub mod hooks;
#[allow(dead_code, reason = "only some CPUs have sleds")]
pub mod layout;
mod life;
mod machine_stack;
mod queue;
mod sampling;
mod scratch;
#[allow(dead_code, reason = "only some CPUs have sleds")]
pub mod sleds;
mod slow;
pub mod spans;
mod stack;
mod unwind;
mod vfork;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

pub use allocations::{is_in_recorder, with_allocations};
pub use exit::set_exiting;
pub use life::{create_key, install_hooks};
pub use sampling::for_sample;
pub use vfork::LentThread;

use crate::recorder::{Recorder, active_epoch};
use crate::site::Site;
use crate::{arch, flags, gate, process};
use fdr_ring::Record;
use fdr_ring::clock::counter;
use fdr_ring::{Owner, Writer};
use queue::Queue;
use stack::{Frame, ShadowStack, Token};

/// A thread's state. The fields that the fast path uses come first, at fixed offsets.
#[repr(C)]
struct Thread {
    /// The epoch in which the fast path may run, or [`NO_EPOCH`]: both are odd. In mid-record it is
    /// the stack pointer of the code that is recording, which is even.
    gate: AtomicUsize,
    /// What the sleds put back in the gate.
    open_epoch: Cell<usize>,
    /// Shorter calls are dropped.
    min_ticks: Cell<u64>,
    stack: ShadowStack,
    writer: Writer,
    queue: Queue,
    /// The recorder's own code is running, so events are ignored.
    is_suspended: Cell<bool>,
    given: given::Given,
    machine_stack: machine_stack::MachineStack,
    pile: unwind::Pile,
    /// Dropped events that no record mentions yet.
    unreported: Cell<u64>,
    life: life::Life,
    allocations: crate::allocations::observer::ThreadState,
}

/// Differs from every epoch, and from the 0 of no recording.
const NO_EPOCH: usize = usize::MAX;
/// With this bit beside the epoch, the gate is open for the kernel's clock, and not for the counter.
const MONOTONIC: usize = 1 << (usize::BITS - 1);

thread_local! {
    // It needs neither set-up nor a destructor, so it can be used at any time in a thread's life.
    static THREAD: Thread = const {
        Thread {
            gate: AtomicUsize::new(NO_EPOCH),
            open_epoch: Cell::new(NO_EPOCH),
            min_ticks: Cell::new(0),
            is_suspended: Cell::new(false),
            given: given::Given::new(),
            machine_stack: machine_stack::MachineStack::new(),
            pile: unwind::Pile::new(),
            stack: ShadowStack::new(),
            queue: Queue::new(),
            writer: Writer::new(),
            unreported: Cell::new(0),
            life: life::Life::new(),
            allocations: crate::allocations::observer::ThreadState::new(),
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
        if !is_short || thread.quickly(append).is_none() {
            thread.run(|recorder| thread.custom_event(recorder, None, Some(payload), here));
        }
    });
}

/// Runs `work` as the recorder's own code, unless that is what has called.
pub fn as_recorder<T>(work: impl FnOnce() -> T) -> Option<T> {
    with_thread(|thread| thread.as_recorder(work))
}

impl Thread {
    #[inline(always)]
    fn enter(&self, site: &Site, argument: Option<u64>) -> u64 {
        let epoch = gate::epoch();
        if let Some(word) = site.entry_word(epoch as u32)
            && self.is_open_in(epoch)
            && let Some(token) = self.holding(epoch, counter, |top, tick| {
                self.begin_quickly(top, tick, word, argument)
            })
        {
            return token;
        }
        Self::enter_slowly(site, argument, arch::stack_pointer())
    }

    #[inline(always)]
    fn exit(&self, token: Token) {
        let epoch = gate::epoch();
        let end = |top: Frame, tick: u64| {
            let is_plain = top.token == token && flags::is_safe(tick.wrapping_sub(top.start));
            (is_plain && self.end_quickly(top, tick)).then_some(0)
        };
        if !self.is_open_in(epoch) || self.holding(epoch, counter, end).is_none() {
            Self::exit_slowly(token);
        }
    }

    /// Runs a fast path behind a gate that is open in `epoch`. It is given the top frame and the tick.
    #[inline(always)]
    fn holding(
        &self,
        epoch: usize,
        now: impl FnOnce() -> u64,
        work: impl FnOnce(Frame, u64) -> Option<u64>,
    ) -> Option<u64> {
        self.hold();
        let tick = now();
        compiler_fence(SeqCst);
        // SAFETY: the gate was open.
        match work(unsafe { self.stack.top_unchecked() }, tick) {
            Some(result) => Some(self.release(epoch, result)),
            None => {
                self.let_go(epoch);
                None
            }
        }
    }

    /// Runs a fast path, on whichever clock the gate is open for.
    #[inline(always)]
    fn quickly(&self, work: impl FnOnce(Frame, u64) -> Option<u64>) -> Option<u64> {
        let (gate, epoch) = (self.gate.load(Relaxed), gate::epoch());
        let now = || {
            if gate == epoch {
                counter()
            } else {
                process::monotonic()
            }
        };
        (gate & !MONOTONIC == epoch && epoch != 0).then(|| self.holding(gate, now, work))?
    }

    #[inline(always)]
    fn is_open_in(&self, epoch: usize) -> bool {
        self.gate.load(Relaxed) == epoch
    }

    fn is_busy(&self) -> bool {
        self.gate.load(Relaxed) & 1 == 0
    }

    /// Takes the gate.
    #[inline(always)]
    fn hold(&self) {
        self.gate.store(arch::stack_pointer(), Relaxed);
        compiler_fence(SeqCst);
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
