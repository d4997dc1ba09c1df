//! What readers see of the threads: their names, their losses, and how far they have written.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{DROPPED, ENDED, EVENTS, LIVE, NAME, NAMESPACE, STATE};
use crate::os::ThreadName;
use crate::ring::buffer::CURSOR;
use crate::ring::{Counter, Owner, Ring, acquire, fence};

/// Events that a log lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Recorded, and then overwritten.
    pub overwritten: u64,
    /// Never recorded.
    pub dropped: u64,
}

/// A slot, as a snapshot sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadSummary {
    /// Its ids.
    pub owner: Owner,
    /// The pid namespace in which its ids hold.
    pub namespace: u64,
    /// Its name, as it last stored it.
    pub name: ThreadName,
    /// Whether it has neither ended nor been reaped.
    pub is_live: bool,
    /// Whether its last buffer survives.
    pub has_buffer: bool,
    /// What is lost if none of the thread's finished buffers reaches the log.
    pub potential_losses: Losses,
    /// The index of its slot.
    pub slot: usize,
}

/// Where a live thread is writing. It changes with each record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    /// The index of its buffer.
    pub buffer: usize,
    generation: u64,
    cursor: u64,
    /// Its process.
    pub pid: u32,
    /// The pid namespace in which its ids hold.
    pub namespace: u64,
}

impl Ring<'_> {
    /// The losses of threads that no longer have a slot.
    pub(crate) fn retired_losses(&self) -> Losses {
        Losses {
            overwritten: acquire(self.counter(Counter::RetiredEvents)),
            dropped: acquire(self.counter(Counter::RetiredDrops)),
        }
    }

    /// Where each live thread is writing.
    pub fn progress(&self) -> impl Iterator<Item = Progress> {
        self.slots()
            .filter(|&(_, phase)| phase == LIVE)
            .filter_map(|(slot, _)| {
                let buffer = slot.last_buffer(self)?;
                Some(Progress {
                    buffer: buffer.index,
                    generation: buffer.generation()?,
                    cursor: buffer.words[CURSOR].load(Relaxed),
                    pid: slot.owner.pid,
                    namespace: slot.words[NAMESPACE].load(Relaxed),
                })
            })
    }

    /// Every thread that has a slot, live or ended.
    pub fn threads(&self) -> impl Iterator<Item = ThreadSummary> {
        self.slots()
            .filter(|(_, phase)| (LIVE..=ENDED).contains(phase))
            .filter_map(|(slot, phase)| {
                let word = |index: usize| slot.words[index].load(Relaxed);
                let mut name = ThreadName::default();
                for (index, bytes) in name.0.as_chunks_mut().0.iter_mut().enumerate() {
                    *bytes = word(NAME + index).to_le_bytes();
                }
                let summary = ThreadSummary {
                    owner: slot.owner,
                    namespace: word(NAMESPACE),
                    name,
                    slot: self.index_of(&slot),
                    is_live: phase == LIVE,
                    has_buffer: slot.last_buffer(self).is_some(),
                    potential_losses: Losses {
                        overwritten: word(EVENTS),
                        dropped: word(DROPPED),
                    },
                };
                fence(Acquire);
                (slot.state(LIVE)..=slot.state(ENDED))
                    .contains(&word(STATE))
                    .then_some(summary)
            })
    }
}
