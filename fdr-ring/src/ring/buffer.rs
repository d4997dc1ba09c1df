//! A buffer: its header, its life from one owner to the next, and copying it while it changes.
//!
//! A buffer is a sequence lock whose data only grows. Its owner changes the generation before it
//! overwrites anything, and a reader checks the generation after it has copied.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::pool::MAX_BUFFERS;
use super::{Counter, Records, Ring, Word, acquire, fence, join, record, split, store_all};

const STATE: usize = 0;
/// The index after the last whole record.
pub(super) const CURSOR: usize = 1;
/// Raised after the cursor has moved back, before anything above it is overwritten.
pub(super) const REWINDS: usize = 2;
const THREAD: usize = 3;
const INCARNATION: usize = 4;
const SEQUENCE: usize = 5;
const BASE_TICK: usize = 6;
const EVENTS_BEFORE: usize = 7;
const DEPTH: usize = 8;
const FLAGS: usize = 9;
/// The index of the owner's buffer before this one.
const PREVIOUS: usize = 10;
/// The ticket of the last trigger that needs the buffer, or 0.
pub(super) const PIN: usize = 11;
/// No rewind will go below this index.
pub(super) const SETTLED: usize = 12;
/// In a buffer that has been split, and so in its first slice: the words of a slice.
const SLICE: usize = 13;
/// Counts the releases of all pools.
const RELEASE: usize = 14;
/// One more than the index of the owner's buffer after this one, or 0.
const NEXT: usize = 15;
/// In the second slice of a buffer that was just split, until that slice is used: the link to the next buffer in the
/// stack of unused slices.
pub(super) const MORE_FRESH: usize = NEXT;
/// The words of a slice of each size, from the larger down.
pub(super) const SLICE_WORDS: [usize; 2] = [1024, 128];
const HEADER_WORDS: usize = 16;
const CALL_WORDS: usize = 3;
pub(super) const MIN_WORDS: usize = HEADER_WORDS + 4;

const PREPARING: u64 = 1;
const OWNED: u64 = 2;
const RELEASED: u64 = 3;
/// The rest of the state's low byte holds flags that do not concern a reader.
const PHASE_MASK: u64 = 0x0f;
const GENERATION_SHIFT: u32 = 8;

const FLAG_GAP: u64 = 1;

/// How many open calls a buffer of so many words can list.
pub(super) fn listable_calls(words: usize) -> usize {
    words / 4 / CALL_WORDS
}

/// A thread. Tids are reused, but an incarnation is unique in its ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// Counts from 1, in the order in which threads took their slots.
    pub incarnation: u64,
    /// In the thread's own pid namespace.
    pub pid: u32,
    /// In the thread's own pid namespace.
    pub tid: u32,
}

/// A call that was open when a buffer began.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct OpenCall {
    /// Its function.
    pub id: u32,
    /// [`Self::HAS_ARGUMENT`] and [`Self::UNTRUSTED`].
    pub flags: u32,
    /// The tick of its entry.
    pub start: u64,
    /// Valid with [`Self::HAS_ARGUMENT`].
    pub argument: u64,
}

impl OpenCall {
    /// Its entry logged an argument.
    pub const HAS_ARGUMENT: u32 = 1;
    /// Events of its thread were lost while it was open.
    pub const UNTRUSTED: u32 = 2;
}

/// What a reader needs to decode a buffer without the ones before it.
#[derive(Clone, Copy, Debug, Default)]
pub struct BufferHeader {
    /// The thread that wrote it.
    pub owner: Owner,
    /// Counts that thread's buffers from 0.
    pub sequence: u64,
    /// What the first record's delta is added to.
    pub base_tick: u64,
    /// The events in all of the owner's earlier buffers.
    pub events_before: u64,
    /// How many calls were open as it began. Not all of them need be listed.
    pub depth: u32,
    /// Entries or exits were dropped just before this buffer.
    pub gap: bool,
}

/// A whole buffer or a slice, whose owner may be writing to it.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    /// What [`Ring::buffer`] finds it by.
    pub index: usize,
    pub(super) words: &'a [Word],
}

