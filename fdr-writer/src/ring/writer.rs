//! One thread's position in the ring: appending records, and switching buffers.

use std::cell::Cell;
use std::ptr;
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
    limit: Cell<usize>,
    last_tick: Cell<u64>,

    buffer: Cell<Option<Buffer<'static>>>,
    /// The words below the cursor that do not start an event. It spares the fast path a counter.
    other_words: Cell<usize>,
    events_before: Cell<u64>,
    next_sequence: Cell<u64>,
    gap: Cell<bool>,
}

impl Writer {
    pub const fn new() -> Self {
        Self {
            base: Cell::new(ptr::null()),
            cursor: Cell::new(0),
            limit: Cell::new(0),
            last_tick: Cell::new(0),
            buffer: Cell::new(None),
            other_words: Cell::new(0),
            events_before: Cell::new(0),
            next_sequence: Cell::new(0),
            gap: Cell::new(false),
        }
    }

    /// The fast path: appends a function record and its argument, if they need nothing else.
    #[inline(always)]
    pub fn try_function(&self, first: u32, argument: Option<u64>, tick: u64) -> bool {
        let (base, cursor) = (self.base.get(), self.cursor.get());
        let end = cursor + 1 + usize::from(argument.is_some());
        let delta = tick.wrapping_sub(self.last_tick.get());
        if end > self.limit.get() || delta > MAX_DELTA {
            return false;
        }
        // SAFETY: `end` is within the limit, and so is the header before the cursor.
        unsafe {
            (*base.add(cursor)).store(join(first, delta as u32), Relaxed);
            if let Some(value) = argument {
                (*base.add(cursor + 1)).store(value, Relaxed);
                self.other_words.update(|words| words + 1);
            }
            (*base.add(CURSOR)).store(end as u64, Release);
        }
        self.cursor.set(end);
        self.last_tick.set(tick);
        true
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
        let time_words = if jumps(self.last_tick.get()) { Record::Tick(tick).words() } else { 0 };
        let fits = |words| self.cursor.get() + words <= self.limit.get();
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
        record.encode(tick.wrapping_sub(self.last_tick.replace(tick)) as u32, |value| {
            if let Some(word) = buffer.words.get(end) {
                word.store(value, Relaxed);
                end += 1;
            }
        });
        buffer.words[CURSOR].store(end as u64, Release);
        self.cursor.set(end);
        self.other_words.update(|words| words + end - start - usize::from(record.is_event()));
    }

    /// Takes the oldest free buffer. If there is none, the thread overwrites its own: one that has
    /// a buffer never loses the right to record.
    fn switch(&self, ring: &Ring<'static>, slot: &ThreadSlot, stack: &impl Stack, tick: u64) {
        let free = ring.take_free().and_then(|index| ring.buffer(index));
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
        slot.set_buffer(next.index, generation);
        if let (Some(previous), Some(_)) = (previous, free) {
            previous.release(ring);
        }
        self.buffer.set(Some(next));
        self.base.set(next.words.as_ptr());
        self.cursor.set(first_record);
        self.other_words.set(first_record);
        self.last_tick.set(tick);
        self.limit.set(next.words.len());
    }

    /// Stops writing to the current buffer, and accounts for its events.
    fn finish(&self, slot: &ThreadSlot) -> Option<Buffer<'static>> {
        self.limit.set(0);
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
        self.limit.set(0);
        self.buffer.set(None);
        self.events_before.set(0);
        self.next_sequence.set(0);
        self.gap.set(false);
    }

    pub fn has_buffer(&self) -> bool {
        self.limit.get() != 0
    }
}
