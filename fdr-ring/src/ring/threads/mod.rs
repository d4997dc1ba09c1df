//! The table of threads, and the life of a slot in it: claimed, live, then ended or reaped.
//!
//! A slot outlives its thread for as long as the thread's last buffer does. When the slot is used
//! again, its counts move to the ring's, so that no loss is forgotten.

mod exits;
mod open_calls;
mod open_wait;
mod summary;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{Counter, Owner, Ring, Word, acquire, fence, join, pack, split, store_all};
use crate::os::{Identity, ThreadName};
pub use open_calls::Position;
pub use open_wait::{Caller, OpenWait, WaitCell};
pub use summary::{Losses, Progress, ThreadSummary};

const STATE: usize = 0;
const THREAD: usize = 1;
const NAMESPACE: usize = 2;
/// The events in the buffers that the thread has finished.
const EVENTS: usize = 3;
const DROPPED: usize = 4;
const BUFFER: usize = 5;
const GENERATION: usize = 6;
/// [`ENDED_ITSELF`], or twice the newest incarnation at the `exit` or `exec` of its process, or 0.
const EXIT: usize = 7;
const NAME: usize = 8;
/// A slot of the first releases ends here, without an open wait.
pub(super) const FIRST_SLOT_WORDS: usize = 16;
/// Whole cache lines, so that no two threads share one.
pub(super) const SLOT_WORDS: usize = (FIRST_SLOT_WORDS + open_wait::WORDS).next_multiple_of(8);

/// More are used only when needed, so that searches stay short.
pub(super) const FIRST_SLOTS: u64 = 64;
/// A new thread looks at so many before it takes a slot that has never been used.
const TRIES: usize = 16;

const UNUSED: u64 = 0;
const PREPARING: u64 = 1;
const LIVE: u64 = 2;
const REAPING: u64 = 3;
const ENDED: u64 = 4;
const ENDED_ITSELF: u64 = 1;
const PHASE_MASK: u64 = 0xff;
const INCARNATION_SHIFT: u32 = 8;

/// A thread's hold on its slot.
#[derive(Clone, Copy)]
pub struct ThreadSlot<'a> {
    words: &'a [Word],
    /// The thread that it was read for.
    pub owner: Owner,
}

impl<'a> ThreadSlot<'a> {
    fn read(words: &'a [Word]) -> (Self, u64) {
        let state = acquire(&words[STATE]);
        let (pid, tid) = split(words[THREAD].load(Relaxed));
        let owner = Owner {
            incarnation: state >> INCARNATION_SHIFT,
            pid,
            tid,
        };
        (Self { words, owner }, state & PHASE_MASK)
    }

    fn state(&self, phase: u64) -> u64 {
        self.owner.incarnation << INCARNATION_SHIFT | phase
    }

    fn change(&self, from: u64, to: u64) -> bool {
        self.words[STATE]
            .compare_exchange(self.state(from), self.state(to), AcqRel, Acquire)
            .is_ok()
    }

    /// Stores the thread's new name.
    pub fn set_name(&self, name: &ThreadName) {
        store_all(&self.words[NAME..], pack(&name.0));
    }

    pub(super) fn set_events(&self, events: u64) {
        self.words[EVENTS].store(events, Release);
    }

    /// Notes the thread's new buffer, and returns the index of the one before.
    pub(super) fn set_buffer(&self, index: usize, generation: u64) -> u64 {
        let previous = self.words[BUFFER].load(Relaxed);
        store_all(&self.words[BUFFER..], [index as u64, generation]);
        previous
    }

    /// Counts events that the thread could not record.
    pub fn count_dropped(&self, events: u64) {
        self.words[DROPPED].fetch_add(events, Relaxed);
    }

    /// Marks the thread as ended. The slot stays until its last buffer is overwritten.
    pub fn end(&self) {
        let _ = self.words[EXIT].compare_exchange(0, ENDED_ITSELF, Relaxed, Relaxed);
        self.wait_cell().inspect(|cell| cell.clear());
        self.change(LIVE, ENDED);
    }

    /// Whether the thread has marked itself as ended, or has been reaped.
    pub fn has_ended(&self) -> bool {
        ![LIVE, REAPING]
            .map(|phase| self.state(phase))
            .contains(&acquire(&self.words[STATE]))
    }

    /// Undoes [`Self::end`], unless the slot has gone to another thread.
    pub fn resume(&self) -> bool {
        self.change(ENDED, LIVE)
    }

    /// The index of the buffer that the thread writes to.
    pub fn owned_buffer(&self, ring: &Ring) -> Option<usize> {
        let buffer = self.last_buffer(ring)?;
        buffer.is_owned().then_some(buffer.index)
    }

    /// The thread's last buffer, if it has not been overwritten.
    fn last_buffer<'r>(&self, ring: &Ring<'r>) -> Option<super::buffer::Buffer<'r>> {
        let buffer = ring.buffer(self.words[BUFFER].load(Relaxed) as usize)?;
        (buffer.generation() == Some(self.words[GENERATION].load(Relaxed))).then_some(buffer)
    }
}

impl<'a> Ring<'a> {
    /// How many slots may have been used.
    fn used_slots(&self) -> usize {
        match acquire(self.counter(Counter::ThreadSlotsUsed)) {
            0 => self.threads.count(),
            used => self.threads.count().min(used as usize),
        }
    }