impl<'a> Ring<'a> {
    /// The slice `s` of the whole buffer `b` has the index `b + s * buffers`.
    pub fn buffer(&self, index: usize) -> Option<Buffer<'a>> {
        let (slice, whole) = (
            index / self.pool.len(),
            self.buffers.get(index % self.pool.len())?,
        );
        let slice_words = match self.has_slices() {
            false => 0,
            true => acquire(&whole[SLICE]) as usize,
        };
        let words = match SLICE_WORDS.contains(&slice_words) {
            true => whole.chunks_exact(slice_words).nth(slice)?,
            false => Some(whole).filter(|_| slice == 0)?,
        };
        Some(Buffer { index, words })
    }

    /// The whole ones and the slices.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer<'a>> {
        (0..self.buffers.count().min(self.pool.len())).flat_map(|first| {
            (first..MAX_BUFFERS)
                .step_by(self.pool.len())
                .map_while(|index| self.buffer(index))
        })
    }

    /// How many whole buffers the ring began with.
    pub fn buffer_count(&self) -> usize {
        self.buffers.count()
    }

    /// The size of a whole buffer.
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.item_words * 8
    }

    /// The largest payload of a custom event.
    pub fn max_event_bytes(&self) -> usize {
        self.buffer_bytes() / 2
    }

    /// The newest generation. Generations count from 1 in the order in which buffers are begun.
    pub fn newest_generation(&self) -> u64 {
        acquire(self.counter(Counter::Generations))
    }

    pub(super) fn next_generation(&self) -> u64 {
        self.counter(Counter::Generations)
            .fetch_add(1, AcqRel)
            .wrapping_add(1)
    }
}

impl Buffer<'_> {
    fn word(&self, index: usize) -> u64 {
        self.words[index].load(Relaxed)
    }

    pub(super) fn is_of(&self, owner: Owner) -> bool {
        self.word(INCARNATION) == owner.incarnation
    }

    pub(super) fn set_previous(&self, index: u64) {
        self.words[PREVIOUS].store(index, Relaxed);
    }

    pub(super) fn set_next(&self, next: &Buffer) {
        self.words[NEXT].store(next.index as u64 + 1, Release);
    }

    /// Whether the owner went on to another buffer, which has been begun again since. Damage does not count.
    pub(crate) fn has_lost_its_next(&self, ring: &Ring) -> bool {
        let (incarnation, sequence) = self.place();
        let is_reused = |next: Buffer| {
            next.place() != (incarnation, sequence.wrapping_add(1))
                && acquire(&next.words[STATE]) >> GENERATION_SHIFT <= ring.newest_generation()
        };
        let next = acquire(&self.words[NEXT]).checked_sub(1);
        (next.and_then(|index| ring.buffer(index as usize))).is_some_and(is_reused)
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.words[PIN].load(Acquire) != 0
    }

    /// The owner's buffer before this one, if it survives and may hold a record of `tick`.
    pub(super) fn previous_since<'a>(&self, ring: &Ring<'a>, tick: u64) -> Option<Buffer<'a>> {
        let previous = ring.buffer(self.word(PREVIOUS) as usize)?;
        let follows = previous.word(INCARNATION) == self.word(INCARNATION)
            && previous.word(SEQUENCE).wrapping_add(1) == self.word(SEQUENCE);
        (follows && self.word(BASE_TICK) >= tick).then_some(previous)
    }

    /// Overwrites the buffer with an empty one, and returns the index of its first record.
    pub(super) fn begin(
        &self,
        generation: u64,
        header: &BufferHeader,
        calls: impl Iterator<Item = OpenCall>,
    ) -> usize {
        let words = self.words;
        words[STATE].store(generation << GENERATION_SHIFT | PREPARING, Relaxed);
        fence(Release);
        let room = listable_calls(words.len());
        let mut listed = 0;
        for (call, place) in calls
            .take(room)
            .zip(words[HEADER_WORDS..].chunks_exact(CALL_WORDS))
        {
            store_all(
                place,
                [join(call.id, call.flags), call.start, call.argument],
            );
            listed += 1;
        }
        let first_record = HEADER_WORDS + listed * CALL_WORDS;
        for (index, value) in [
            (CURSOR, first_record as u64),
            (SETTLED, first_record as u64),
            (THREAD, join(header.owner.pid, header.owner.tid)),
            (INCARNATION, header.owner.incarnation),
            (SEQUENCE, header.sequence),
            (BASE_TICK, header.base_tick),
            (EVENTS_BEFORE, header.events_before),
            (DEPTH, join(header.depth, listed as u32)),
            (FLAGS, if header.gap { FLAG_GAP } else { 0 }),
            (NEXT, 0),
        ] {
            words[index].store(value, Relaxed);
        }
        words[STATE].store(generation << GENERATION_SHIFT | OWNED, Release);
        first_record
    }

    /// Returns an owned buffer to the pool. It keeps its data until it is taken again.
    pub(super) fn release(&self, ring: &Ring) {
        if ring.has_slices() {
            let number = ring.counter(Counter::Releases).fetch_add(1, AcqRel);
            self.words[RELEASE].store(number, Relaxed);
        }
        self.words[STATE].fetch_or(RELEASED, Release);
        ring.pool_for(self.words.len()).give_back(self.index);
    }

    /// Its owner's incarnation, and its sequence number.
    pub fn place(&self) -> (u64, u64) {
        (self.word(INCARNATION), self.word(SEQUENCE))
    }

    pub(super) fn release_number(&self) -> u64 {
        self.word(RELEASE)
    }

    /// Makes unused slices of a whole buffer that the caller took.
    pub(super) fn split(&self, slice_words: usize) {
        self.words[STATE].store(PREPARING, Relaxed);
        fence(Release);
        for slice in self.words.chunks_exact(slice_words).skip(1) {
            store_all(slice, [0; HEADER_WORDS]);
        }
        self.words[SLICE].store(slice_words as u64, Release);
    }

    /// Its size, with the header.
    pub fn bytes(&self) -> usize {
        self.words.len() * 8
    }

    /// The generation of the data in the buffer, if it holds any.
    pub fn generation(&self) -> Option<u64> {
        let state = acquire(&self.words[STATE]);
        matches!(state & PHASE_MASK, OWNED | RELEASED).then_some(state >> GENERATION_SHIFT)
    }

    /// Whether a thread is writing to it.
    pub fn is_owned(&self) -> bool {
        self.words[STATE].load(Relaxed) & PHASE_MASK == OWNED
    }

    /// The owner's events up to the end of this buffer. Its owner must be dead.
    pub(super) fn events_through(&self) -> u64 {
        let (_, listed) = split(self.words[DEPTH].load(Relaxed));
        let end = (self.words[CURSOR].load(Acquire) as usize).min(self.words.len());
        let mut index = (listed as usize)
            .saturating_mul(CALL_WORDS)
            .saturating_add(HEADER_WORDS);
        let mut events = self.words[EVENTS_BEFORE].load(Relaxed);
        while index < end {
            let (words, is_event) = record::measure(self.words[index].load(Relaxed));
            index += words;
            events = events.saturating_add(is_event.into());
        }
        events
    }

    /// Copies every whole record of `generation`. Fails if that was overwritten meanwhile.
    ///
    /// A thread may rewind faster than anyone can copy. Then the copy ends with the settled records,
    /// after which there are only the entries of calls that may yet prove short.
    pub fn copy(&self, generation: u64, copy: &mut BufferCopy) -> bool {
        for is_last_attempt in [false, true] {
            if self.generation() != Some(generation) {
                break;
            }
            let rewinds = acquire(&self.words[REWINDS]);
            let settled = acquire(&self.words[SETTLED]);
            let cursor = acquire(&self.words[CURSOR]);
            let length = cursor.clamp(HEADER_WORDS as u64, self.words.len() as u64) as usize;
            // The header's other words change all the time, and mean nothing in a copy.
            copy.words.clear();
            for part in [THREAD..FLAGS + 1, HEADER_WORDS..length] {
                copy.words.resize(part.start, [0; 8]);
                let words = self.words[part].iter();
                copy.words
                    .extend(words.map(|word| word.load(Relaxed).to_le_bytes()));
            }
            copy.cursor_was_sound = cursor == length as u64;
            fence(Acquire);
            if acquire(&self.words[REWINDS]) != rewinds {
                if !is_last_attempt {
                    continue;
                }
                copy.words.truncate((settled as usize).max(HEADER_WORDS));
            }
            return self.generation() == Some(generation);
        }
        false
    }
}

