//! The phases region: a table of the open cycles and phases, and a queue of those that have ended.
//!
//! An open one is never overwritten, however old. The queue is in the order of ending, so what is
//! around a phase outlasts it. A record enters the queue before it leaves the table.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use fdr_format::extension::{Phase, PhaseKind};

use super::{Owner, Ring, Word, acquire, fence, join, pack, split, store_all};

/// Longer names are cut.
pub const MAX_PHASE_NAME_BYTES: usize = 56;
pub(super) const ITEM_WORDS: usize = 16;

// The first item holds counters.
const NEWEST_ID: usize = 0;
const TICKETS: usize = 1;
const DROPPED: usize = 2;
const STREAMED: usize = 8;

// A record, after the item's state.
const ID: usize = 0;
const CYCLE: usize = 1;
const THREAD: usize = 2;
const INCARNATION: usize = 3;
const START: usize = 4;
const END: usize = 5;
const SO_FAR: usize = 6;
const SHAPE: usize = 7;
const NAME: usize = 8;

const UNFINISHED: u64 = 1 << 32;
const INSIDE_PAUSE: u64 = 1 << 33;

// An item's state is `stamp << 2` and one of these. The stamp is an id in the table and a ticket in the queue.
const FREE: u64 = 0;
const WRITING: u64 = 1;
const WHOLE: u64 = 2;
const STATE_MASK: u64 = 3;

/// How many slots a thread tries, before it takes the table for full.
const PROBES: usize = 256;
/// How many places it tries, since one whose writer has died stays taken.
const TICKETS_TO_TRY: usize = 4;

/// A cycle or a phase, as the ring has it.
#[derive(Clone, Copy)]
pub struct PhaseRecord([u64; ITEM_WORDS - 1]);

impl PhaseRecord {
    /// The name is cut, and a `cycle` of 0 stands for the id that the record will get.
    pub fn new(phase: &Phase) -> Self {
        let name = &phase.name[..phase.name.len().min(MAX_PHASE_NAME_BYTES)];
        let mut words = [0; _];
        words[CYCLE] = phase.cycle;
        words[THREAD] = join(phase.pid, phase.tid);
        words[INCARNATION] = phase.incarnation;
        (words[START], words[END]) = (phase.start_tick, phase.start_tick);
        words[SO_FAR] = phase.phases_so_far;
        words[SHAPE] = phase.kind as u64
            | (name.len() as u64) << 8
            | u64::from(phase.level) << 16
            | UNFINISHED
            | if phase.inside_pause { INSIDE_PAUSE } else { 0 };
        for (word, value) in words[NAME..].iter_mut().zip(pack(name)) {
            *word = value;
        }
        Self(words)
    }

    /// Counts from 1, in the order in which cycles and phases began.
    pub fn id(&self) -> u64 {
        self.0[ID]
    }

    /// Its thread.
    pub fn owner(&self) -> Owner {
        let (pid, tid) = split(self.0[THREAD]);
        Owner {
            incarnation: self.0[INCARNATION],
            pid,
            tid,
        }
    }

    /// When it ended, or was last known to be open.
    pub fn end_tick(&self) -> u64 {
        self.0[END]
    }

    /// Says that it was still open at `tick`.
    pub(crate) fn extend_to(&mut self, tick: u64) {
        self.0[END] = self.0[END].max(tick);
    }

    /// Lends it in the log's form, unless it is damaged.
    pub(crate) fn with_phase<T>(&self, work: impl FnOnce(Phase) -> T) -> Option<T> {
        let (words, shape, owner) = (self.0, self.0[SHAPE], self.owner());
        let bytes = words.map(u64::to_le_bytes);
        let mut phase = Phase::default();
        phase.kind = PhaseKind::from_code((shape as u8).into())?;
        phase.name = bytes[NAME..]
            .as_flattened()
            .get(..usize::from((shape >> 8) as u8))?;
        (phase.pid, phase.tid, phase.incarnation) = (owner.pid, owner.tid, owner.incarnation);
        (phase.id, phase.cycle, phase.level) = (words[ID], words[CYCLE], (shape >> 16) as u16);
        (phase.start_tick, phase.end_tick) = (words[START], words[END]);
        (phase.unfinished, phase.inside_pause) =
            (shape & UNFINISHED != 0, shape & INSIDE_PAUSE != 0);
        phase.phases_so_far = words[SO_FAR];
        (phase.start_tick <= phase.end_tick).then(|| work(phase))
    }

