//! Slow calls on their way to the watcher, and the pins that keep their buffers meanwhile.
//!
//! A trigger takes a ticket, writes it into the pin of each of its call's buffers, and fills the
//! ticket's place in a queue. The watcher copies the buffers, and clears the pins up to that ticket.
//! A pin promises nothing: whether a call is whole is judged from the copies.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::buffer::{Buffer, PIN};
use super::{Counter, Owner, Ring, Word, acquire, join, split, store_all};

pub(super) const PLACES: usize = if cfg!(loom) { 2 } else { 1024 };
pub(super) const PLACE_WORDS: usize = 8;

/// A call that took longer than its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// Its thread.
    pub owner: Owner,
    /// Its function.
    pub id: u32,
    /// Which of the settings' rules it broke.
    pub rule: u32,
    /// The tick of its entry.
    pub start: u64,
    /// The tick of its exit.
    pub end: u64,
    /// The index of the buffer that holds its exit.
    pub buffer: usize,
}

impl<'a> Ring<'a> {
    fn place(&self, ticket: u64) -> Option<&'a [Word]> {
        let index = ticket.checked_rem(self.triggers.count() as u64)?;
        self.triggers.get(index as usize)
    }

    /// Asks for a snapshot, on the thread that made the call, or counts the trigger as missed.
    pub fn trigger(&self, trigger: &Trigger) {
        let Some((ticket, place)) = self.take_ticket() else {
            return self.count_missed_triggers(1);
        };
        for buffer in self.buffers_of(trigger) {
            if !self.pin(buffer, ticket) {
                break;
            }
        }
        let Trigger {
            owner,
            id,
            rule,
            start,
            end,
            buffer,
        } = *trigger;
        let thread = join(owner.pid, owner.tid);
        store_all(
            &place[1..],
            [
                thread,
                owner.incarnation,
                join(id, rule),
                start,
                end,
                buffer as u64,
            ],
        );
        place[0].store(ticket, Release);
    }

    /// Tickets count from 1.
    fn take_ticket(&self) -> Option<(u64, &'a [Word])> {
        if self.are_triggers_closed() {
            return None;
        }
        let next = |issued: u64| {
            let waiting = issued.saturating_sub(self.counter(Counter::TicketsDone).load(Acquire));
            (waiting < self.triggers.count() as u64).then(|| issued.wrapping_add(1))
        };
        let issued = self
            .counter(Counter::Tickets)
            .fetch_update(AcqRel, Acquire, next)
            .ok()?;
        let ticket = issued.wrapping_add(1);
        Some((ticket, self.place(ticket)?))
    }

    /// The surviving buffers that hold the call, newest first. They may be overwritten at any time.
    pub fn buffers_of(&self, trigger: &Trigger) -> impl Iterator<Item = Buffer<'a>> {
        let (ring, Trigger { owner, start, .. }) = (*self, *trigger);
        let last = self
            .buffer(trigger.buffer)
            .filter(|buffer| buffer.is_of(owner));
        std::iter::successors(last, move |buffer| buffer.previous_since(&ring, start))
            .take(super::pool::MAX_BUFFERS)
    }

    /// Fails if half of the ring is pinned already.
    fn pin(&self, buffer: Buffer, ticket: u64) -> bool {
        let (pin, pinned) = (&buffer.words[PIN], self.counter(Counter::Pinned));
        if pin
            .fetch_update(Relaxed, Relaxed, |held| (held != 0).then_some(ticket))
            .is_ok()
        {
            return true;
        }
        let (words, max) = (
            buffer.words.len() as u64,
            (self.buffers.count() / 2 * self.buffers.item_words) as u64,
        );
        let one_more = |pinned: u64| pinned.checked_add(words).filter(|&sum| sum <= max);
        let has_room = pinned.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        if has_room && pin.swap(ticket, Release) != 0 {
            pinned.fetch_sub(words, Relaxed);
        }
        has_room
    }

    /// How many triggers the watcher has yet to take.
    pub fn waiting_triggers(&self) -> u64 {
        let done = acquire(self.counter(Counter::TicketsDone));
        let waiting = acquire(self.counter(Counter::Tickets)).saturating_sub(done);
        waiting.min(self.triggers.count() as u64)
    }

    /// The oldest waiting trigger, once its thread has written all of it.
    pub fn next_trigger(&self) -> Option<Trigger> {
        let ticket = self
            .counter(Counter::TicketsDone)
            .load(Relaxed)
            .wrapping_add(1);
        let place = self
            .place(ticket)
            .filter(|place| acquire(&place[0]) == ticket)?;
        let [thread, incarnation, function, start, end, buffer] =
            std::array::from_fn(|index| place[index + 1].load(Relaxed));
        let ((pid, tid), (id, rule)) = (split(thread), split(function));
        let owner = Owner {
            incarnation,
            pid,
            tid,
        };
        Some(Trigger {
            owner,
            id,
            rule,
            start,
            end,
            buffer: buffer as usize,
        })
    }

    /// Moves on from the oldest waiting trigger. Its pins stay until [`Self::release_pins`].
    pub fn pass_trigger(&self) {
        self.counter(Counter::TicketsDone).fetch_add(1, Release);
    }

    /// Clears the pins that no waiting trigger has set.
    pub fn release_pins(&self) {
        let pinned = self.counter(Counter::Pinned);
        if pinned.load(Relaxed) == 0 {
            return;
        }
        let done = self.counter(Counter::TicketsDone).load(Relaxed);
        (self.buffers()).for_each(|buffer| self.unpin(buffer, |ticket| ticket <= done));
    }

    pub(super) fn unpin(&self, buffer: Buffer, is_done: impl Fn(u64) -> bool) {
        let clear = |ticket: u64| (ticket != 0 && is_done(ticket)).then_some(0);
        if buffer.words[PIN]
            .fetch_update(AcqRel, Relaxed, clear)
            .is_ok()
        {
            self.counter(Counter::Pinned)
                .fetch_sub(buffer.words.len() as u64, Relaxed);
        }
    }

    /// Says that the triggers so far have their snapshots, or have been counted as missed.
    pub fn note_triggers_saved(&self) {
        let done = self.counter(Counter::TicketsDone).load(Relaxed);
        self.counter(Counter::TicketsSaved).store(done, Release);
    }

    /// Whether any trigger has come since [`Self::note_triggers_saved`].
    pub fn has_unsaved_triggers(&self) -> bool {
        acquire(self.counter(Counter::TicketsSaved)) != acquire(self.counter(Counter::Tickets))
    }

    /// From now on, triggers pin nothing and are only counted.
    pub fn close_triggers(&self) {
        self.counter(Counter::TriggersClosed).store(1, Relaxed);
    }

    /// Whether triggers are only counted.
    pub fn are_triggers_closed(&self) -> bool {
        self.counter(Counter::TriggersClosed).load(Relaxed) != 0
    }

    /// For a watcher that takes over from one that has ended.
    pub fn reopen_triggers(&self) {
        self.counter(Counter::TriggersClosed).store(0, Relaxed);
    }

    /// Counts triggers that get no snapshot.
    pub fn count_missed_triggers(&self, count: u64) {
        self.counter(Counter::MissedTriggers)
            .fetch_add(count, Relaxed);
    }

    /// How many triggers got no snapshot.
    pub fn missed_triggers(&self) -> u64 {
        self.counter(Counter::MissedTriggers).load(Relaxed)
    }
}