/// A consistent copy of a buffer, filled by [`Buffer::copy`]. Its content is still untrusted.
#[derive(Debug, Default)]
pub struct BufferCopy {
    words: Vec<[u8; 8]>,
    cursor_was_sound: bool,
}

impl BufferCopy {
    /// Makes room and touches it, so that page faults do not slow the copy down.
    pub(crate) fn for_ring(ring: &Ring) -> Self {
        Self {
            words: vec![[0xff; 8]; ring.buffers.item_words],
            cursor_was_sound: false,
        }
    }

    /// Whether it has room for a whole buffer.
    pub(crate) fn is_for(&self, ring: &Ring) -> bool {
        self.words.capacity() >= ring.buffers.item_words
    }

    /// The header, the listed open calls and the records, unless the header makes no sense.
    pub fn parts(&self) -> Option<(BufferHeader, impl Iterator<Item = OpenCall>, Records<'_>)> {
        let word = |index: usize| u64::from_le_bytes(self.words[index]);
        let (pid, tid) = split(word(THREAD));
        let (depth, listed) = split(word(DEPTH));
        let header = BufferHeader {
            owner: Owner {
                incarnation: word(INCARNATION),
                pid,
                tid,
            },
            sequence: word(SEQUENCE),
            base_tick: word(BASE_TICK),
            events_before: word(EVENTS_BEFORE),
            depth,
            gap: word(FLAGS) & FLAG_GAP != 0,
        };
        let call_words = (listed as usize).checked_mul(CALL_WORDS)?;
        let (calls, records) = self.words[HEADER_WORDS..].split_at_checked(call_words)?;
        let calls = calls.as_chunks::<CALL_WORDS>().0.iter().map(|call| {
            let [first, start, argument] = call.map(u64::from_le_bytes);
            let (id, flags) = split(first);
            OpenCall {
                id,
                flags,
                start,
                argument,
            }
        });
        (self.cursor_was_sound && listed <= depth)
            .then(|| (header, calls, Records::new(records, header.base_tick)))
    }
}