    /// The item's record, if its state is still `state` after the copy.
    fn copy(item: &[Word], state: u64) -> Option<Self> {
        let record = Self(std::array::from_fn(|index| item[1 + index].load(Relaxed)));
        fence(Acquire);
        // Whoever finds that a record has left its slot must find it in the queue.
        (acquire(&item[0]) == state).then_some(record)
    }

    /// Fills an item that the caller has set to [`WRITING`].
    fn publish(&self, item: &[Word], stamp: u64) {
        fence(Release);
        store_all(&item[1..], self.0);
        item[0].store(stamp << 2 | WHOLE, Release);
    }
}

/// How a phase ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// When it ended.
    pub tick: u64,
    /// Without it, the tick is only the last at which the phase was known to be open.
    pub is_known: bool,
    /// As in the log's record.
    pub phases_so_far: u64,
}

/// What the queue has for a ticket.
pub enum Queued {
    /// A whole record.
    Record(PhaseRecord),
    /// Its writer has not finished.
    Awaited,
    /// A later ticket has taken its place.
    Overwritten,
}

/// The cycles and phases that were open at about one moment.
pub struct OpenPhases {
    /// In no order.
    pub records: Vec<PhaseRecord>,
    /// Any with a larger id was begun later, and what is around it may be missing from `records`.
    pub newest_id: u64,
    /// How many were just being begun.
    pub half_written: u64,
}

/// The phases region of a ring.
#[derive(Clone, Copy)]
pub struct Phases<'a> {
    ring: &'a Ring<'a>,
    /// The whole region, which begins with them.
    counters: &'a [Word],
    slots: usize,
    places: usize,
}

impl Ring<'_> {
    /// `None` in a ring that has no such region.
    pub fn phases(&self) -> Option<Phases<'_>> {
        let slots = self.phases.count() / 8;
        (slots > 0).then(|| Phases {
            ring: self,
            counters: self.phases.words,
            slots,
            places: self.phases.count() - slots - 1,
        })
    }
}

