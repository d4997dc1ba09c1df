//! One thread's position in the ring: appending records, and switching buffers.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::buffer::{Buffer, BufferHeader, CURSOR};
use super::{OpenCall, Record, Ring, ThreadSlot, Word, join};

/// A longer step, or one backwards, takes a [`Record::Tick`].
const MAX_DELTA: u64 = i32::MAX as u64;

/// The calls that are open on a thread.
pub trait Stack {
    /// Outermost first.
    fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall>;
}

/// Appends to the buffer that a thread owns.
///
/// Whenever `limit` is not 0, `base` points to that many words of a mapping that is never unmapped.
/// The cursor is published after every record, so that a snapshot, even of a killed process, holds
/// everything up to the last one.
#[repr(C)]
pub struct Writer {
    base: Cell<*const Word>,
    cursor: Cell<usize>,
    /// Where the fast path must stop. A signal handler may close it, to 0, at any time.
    limit: AtomicUsize,
    last_tick: Cell<u64>,
    /// The sum of the cursors at which earlier buffers ended. It is never reset, and wraps.
    origin: Cell<u32>,

    buffer: Cell<Option<Buffer<'static>>>,
    /// The words below the cursor that do not start an event. It spares the fast path a counter.
    other_words: Cell<usize>,
    events_before: Cell<u64>,
    next_sequence: Cell<u64>,
    gap: Cell<bool>,
}

/// The place for a function record that needs nothing else. Nothing may be appended while it exists.
pub struct Room<'a> {
    writer: &'a Writer,
    cursor: usize,
    tick: u64,
    delta: u32,
    argument: Option<u64>,
}

impl Room<'_> {
    /// Differs for each of the thread's records, until 2^32 words have been written.
    #[inline(always)]
    pub fn position(&self) -> u32 {
        self.writer.origin.get().wrapping_add(self.cursor as u32)
    }

    /// Writes and publishes the record whose low half is `first`.
    #[inline(always)]
    pub fn fill(self, first: u32) {
        let Self {
            writer,
            cursor,
            tick,
            delta,
            argument,
        } = self;
        let (base, end) = (
            writer.base.get(),
            cursor + 1 + usize::from(argument.is_some()),
        );
        // SAFETY: `end` was within the limit, and so is the header before the cursor.
        unsafe {
            (*base.add(cursor)).store(join(first, delta), Relaxed);
            if let Some(value) = argument {
                (*base.add(cursor + 1)).store(value, Relaxed);
                writer.other_words.update(|words| words + 1);
            }
            (*base.add(CURSOR)).store(end as u64, Release);
        }
        writer.cursor.set(end);
        writer.last_tick.set(tick);
    }
}

impl Writer {
    pub const fn new() -> Self {
        Self {
            base: Cell::new(ptr::null()),
            cursor: Cell::new(0),
            limit: AtomicUsize::new(0),
            origin: Cell::new(0),
            last_tick: Cell::new(0),
            buffer: Cell::new(None),
            other_words: Cell::new(0),
            events_before: Cell::new(0),
            next_sequence: Cell::new(0),
            gap: Cell::new(false),
        }
    }

