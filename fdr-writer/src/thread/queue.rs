//! Holds the events of signal handlers that interrupted the recorder, until it can take them.
//!
//! Only one thread uses a queue, but a handler may interrupt any use of it. A handler ends before
//! what it interrupted goes on, so every reserved place is filled by the time the queue is drained.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use super::stack::{Frame, Token};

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
    Custom(&'a [u8]),
}

/// An event and its tick. A payload takes up the places that follow.
pub struct Place(u64, Event<'static>);

pub type Places = [MaybeUninit<Place>; PLACES];

fn places_for(event: &Event) -> usize {
    match event {
        Event::Custom(payload) => 1 + payload.len().div_ceil(size_of::<Place>()),
        _ => 1,
    }
}

#[repr(C)]
pub struct Queue {
    length: AtomicUsize,
    places: Cell<*mut Place>,
    /// Events that did not fit.
    refused: AtomicUsize,
    serials: AtomicUsize,
}

impl Queue {
    pub const fn new() -> Self {
        Self {
            length: AtomicUsize::new(0),
            places: Cell::new(ptr::null_mut()),
            refused: AtomicUsize::new(0),
            serials: AtomicUsize::new(0),
        }
    }

    /// Empties the queue and moves it to `places`.
    ///
    /// # Safety
    /// `places` must be null, or valid and used by nothing else until the next call.
    pub unsafe fn move_to(&self, places: *mut Places) {
        self.length.store(0, Relaxed);
        self.refused.store(0, Relaxed);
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

    pub fn push(&self, event: Event, now: impl Fn() -> u64) -> bool {
        let places = self.places.get();
        let room = match event {
            _ if places.is_null() => 0,
            Event::Exit { .. } => PLACES,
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
                Event::Custom(payload) => {
                    let copy = place.add(1).cast::<u8>();
                    copy.copy_from_nonoverlapping(payload.as_ptr(), payload.len());
                    Event::Custom(std::slice::from_raw_parts(copy, payload.len()))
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
            self.refused.swap(0, Relaxed) as u64
        }
    }

    /// Hands over every event, also those that arrive meanwhile. Not for a handler that interrupted
    /// a use of the queue.
    pub fn drain(&self, mut record: impl FnMut(u64, Event)) {
        let mut index = 0;
        while !self.is_empty() {
            while index < self.length.load(Acquire) {
                // SAFETY: `push` has filled this place.
                let Place(tick, event) = unsafe { self.places.get().add(index).read() };
                index += places_for(&event);
                record(tick, event);
            }
            if self
                .length
                .compare_exchange(index, 0, SeqCst, SeqCst)
                .is_ok()
            {
                index = 0;
            }
        }
    }
}
