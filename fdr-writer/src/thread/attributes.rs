//! A thread's name and signal stack. Under `fdr record`, interposers report them, so the kernel need not be asked.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use fdr_ring::{Ring, ThreadName, ThreadSlot, os};

use super::{Thread, with_thread};
use crate::state::recorder;
use crate::sys::process;

/// The kernel keeps 15 bytes.
pub type Name = [u8; 16];

pub(super) struct Attributes {
    /// Zeros for the process's name. Another thread may set it.
    name: [AtomicU64; 2],
    /// The index of the thread's slot and its incarnation, for whoever names it.
    slot: (AtomicUsize, AtomicU64),
    signal_stack: Cell<(usize, usize)>,
}

impl Attributes {
    pub const fn new() -> Self {
        Self {
            name: [const { AtomicU64::new(0) }; _],
            slot: (AtomicUsize::new(0), AtomicU64::new(0)),
            signal_stack: Cell::new((0, 0)),
        }
    }

    fn own_name(&self) -> Option<Name> {
        let [low, high] = self
            .name
            .each_ref()
            .map(|word| u128::from(word.load(Relaxed)));
        Some(low | high << 64)
            .filter(|&name| name != 0)
            .map(u128::to_le_bytes)
    }

    fn set_name(&self, name: Name) {
        let name = u128::from_le_bytes(name);
        self.name[0].store(name as u64, Relaxed);
        self.name[1].store((name >> 64) as u64, Relaxed);
        // With the fence in `publish_slot`, either this sees the slot or that sees the name.
        fence(SeqCst);
        let recorder = recorder::active().filter(|_| process::is_interposed());
        if let Some(slot) = recorder.and_then(|it| it.ring.live_slot(self.slot.0.load(Relaxed)))
            && slot.owner.incarnation == self.slot.1.load(Relaxed)
            && slot.owner.pid == std::process::id()
        {
            slot.set_name(&self.name());
        }
    }

    /// Has later names go to `slot` at once, so that they survive a crash.
    pub fn publish_slot(&self, ring: &Ring, slot: &ThreadSlot) {
        self.slot.0.store(ring.index_of(slot), Relaxed);
        self.slot.1.store(slot.owner.incarnation, Relaxed);
        fence(SeqCst);
        if process::is_interposed() {
            slot.set_name(&self.name());
        }
    }

    pub fn name(&self) -> ThreadName {
        match self.own_name() {
            _ if !process::is_interposed() => os::thread_name(),
            Some(name) => ThreadName(std::array::from_fn(|at| name.get(at).copied().unwrap_or(0))),
            None => process::name(),
        }
    }

    pub fn signal_stack(&self) -> Range<usize> {
        match self.signal_stack.get() {
            _ if !process::is_interposed() => os::signal_stack(),
            (start, end) => start..end,
        }
    }
}

/// The calling thread's name, which its new threads inherit, unless it has the process's.
pub fn own_name() -> Option<Name> {
    with_thread(|thread| thread.attributes.own_name())
}

/// Notes the name that the calling thread has begun with, unless its creator has already given it another.
pub fn inherit_name(name: Name) {
    if own_name().is_none() {
        set_own_name(name);
    }
}

/// Notes the calling thread's new name.
pub fn set_own_name(name: Name) {
    with_thread(|thread| thread.attributes.set_name(name));
}

/// Notes any thread's new name.
///
/// # Safety
/// `other` must be a thread that has not been joined, nor has ended while detached.
pub unsafe fn set_name_of(other: libc::pthread_t, name: Name) {
    // SAFETY: the call has no arguments.
    let distance = (other as usize).wrapping_sub(unsafe { libc::pthread_self() } as usize);
    if distance == 0 {
        set_own_name(name);
    } else if super::THREAD_OFFSET.load(Relaxed) != 0 {
        let address = with_thread(|own| std::ptr::from_ref(own).addr()).wrapping_add(distance);
        let thread = std::ptr::with_exposed_provenance::<Thread>(address);
        // SAFETY: with a fixed offset, our thread-locals are at one distance from each thread's control block,
        // and last as long as that. Only the atomics are touched.
        unsafe { (*thread).attributes.set_name(name) };
    }
}

/// Notes where the calling thread's signal stack now is.
pub fn set_signal_stack(stack: Range<usize>) {
    with_thread(|thread| thread.attributes.signal_stack.set((stack.start, stack.end)));
}
