//! One thread's position in the ring: appending records, and switching buffers.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::buffer::{Buffer, BufferHeader, CURSOR, REWINDS, SETTLED};
use super::slices::BufferRequest;
use super::{OpenCall, Record, Ring, ThreadSlot, Word, fence, join, record, split};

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
    /// The records from here on are the entries of the innermost open calls, and may be rewound.
    settled: Cell<usize>,
    /// The words below the cursor that do not start an event. It spares the fast path a counter.
    other_words: Cell<usize>,

    buffer: Cell<Option<Buffer<'static>>>,
    beginning: Cell<Beginning>,

    events_before: Cell<u64>,
    next_sequence: Cell<u64>,
    gap: Cell<bool>,
}

/// Where [`Writer::recover`] starts to read the buffer.
#[derive(Clone, Copy)]
struct Beginning {
    index: usize,
    tick: u64,
    /// The open calls, and one more for each exit in the buffer that closes none.
    depth: usize,
}

/// Byte offsets in a [`Writer`] and in a buffer, for assembly.
pub mod layout {
    use super::{Writer, offset_of};

    /// In the writer: the pointer to its buffer.
    pub const BASE: usize = offset_of!(Writer, base);
    /// In the writer: the index of the next word.
    pub const CURSOR: usize = offset_of!(Writer, cursor);
    /// In the writer: the index at which the fast path must stop.
    pub const LIMIT: usize = offset_of!(Writer, limit);
    /// In the writer: the tick of the last record.
    pub const LAST_TICK: usize = offset_of!(Writer, last_tick);
    /// In the writer: the index below which nothing is rewound.
    pub const SETTLED: usize = offset_of!(Writer, settled);
    /// In the writer: how many words start no event.
    pub const OTHER_WORDS: usize = offset_of!(Writer, other_words);
    /// In the buffer: the readers' copy of the cursor.
    pub const PUBLISHED_CURSOR: usize = super::CURSOR * 8;
    /// In the buffer: the readers' copy of the settled index.
    pub const PUBLISHED_SETTLED: usize = super::SETTLED * 8;
    /// In the buffer: the count of rewinds.
    pub const REWINDS: usize = super::REWINDS * 8;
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

    /// Like [`Self::fill`], for an exit.
    #[inline(always)]
    pub fn fill_and_settle(self, first: u32) {
        let (writer, end) = (self.writer, self.cursor + 1);
        self.fill(first);
        writer.settled.set(end);
    }