    /// The fast path: finds room below the limit for a function record and its argument.
    #[inline(always)]
    pub fn room(&self, tick: u64, argument: Option<u64>) -> Option<Room<'_>> {
        let cursor = self.cursor.get();
        if cursor + usize::from(argument.is_some()) >= self.limit.load(Relaxed) {
            return None;
        }
        let delta = tick.wrapping_sub(self.last_tick.get());
        (delta <= MAX_DELTA).then_some(Room {
            writer: self,
            cursor,
            tick,
            delta: delta as u32,
            argument,
        })
    }

    /// Lets the fast path write up to `words` more words. A change of buffer closes the limit.
    pub fn open_limit(&self, words: usize) {
        self.limit.store(
            self.capacity().min(self.cursor.get().saturating_add(words)),
            Relaxed,
        );
    }

    pub fn close_limit(&self) {
        self.limit.store(0, Relaxed);
    }

    fn capacity(&self) -> usize {
        self.buffer.get().map_or(0, |buffer| buffer.words.len())
    }

    /// Appends any record, in a new buffer if need be. `stack` is as it was before the record.
    ///
    /// Fails if the thread has no buffer and none is free, or if no buffer could hold the record.
    pub fn append(
        &self,
        ring: &Ring<'static>,
        slot: &ThreadSlot,
        stack: &impl Stack,
        tick: u64,
        record: Record,
    ) -> bool {
        let jumps = |last: u64| tick.checked_sub(last).is_none_or(|delta| delta > MAX_DELTA);
        let time_words = if jumps(self.last_tick.get()) {
            Record::Tick(tick).words()
        } else {
            0
        };
        let fits = |words| self.cursor.get() + words <= self.capacity();
        if !fits(time_words + record.words()) {
            self.switch(ring, slot, stack, tick);
        }
        let Some(buffer) = self.buffer.get().filter(|_| fits(record.words())) else {
            return false;
        };
        if jumps(self.last_tick.get()) {
            self.last_tick.set(tick);
            self.put(buffer, tick, Record::Tick(tick));
        }
        self.put(buffer, tick, record);
        true
    }

    fn put(&self, buffer: Buffer, tick: u64, record: Record) {
        let start = self.cursor.get();
        let mut end = start;
        record.encode(
            tick.wrapping_sub(self.last_tick.replace(tick)) as u32,
            |value| {
                if let Some(word) = buffer.words.get(end) {
                    word.store(value, Relaxed);
                    end += 1;
                }
            },
        );
        buffer.words[CURSOR].store(end as u64, Release);
        self.cursor.set(end);
        self.other_words
            .update(|words| words + end - start - usize::from(record.is_event()));
    }

    /// Takes the oldest free buffer. If there is none, the thread overwrites its own: one that has
    /// a buffer never loses the right to record.
    fn switch(&self, ring: &Ring<'static>, slot: &ThreadSlot, stack: &impl Stack, tick: u64) {
        let release_own = || self.finish(slot).map(|own| own.release(ring)).is_some();
        let free = ring
            .take_buffer(tick, release_own)
            .and_then(|index| ring.buffer(index));
        let Some(next) = free.or(self.buffer.get()) else {
            self.gap.set(true);
            return;
        };
        let previous = self.finish(slot);
        let calls = stack.open_calls();
        let header = BufferHeader {
            owner: slot.owner,
            sequence: self.next_sequence.replace(self.next_sequence.get() + 1),
            base_tick: tick,
            events_before: self.events_before.get(),
            depth: calls.len() as u32,
            gap: self.gap.take(),
        };
        let generation = ring.next_generation();
        let first_record = next.begin(generation, &header, calls);
        next.set_previous(slot.set_buffer(next.index, generation));
        if let (Some(previous), Some(_)) = (previous, free) {
            previous.release(ring);
        }
        self.buffer.set(Some(next));
        self.base.set(next.words.as_ptr());
        let ended_at = self.cursor.replace(first_record);
        self.origin
            .update(|origin| origin.wrapping_add(ended_at as u32));
        self.other_words.set(first_record);
        self.last_tick.set(tick);
    }

    /// Stops writing to the current buffer, and accounts for its events.
    fn finish(&self, slot: &ThreadSlot) -> Option<Buffer<'static>> {
        self.close_limit();
        let buffer = self.buffer.take()?;
        let events = self.cursor.get() - self.other_words.get();
        self.events_before.update(|before| before + events as u64);
        slot.set_events(self.events_before.get());
        Some(buffer)
    }

    /// Gives the buffer back, at the thread's end. A later record takes a new one.
    pub fn release(&self, ring: &Ring, slot: &ThreadSlot) {
        if let Some(buffer) = self.finish(slot) {
            buffer.release(ring);
        }
    }

    /// Starts over as a new thread, without touching the buffer: it is a parent's, or an old ring's.
    pub fn forget(&self) {
        self.close_limit();
        self.buffer.set(None);
        self.events_before.set(0);
        self.next_sequence.set(0);
        self.gap.set(false);
    }

    pub fn has_buffer(&self) -> bool {
        self.buffer.get().is_some()
    }
}
