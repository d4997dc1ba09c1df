//! A bitmap of the functions whose toggles have been evicted from the history.
//!
//! With it, a reader still trusts the calls of functions that were never off. Only the supervisor writes here.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::names::FIRST_ALLOCATED_ID;
use super::toggles::Change;
use super::{Ring, Word, acquire};

/// The tick of the latest evicted change that concerned every function.
const LAST_PAUSE: usize = 0;
const MARKS: usize = 16;
const ALLOCATED: u32 = FIRST_ALLOCATED_ID as u32;

/// The size of a region for so many of LLVM's ids, and then as many allocated ones.
pub(super) const fn words(ids: usize) -> usize {
    MARKS + 2 * ids / 16
}

// A function has two bits for the budget, above two for any other reason.
const WAS_OFF: u64 = 1;
const STAYED_OFF: u64 = 2;

/// A function that an evicted change had switched off.
pub struct Mark {
    /// 0 stands for every function.
    pub id: u32,
    /// Whether the budget switched it off, and not a command.
    pub is_for_budget: bool,
    /// Whether the last such change left it off.
    pub stayed_off: bool,
}

/// The region that says which functions the evicted toggles concerned.
#[derive(Clone, Copy)]
pub struct EvictedToggles<'a>(&'a [Word]);

impl<'a> Ring<'a> {
    /// `None` in a ring that has no such region.
    pub fn evicted_toggles(&self) -> Option<EvictedToggles<'a>> {
        (!self.evicted_toggles.is_empty()).then_some(EvictedToggles(self.evicted_toggles))
    }
}

impl EvictedToggles<'_> {
    /// How many ids of each range it has marks for.
    fn ids(self) -> u32 {
        ((self.0.len() - MARKS) * 16 / 2).min(ALLOCATED as usize) as u32
    }

    fn index(self, id: u32) -> Option<usize> {
        let index = id & !ALLOCATED;
        (index < self.ids())
            .then(|| (index + if id >= ALLOCATED { self.ids() } else { 0 }) as usize)
    }

    fn id_at(self, index: usize) -> u32 {
        let index = index as u32;
        (index.checked_sub(self.ids())).map_or(index, |rest| ALLOCATED.wrapping_add(rest))
    }

    /// Marks the functions of a change that is about to be evicted.
    pub fn add(self, change: Change, is_for_budget: bool) {
        if change.first_id == 0 {
            self.0[LAST_PAUSE].store(change.tick, Release);
        }
        let bits = WAS_OFF | if change.is_on { 0 } else { STAYED_OFF };
        let ids = change.first_id..change.first_id.saturating_add(change.count);
        for index in ids.map_while(|id| self.index(id)) {
            let word = &self.0[MARKS + index / 16];
            let shift = index % 16 * 4 + 2 * usize::from(is_for_budget);
            word.store(word.load(Relaxed) & !(3 << shift) | bits << shift, Release);
        }
    }

    pub(crate) fn last_pause(self) -> u64 {
        acquire(&self.0[LAST_PAUSE])
    }

    /// Every function that is marked, once for each reason.
    pub fn marks(self) -> impl Iterator<Item = Mark> {
        let words = self.0[MARKS..].iter().map(acquire).enumerate();
        words
            .filter(|&(_, word)| word != 0)
            .flat_map(move |(at, word)| {
                let pairs = (0..32).map(move |pair| (pair, word >> (2 * pair)));
                let marked = pairs.filter(|(_, bits)| bits & WAS_OFF != 0);
                marked.map(move |(pair, bits)| Mark {
                    id: self.id_at(at * 16 + pair / 2),
                    is_for_budget: pair % 2 == 1,
                    stayed_off: bits & STAYED_OFF != 0,
                })
            })
    }
}