    /// Writes and publishes the entry whose low half is `first`.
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
        // SAFETY: `room` checked that `end <= limit`, and `base` points to `limit` words. `CURSOR` is in the header,
        // which lies below `cursor`.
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

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    /// A writer without a buffer.
    pub const fn new() -> Self {
        Self {
            base: Cell::new(ptr::null()),
            cursor: Cell::new(0),
            limit: AtomicUsize::new(0),
            origin: Cell::new(0),
            last_tick: Cell::new(0),
            settled: Cell::new(0),
            buffer: Cell::new(None),
            beginning: Cell::new(Beginning {
                index: 0,
                tick: 0,
                depth: 0,
            }),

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

    /// Lets the fast path fill the buffer. A change of buffer closes the limit.
    pub fn open_limit(&self) {
        self.limit.store(self.capacity(), Relaxed);
    }

    /// Sends the next event down the slow path. It is async-signal-safe.
    #[inline(always)]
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
            self.begin_buffer(ring, slot, stack, tick, record.words());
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

    /// Like [`Self::append`], if the record fits below the limit and needs no other.
    #[inline(always)]
    pub fn append_quickly(&self, tick: u64, record: Record) -> bool {
        let fits = self.cursor.get() + record.words() <= self.limit.load(Relaxed)
            && tick.wrapping_sub(self.last_tick.get()) <= MAX_DELTA;
        let buffer = self.buffer.get().filter(|_| fits);
        buffer
            .map(|buffer| self.put(buffer, tick, record))
            .is_some()
    }

    #[inline(always)]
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
        if !matches!(record, Record::Entry { .. }) {
            self.settled.set(end);
        }
        self.other_words
            .update(|words| words + end - start - usize::from(record.is_event()));
    }

    /// Takes back the innermost open call's entry, if nothing else has been written since.
    /// `settles` says that no earlier entry will be taken back.
    #[inline]
    pub fn rewind(&self, has_argument: bool, settles: bool) -> bool {
        let Some(Buffer { words, .. }) = self.buffer.get() else {
            return false;
        };
        let entry = self
            .cursor
            .get()
            .saturating_sub(1 + usize::from(has_argument));
        if entry < self.settled.get() {
            return false;
        }
        if settles {
            self.settled.set(entry);
        }
        words[CURSOR].store(entry as u64, Release);
        words[SETTLED].store(self.settled.get() as u64, Release);
        words[REWINDS].store(words[REWINDS].load(Relaxed).wrapping_add(1), Release);
        fence(Release);
        let (_, delta) = split(words[entry].load(Relaxed));
        self.last_tick
            .update(|tick| tick.wrapping_sub(delta.into()));
        self.other_words
            .update(|words| words - usize::from(has_argument));
        self.cursor.set(entry);
        true
    }

    /// Lets [`Self::rewind`] take back the exit that `append` appends, and then whatever it could take back before.
    /// Nothing else may be appended until then, or until [`Self::settle`].
    pub fn unsettled(&self, append: impl FnOnce()) {
        let (origin, cursor, settled) = (self.origin.get(), self.cursor.get(), self.settled.get());
        append();
        let exit = self.cursor.get().saturating_sub(1);
        let is_next = (self.origin.get(), exit) == (origin, cursor);
        self.settled.set(if is_next { settled } else { exit });
    }

    /// Makes all records so far final.
    pub fn settle(&self) {
        self.settled.set(self.cursor.get());
    }

    /// Notes that the last record is an exit that closes no call.
    pub fn note_stray_exit(&self) {
        self.beginning.update(|beginning| Beginning {
            depth: beginning.depth + 1,
            ..beginning
        });
    }

    /// Puts things right after a fast path that was cut short at any instruction. What was published
    /// counts. Returns how many calls a reader then sees open, if the buffer can go on.
    pub fn recover(&self) -> Option<usize> {
        self.close_limit();
        let words = self.buffer.get()?.words;
        let word = |index: usize| words.get(index).map_or(0, |word| word.load(Relaxed));
        let Beginning {
            mut index,
            tick,
            depth,
        } = self.beginning.get();
        let (mut state, mut events) = ((tick, depth), 0);
        let end = (word(CURSOR) as usize).clamp(index, words.len());
        while index < end {
            let (length, is_event) = record::measure(word(index));
            state = record::follow(state, word(index), word(index + 1));
            events += usize::from(is_event);
            index += length;
        }
        // It may have been a rewind.
        words[REWINDS].store(word(REWINDS).wrapping_add(1), Release);
        fence(Release);
        self.cursor.set(end);
        self.settled.set(end);
        self.other_words.set(end - events);
        self.last_tick.set(state.0);
        Some(state.1)
    }

    /// Takes the oldest free buffer. If there is none, the thread overwrites its own: one that has
    /// a buffer never loses the right to record.
    fn begin_buffer(
        &self,
        ring: &Ring<'static>,
        slot: &ThreadSlot,
        stack: &impl Stack,
        tick: u64,
        words: usize,
    ) {
        let request = BufferRequest {
            incarnation: slot.owner.incarnation,
            events: self.events(),
            words,
            depth: stack.open_calls().len(),
            own_words: self.capacity(),
        };
        let release_own = || self.finish(slot).map(|own| own.release(ring)).is_some();
        let free = ring
            .take_buffer(tick, request, release_own)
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
            previous.set_next(&next);
            previous.release(ring);
        }
        self.buffer.set(Some(next));
        self.base.set(next.words.as_ptr());
        let ended_at = self.cursor.replace(first_record);
        self.origin
            .update(|origin| origin.wrapping_add(ended_at as u32));
        self.other_words.set(first_record);
        self.settled.set(first_record);
        self.beginning.set(Beginning {
            index: first_record,
            tick,
            depth: header.depth as usize,
        });
        self.last_tick.set(tick);
    }

    /// Stops writing to the current buffer, and accounts for its events.
    fn finish(&self, slot: &ThreadSlot) -> Option<Buffer<'static>> {
        self.close_limit();
        self.events_before.set(self.events());
        let buffer = self.buffer.take()?;
        slot.set_events(self.events_before.get());
        Some(buffer)
    }

    /// The thread's events so far.
    fn events(&self) -> u64 {
        let in_buffer = self
            .buffer
            .get()
            .map_or(0, |_| self.cursor.get() - self.other_words.get());
        self.events_before.get() + in_buffer as u64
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

    /// The tick of the last record.
    #[inline(always)]
    pub fn last_tick(&self) -> u64 {
        self.last_tick.get()
    }

    /// Whether the thread owns a buffer.
    #[inline(always)]
    pub fn has_buffer(&self) -> bool {
        self.buffer.get().is_some()
    }
}