impl<'a> Phases<'a> {
    fn item(&self, index: usize) -> &'a [Word] {
        &self.counters[index * self.ring.phases.item_words..][..ITEM_WORDS]
    }

    fn slot(&self, index: usize) -> &'a [Word] {
        self.item(1 + index % self.slots)
    }

    fn place(&self, ticket: u64) -> &'a [Word] {
        self.item(1 + self.slots + (ticket % self.places as u64) as usize)
    }

    /// Puts a record in the table, and returns its slot and its id.
    pub fn open(&self, mut record: PhaseRecord) -> Option<(u32, u64)> {
        // Threads start apart, so each goes on using cache lines of its own.
        let first = (record.0[INCARNATION].wrapping_mul(8) % self.slots as u64) as usize;
        let probed = first..first + self.slots.min(PROBES);
        let take = |&index: &usize| {
            let state = &self.slot(index)[0];
            state.load(Relaxed) == FREE
                && state
                    .compare_exchange(FREE, WRITING, Acquire, Relaxed)
                    .is_ok()
        };
        let index = probed.clone().find(take).or_else(|| {
            // One a time, since each takes a search of the threads.
            let turn = (self.dropped().wrapping_add(self.tickets()) % probed.len() as u64) as usize;
            self.evict_if_orphaned(first + turn);
            probed.clone().find(take)
        })?;
        let id = self.counters[NEWEST_ID]
            .fetch_add(1, AcqRel)
            .wrapping_add(1);
        record.0[ID] = id;
        if record.0[CYCLE] == 0 {
            record.0[CYCLE] = id;
        }
        record.publish(self.slot(index), id);
        Some((index as u32, id))
    }

    /// Moves a record from the table to the queue.
    pub fn close(&self, slot: u32, id: u64, ending: Ending) {
        let (slot, state) = (self.slot(slot as usize), id << 2 | WHOLE);
        // A late destructor's thread counts as ended, so its slot may have been taken away.
        let Some(mut record) = PhaseRecord::copy(slot, state) else {
            return;
        };
        (record.0[END], record.0[SO_FAR]) = (ending.tick, ending.phases_so_far);
        if ending.is_known {
            record.0[SHAPE] &= !UNFINISHED;
        }
        self.enqueue(&record);
        let _ = slot[0].compare_exchange(state, FREE, Release, Relaxed);
    }

    /// Frees a slot whose thread has ended. The record goes to the queue, unfinished.
    fn evict_if_orphaned(&self, index: usize) {
        let slot = self.slot(index);
        let state = acquire(&slot[0]);
        let Some(record) = PhaseRecord::copy(slot, state).filter(|_| state & STATE_MASK == WHOLE)
        else {
            return;
        };
        let is_alive = self
            .ring
            .threads()
            .any(|thread| thread.is_live && thread.owner == record.owner());
        if !is_alive
            && slot[0]
                .compare_exchange(state, WRITING, Acquire, Relaxed)
                .is_ok()
        {
            self.enqueue(&record);
            slot[0].store(FREE, Release);
        }
    }

    /// If this fails, the missing id tells of the loss.
    fn enqueue(&self, record: &PhaseRecord) {
        for _ in 0..TICKETS_TO_TRY {
            let ticket = self.counters[TICKETS].fetch_add(1, AcqRel);
            let is_ahead = || {
                ticket.saturating_sub(self.counters[STREAMED].load(Acquire)) >= self.places as u64
            };
            if self.ring.is_streamed() && is_ahead() {
                self.ring.wait_for_stream(is_ahead);
            }
            let place = self.place(ticket);
            let take = |state: u64| {
                (state & STATE_MASK != WRITING && state >> 2 <= ticket)
                    .then_some(ticket << 2 | WRITING)
            };
            if place[0].fetch_update(Acquire, Relaxed, take).is_ok() {
                return record.publish(place, ticket);
            }
        }
    }

    /// Counts one that could not be recorded.
    pub fn count_dropped(&self) {
        self.counters[DROPPED].fetch_add(1, Relaxed);
    }

    /// How many could not be recorded.
    pub fn dropped(&self) -> u64 {
        self.counters[DROPPED].load(Relaxed)
    }

    /// How many tickets have been taken.
    fn tickets(&self) -> u64 {
        acquire(&self.counters[TICKETS])
    }

    /// The tickets whose records the queue may still hold.
    pub(crate) fn held_tickets(&self) -> std::ops::Range<u64> {
        let end = self.tickets();
        end.saturating_sub(self.places as u64)..end
    }

    /// Copies the record that has this ticket.
    pub fn queued(&self, ticket: u64) -> Queued {
        let place = self.place(ticket);
        match acquire(&place[0]) {
            state if state == ticket << 2 | WHOLE => {
                PhaseRecord::copy(place, state).map_or(Queued::Overwritten, Queued::Record)
            }
            state if state >> 2 > ticket => Queued::Overwritten,
            _ => Queued::Awaited,
        }
    }

    /// Lets the places of all earlier tickets be used again, though there is a stream.
    pub(crate) fn set_streamed(&self, ticket: u64) {
        self.counters[STREAMED].store(ticket, Release);
    }

    /// Copies the table. Read the queue afterwards, for those that end meanwhile.
    pub(crate) fn open_phases(&self) -> OpenPhases {
        let newest_id = acquire(&self.counters[NEWEST_ID]);
        let mut open = OpenPhases {
            records: Vec::new(),
            newest_id,
            half_written: 0,
        };
        // Even reading would allocate the pages of a table that was never used.
        for index in (0..self.slots).take_while(|_| newest_id > 0) {
            let slot = self.slot(index);
            match acquire(&slot[0]) {
                WRITING => open.half_written += 1,
                state if state & STATE_MASK == WHOLE && state >> 2 <= newest_id => {
                    open.records.extend(PhaseRecord::copy(slot, state));
                }
                _ => {}
            }
        }
        open
    }
}
