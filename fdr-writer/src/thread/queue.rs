//! Holds the events of signal handlers that interrupted the recorder, until it can take them.
//!
//! Only one thread uses a queue, but a handler may interrupt any use of it. A handler ends before
//! what it interrupted goes on, so every reserved place is filled by the time the queue is drained,
//! unless the handler jumps out.

use std::cell::Cell;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use fdr_format::extension::SpanEnd;

use super::stack::{Frame, Token};
use super::unwind::Return;

/// Entries and payloads may fill only the first half, which leaves a place for each entry's exit.
const PLACES: usize = 1 << 14;

/// Something to record.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The frame's start is not set yet.
    Enter(Frame),
    Exit {
        token: Token,
    },
    /// The exit of a call that has no guard.
    Return(Return),
    /// With its type, if it has one.
    Custom(Option<u16>, &'a [u8]),
    /// It is never queued.
    SpanEnd(&'a SpanEnd),
}

/// An event and its tick. A payload takes up the places that follow.
pub struct Place(u64, Event<'static>);

pub type Places = [MaybeUninit<Place>; PLACES];

fn places_for(event: &Event) -> usize {
    match event {
        Event::Custom(_, payload) => 1 + payload.len().div_ceil(size_of::<Place>()),
        _ => 1,
    }
}

#[repr(C)]
pub struct Queue {
    length: AtomicUsize,
    places: Cell<*mut Place>,
    /// Events that did not fit.
    refused: AtomicUsize,
    /// Open calls without a guard whose entries are among those.
    refused_calls: AtomicUsize,
    serials: AtomicUsize,
    /// The places that a drain has taken.
    drained: Cell<usize>,
    /// Pushes under way.
    pushing: AtomicUsize,
}

impl Queue {
    #[allow(dead_code, reason = "only some CPUs have sleds")]
    pub const LENGTH: usize = offset_of!(Self, length);

    pub const fn new() -> Self {
        Self {
            length: AtomicUsize::new(0),
            places: Cell::new(ptr::null_mut()),
            refused: AtomicUsize::new(0),
            refused_calls: AtomicUsize::new(0),
            serials: AtomicUsize::new(0),
            drained: Cell::new(0),
            pushing: AtomicUsize::new(0),
        }
    }

    /// Empties the queue and moves it to `places`.
    ///
    /// # Safety
    /// `places` must be null, or valid and used by nothing else until the next call.
    pub unsafe fn move_to(&self, places: *mut Places) {
        self.length.store(0, Relaxed);
        self.refused.store(0, Relaxed);
        self.drained.set(0);
        self.places.set(places.cast());
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.length.load(Relaxed) == 0
    }

    /// A number for [`Token::counted`], which a handler may take at any time.
    pub fn next_serial(&self) -> u32 {
        self.serials.fetch_add(1, Relaxed) as u32
    }

    /// Whether entries are refused.
    pub fn is_full(&self) -> bool {
        self.length.load(Relaxed) >= PLACES / 2
    }

    pub fn push(&self, event: Event, now: impl Fn() -> u64) -> bool {
        if matches!(event, Event::Return(_)) && self.refused_calls.load(Relaxed) > 0 {
            self.refused_calls.fetch_sub(1, Relaxed);
            return false;
        }
        self.pushing.fetch_add(1, SeqCst);
        let fits = self.fill(event, now);
        self.pushing.fetch_sub(1, SeqCst);
        if !fits && matches!(event, Event::Enter(frame) if frame.token.is_placed()) {
            self.refused_calls.fetch_add(1, Relaxed);
        }
        fits
    }

    /// Goes on after a handler has jumped out. If that left a place unfilled, the queue is lost:
    /// this returns how many places it held.
    pub fn recover(&self) -> usize {
        let lost = if self.pushing.swap(0, SeqCst) > 0 {
            self.length.swap(0, SeqCst)
        } else {
            0
        };
        if self.is_empty() {
            return lost.saturating_sub(self.drained.take());
        }
        0
    }

    fn fill(&self, event: Event, now: impl Fn() -> u64) -> bool {
        let places = self.places.get();
        let room = match event {
            _ if places.is_null() => 0,
            Event::SpanEnd(_) => 0,
            Event::Exit { .. } | Event::Return(_) => PLACES,
            _ => PLACES / 2,
        };
        // A nested handler makes the update start again, which keeps the ticks in order.
        let mut tick = 0;
        let Ok(index) = self.length.fetch_update(SeqCst, SeqCst, |length| {
            tick = now();
            Some(length + places_for(&event)).filter(|&end| end <= room)
        }) else {
            return false;
        };
        // SAFETY: the places from `index` on were just reserved, and stay put until they are drained.
        unsafe {
            let place = places.add(index);
            let event = match event {
                Event::Enter(frame) => Event::Enter(frame),
                Event::Exit { token } => Event::Exit { token },
                Event::Return(exit) => Event::Return(exit),
                Event::SpanEnd(_) => return false,
                Event::Custom(event_type, payload) => {
                    let copy = place.add(1).cast::<u8>();
                    copy.copy_from_nonoverlapping(payload.as_ptr(), payload.len());
                    Event::Custom(event_type, std::slice::from_raw_parts(copy, payload.len()))
                }
            };
            place.write(Place(tick, event));
        }
        compiler_fence(SeqCst);
        true
    }

    /// Notes a dropped event for [`Self::take_refused`].
    pub fn refuse(&self) {
        self.refused.fetch_add(1, Relaxed);
    }

    pub fn take_refused(&self) -> u64 {
        // The load spares the usual case a locked instruction.
        if self.refused.load(Relaxed) == 0 {
            0
        } else {
            self.refused_calls.store(0, Relaxed);
            self.refused.swap(0, Relaxed) as u64
        }
    }

    /// Hands over every event, also those that arrive meanwhile. Not for a handler that interrupted
    /// a use of the queue.
    pub fn drain(&self, mut record: impl FnMut(u64, Event)) {
        while !self.is_empty() {
            let mut index = self.drained.get();
            while index < self.length.load(Acquire) {
                // SAFETY: `push` has filled this place.
                let Place(tick, event) = unsafe { self.places.get().add(index).read() };
                index += places_for(&event);
                self.drained.set(index);
                compiler_fence(SeqCst);
                record(tick, event);
            }
            if self
                .length
                .compare_exchange(index, 0, SeqCst, SeqCst)
                .is_ok()
            {
                self.drained.set(0);
            }
        }
    }
}
