//! Holds the events of signal handlers that interrupted a fast path, until that is over.
//!
//! Only the slow path fills it, and no handler interrupts that. It has memory only while it holds something.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicIsize, AtomicPtr, AtomicUsize};

use fdr_ring::os;

use super::event::Event;

/// Entries and payloads may fill only the first half, which leaves a slot for each entry's exit.
const SLOTS: usize = 1 << 14;
const BYTES: usize = SLOTS * size_of::<Slot>();

/// How many events are shed between two visits to the slow path, which finds out if the handler has jumped away.
const SHED_AT_ONCE: isize = 1000;

/// Memory for queues that no thread is using, or null.
static SPARE: [AtomicPtr<Slot>; 16] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// An event and its tick. A payload takes up the slots that follow.
struct Slot(u64, Event<'static>);

fn slots_for(event: &Event) -> usize {
    match event {
        Event::Custom(_, payload) => 1 + payload.len().div_ceil(size_of::<Slot>()),
        _ => 1,
    }
}

#[repr(C)]
pub struct Queue {
    /// The fast paths read it.
    length: AtomicUsize,
    /// Null, or [`SLOTS`] of which the first `length` are filled.
    slots: Cell<*mut Slot>,
    /// Events that did not fit.
    refused: Cell<u64>,
    /// Open calls without a guard whose entries are among those.
    refused_calls: Cell<usize>,
    /// How many more events may be [shed](Self::shed), if positive; and how many that were at first.
    allowance: AtomicIsize,
    granted: Cell<isize>,

    serials: Cell<u32>,
}

impl Queue {
    #[allow(dead_code, reason = "only some CPUs have sleds")]
    pub const LENGTH: usize = offset_of!(Self, length);

    #[allow(dead_code, reason = "only x86-64's sleds shed events")]
    pub const SHEDDING: [usize; 2] = [offset_of!(Self, allowance), offset_of!(Self, refused_calls)];

    pub const fn new() -> Self {
        Self {
            length: AtomicUsize::new(0),
            slots: Cell::new(ptr::null_mut()),
            refused: Cell::new(0),
            refused_calls: Cell::new(0),
            allowance: AtomicIsize::new(0),
            granted: Cell::new(0),

            serials: Cell::new(0),
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.length.load(Relaxed) == 0
    }

    /// A number for [`Token::counted`](super::shadow_stack::Token::counted).
    pub fn next_serial(&self) -> u32 {
        self.serials.replace(self.serials.get().wrapping_add(1))
    }

    /// Whether entries are refused.
    pub fn is_full(&self) -> bool {
        self.length.load(Relaxed) >= SLOTS / 2
    }

    pub fn push(&self, event: Event, tick: u64) -> bool {
        if matches!(event, Event::Return(_)) && self.refused_calls.get() > 0 {
            self.refused_calls.update(|calls| calls - 1);
            return false;
        }
        let fits = self.fill(event, tick).is_some();
        if !fits && matches!(event, Event::Enter(frame) if frame.token.is_on_machine_stack()) {
            self.refused_calls.update(|calls| calls + 1);
        }
        fits
    }

    fn fill(&self, event: Event, tick: u64) -> Option<()> {
        let room = match event {
            Event::SpanEnd(_) | Event::Catch(_) => 0,
            Event::Exit { .. } | Event::Return(_) => SLOTS,
            _ => SLOTS / 2,
        };
        let index = self.length.load(Relaxed);
        let end = Some(index + slots_for(&event)).filter(|&end| end <= room)?;
        if self.slots.get().is_null() {
            let mut spare = SPARE.iter().map(|it| it.swap(ptr::null_mut(), Acquire));
            let mapped = || Some(os::map_private(BYTES)?.cast().as_ptr());
            self.slots
                .set(spare.find(|it| !it.is_null()).or_else(mapped)?);
        }
        // SAFETY: the slots from `index` to `end` are free, and stay put until they are drained.
        unsafe {
            let slot = self.slots.get().add(index);
            let event = match event {
                Event::Enter(frame) => Event::Enter(frame),
                Event::Exit { token } => Event::Exit { token },
                Event::Return(exit) => Event::Return(exit),
                Event::SpanEnd(_) | Event::Catch(_) => return None,
                Event::Custom(event_type, payload) => {
                    let copy = slot.add(1).cast::<u8>();
                    copy.copy_from_nonoverlapping(payload.as_ptr(), payload.len());
                    Event::Custom(event_type, std::slice::from_raw_parts(copy, payload.len()))
                }
            };
            slot.write(Slot(tick, event));
        }
        self.length.store(end, Relaxed);
        Some(())
    }

    /// Drops a handler's entry or exit without the slow path, if the queue is full. A periodic handler that takes longer
    /// than its period would never let the interrupted code go on.
    #[inline]
    pub fn shed(&self, is_entry: bool) -> bool {
        let is_shed = self.allowance.load(Relaxed) > 0
            && (is_entry || self.refused_calls.get() > 0)
            && self.allowance.fetch_sub(1, Relaxed) > 0;
        if is_shed {
            (self.refused_calls).update(|calls| {
                if is_entry {
                    calls + 1
                } else {
                    calls.saturating_sub(1)
                }
            });
        }
        is_shed
    }

    /// Ends the shedding, and returns how many events it has dropped.
    pub fn take_shed(&self) -> u64 {
        let shed = (self.granted.take() - self.allowance.swap(0, Relaxed).max(0)) as u64;
        self.refused.update(|events| events + shed);
        shed
    }

    /// Notes a dropped event for [`Self::drain`].
    pub fn refuse(&self) {
        self.refused.update(|events| events + 1);
        if self.is_full() {
            self.granted.set(SHED_AT_ONCE);
            self.allowance.store(SHED_AT_ONCE, Relaxed);
        }
    }

    /// Hands over every event, and returns how many were refused.
    pub fn drain(&self, mut record: impl FnMut(u64, Event)) -> u64 {
        let (slots, mut index) = (self.slots.replace(ptr::null_mut()), 0);
        while index < self.length.load(Relaxed) {
            // SAFETY: `fill` has written this slot.
            let Slot(tick, event) = unsafe { slots.add(index).read() };
            index += slots_for(&event);
            record(tick, event);
        }
        self.length.store(0, Relaxed);
        let keep = |it: &AtomicPtr<_>| {
            it.compare_exchange(ptr::null_mut(), slots, Release, Relaxed)
                .is_ok()
        };
        if !slots.is_null() && !SPARE.iter().any(keep) {
            // SAFETY: the mapping is ours, and nothing points into it any more.
            let _ = unsafe { rustix::mm::munmap(slots.cast(), BYTES) };
        }
        self.refused_calls.set(0);
        self.refused.take()
    }
}