    fn slots(&self) -> impl Iterator<Item = (ThreadSlot<'a>, u64)> {
        (0..self.used_slots()).filter_map(|index| self.threads.get(index).map(ThreadSlot::read))
    }

    fn unused_slot(&self) -> Option<(ThreadSlot<'a>, u64)> {
        let one_more = |used: u64| (used < self.threads.count() as u64).then(|| used + 1);
        let index = self
            .counter(Counter::ThreadSlotsUsed)
            .fetch_update(AcqRel, Acquire, one_more);
        self.threads.get(index.ok()? as usize).map(ThreadSlot::read)
    }

    /// Each slot once, going on from where `hand` last stopped.
    fn slots_from(&self, hand: Counter) -> impl Iterator<Item = (ThreadSlot<'a>, u64)> {
        let (hand, count) = (self.counter(hand), self.used_slots());
        let start = hand.load(Relaxed) as usize % count;
        (start..count).chain(0..start).filter_map(move |index| {
            hand.store(index as u64 + 1, Relaxed);
            self.threads.get(index).map(ThreadSlot::read)
        })
    }

    /// Gives a new thread a slot and an incarnation.
    pub fn claim_slot(&self, identity: Identity, name: &ThreadName) -> Option<ThreadSlot<'a>> {
        let take = |&(slot, phase): &(ThreadSlot, u64)| {
            let is_free = phase == UNUSED || phase == ENDED && slot.last_buffer(self).is_none();
            is_free && slot.change(phase, PREPARING)
        };
        let mut used = self.slots_from(Counter::ClaimHand);
        let (old, _) = (used.by_ref().take(TRIES).find(take))
            .or_else(|| std::iter::from_fn(|| self.unused_slot()).find(take))
            .or_else(|| used.find(take))?;
        fence(Release);
        let words = old.words;
        self.counter(Counter::RetiredEvents)
            .fetch_add(words[EVENTS].load(Relaxed), Release);
        self.count_dropped(words[DROPPED].load(Relaxed));
        let Identity {
            pid,
            tid,
            namespace,
        } = identity;
        store_all(&words[THREAD..], [join(pid, tid), namespace, 0, 0, 0, 0, 0]);
        let incarnation = self.new_incarnation();
        let slot = ThreadSlot {
            words,
            owner: Owner {
                incarnation,
                pid,
                tid,
            },
        };
        slot.set_name(name);
        slot.wait_cell().inspect(|cell| cell.reset());
        words[STATE].store(slot.state(LIVE), Release);
        Some(slot)
    }

    /// The number by which another thread can find a slot with [`Self::live_slot`].
    pub fn index_of(&self, slot: &ThreadSlot) -> usize {
        let offset = (slot.words.as_ptr().addr()).wrapping_sub(self.threads.words.as_ptr().addr());
        offset / size_of::<Word>() / self.threads.item_words.max(1)
    }

    /// The slot with an index from [`Self::index_of`], if its thread is live.
    pub fn live_slot(&self, index: usize) -> Option<ThreadSlot<'a>> {
        let (slot, phase) = ThreadSlot::read(self.threads.get(index)?);
        (phase == LIVE).then_some(slot)
    }

    /// The slot of the newest live thread of a process.
    pub fn live_slot_of(&self, pid: u32, namespace: u64) -> Option<ThreadSlot<'a>> {
        let own = self.slots().filter(|(slot, phase)| {
            *phase == LIVE
                && slot.owner.pid == pid
                && slot.words[NAMESPACE].load(Relaxed) == namespace
        });
        own.map(|(slot, _)| slot)
            .max_by_key(|it| it.owner.incarnation)
    }

    /// The incarnation of the newest thread with these ids that still has its slot.
    pub fn incarnation_of(&self, pid: u32, tid: u32) -> Option<u64> {
        let owners = self.slots().map(|(slot, _)| slot.owner);
        (owners
            .filter(|it| (it.pid, it.tid) == (pid, tid))
            .map(|it| it.incarnation))
        .max()
    }

    /// Counts events that were dropped by a thread with no slot.
    pub fn count_dropped(&self, events: u64) {
        self.counter(Counter::RetiredDrops)
            .fetch_add(events, Release);
    }

    /// Looks at up to `limit` live threads of `namespace`, and does for those that died what they
    /// would have done at their end.
    pub fn reap(&self, namespace: u64, limit: usize, is_gone: impl Fn(Owner) -> bool) {
        let live = self.slots_from(Counter::ReapHand).filter(|&(slot, phase)| {
            phase == LIVE && slot.words[NAMESPACE].load(Relaxed) == namespace
        });
        for (slot, _) in live.take(limit) {
            if is_gone(slot.owner) && slot.change(LIVE, REAPING) {
                if let Some(buffer) = slot.last_buffer(self).filter(|buffer| buffer.is_owned()) {
                    slot.set_events(buffer.events_through());
                    buffer.release(self);
                }
                slot.change(REAPING, ENDED);
            }
        }
    }

    /// A number that no thread has had.
    pub fn new_incarnation(&self) -> u64 {
        (self.counter(Counter::Incarnations).fetch_add(1, Relaxed)).wrapping_add(1)
    }

    /// The last one that was given out.
    pub fn newest_incarnation(&self) -> u64 {
        acquire(self.counter(Counter::Incarnations))
    }
}
