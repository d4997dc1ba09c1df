//! This process's functions that have a rule, in a form that the event path can look up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::Recorder;
use crate::ring::switches::Field;
use crate::ring::{Calibration, Ring, ThreadSlot, Trigger};
use crate::settings::{Pattern, Settings};
use crate::switches::State;

/// With this bit, an id stands for the lifetimes of a function's spans, and not for its calls.
pub const LIFETIME: u32 = 1 << 31;

const TABLE_BITS: u32 = 20;
const MAX_PROBES: usize = 256;

/// A hash table that only grows. Its untouched pages cost no memory.
pub struct Limits {
    /// A function's id in the low half, and the index of its rule in the high; or 0.
    table: Box<[AtomicU64]>,
    /// Each rule's limit.
    ticks: Vec<u64>,
}

impl Limits {
    pub fn new(settings: &Settings, clock: &Calibration) -> Self {
        let length = usize::from(!settings.rules.is_empty()) << TABLE_BITS;
        Self {
            // SAFETY: zeros are a valid atomic.
            table: unsafe { Box::new_zeroed_slice(length).assume_init() },
            ticks: settings
                .rules
                .iter()
                .map(|rule| clock.ticks(rule.limit))
                .collect(),
        }
    }

    /// No call of this many ticks or fewer is a trigger.
    pub fn safe_ticks(&self) -> u64 {
        self.ticks.iter().copied().min().unwrap_or(u64::MAX)
    }

    #[inline]
    fn probes(&self, id: u32) -> impl Iterator<Item = &AtomicU64> {
        let first = (id.wrapping_mul(0x9e37_79b9) >> (u32::BITS - TABLE_BITS)) as usize;
        (first..first + MAX_PROBES).map_while(|index| self.table.get(index % (1 << TABLE_BITS)))
    }

    fn insert(&self, id: u32, rule: usize) -> bool {
        let entry = u64::from(id) | (rule as u64) << 32;
        let take = |found: u64| (found == 0 || found as u32 == id).then_some(entry);
        self.probes(id)
            .any(|place| place.fetch_update(Relaxed, Relaxed, take).is_ok())
    }

    #[inline]
    fn rule(&self, id: u32) -> Option<u32> {
        let mut entries = self
            .probes(id)
            .map(|place| place.load(Relaxed))
            .take_while(|&entry| entry != 0);
        entries
            .find(|&entry| entry as u32 == id)
            .map(|entry| (entry >> 32) as u32)
    }
}

/// None of these locks, allocates or makes a system call.
impl Recorder {
    /// Applies the settings to the function that goes by `names`. Returns `None` if they leave it
    /// out, and else whether it has a rule, which [`Self::limit_ticks`] then knows.
    pub fn admit(&self, id: u32, names: &[&str]) -> Option<bool> {
        for (index, pattern) in self.settings.patterns().enumerate() {
            if pattern.matches_any(names) {
                self.ring.note_match(index);
            }
        }
        let rule = self.settings.strictest_rule(names);
        (self.settings.admits(names)).then(|| rule.is_some_and(|rule| self.limits.insert(id, rule)))
    }

    /// A call of the function that takes more ticks than this is a trigger.
    #[inline]
    pub fn limit_ticks(&self, id: u32) -> Option<u64> {
        self.rule(id).map(|(_, ticks)| ticks)
    }

    /// The index and the limit of the function's strictest rule. One is added only if it is that.
    #[inline]
    fn rule(&self, id: u32) -> Option<(u32, u64)> {
        match State::of(id & !LIFETIME).rule() {
            0 => {
                let index = self.limits.rule(id)?;
                Some((index, *self.limits.ticks.get(index as usize)?))
            }
            added => self.ring.switches()?.rule(added),
        }
    }

    /// Asks for a snapshot of a call that exceeded its limit. Its thread calls this right after it
    /// has written the exit record, and before it writes another.
    #[cold]
    pub fn trigger(&self, slot: &ThreadSlot, id: u32, start_tick: u64, end_tick: u64) {
        // Across a pause, the entry and the exit may be those of two calls.
        if (self.ring.switches())
            .is_some_and(|switches| start_tick < switches.get(Field::RulesFrom))
        {
            return;
        }
        let (Some((rule, _)), Some(buffer)) = (self.rule(id), slot.owned_buffer(&self.ring)) else {
            return self.ring.count_missed_triggers(1);
        };
        self.ring.trigger(&Trigger {
            owner: slot.owner,
            id: id & !LIFETIME,
            rule,
            start: start_tick,
            end: end_tick,
            buffer,
        });
    }
}

/// The patterns of the ring's settings that have matched no function so far.
pub fn unmatched_patterns(ring: &Ring) -> Vec<Pattern> {
    let settings = Settings::from_text(&ring.settings_text());
    let patterns = settings.patterns().enumerate();
    patterns
        .filter(|&(index, _)| ring.is_unmatched(index))
        .map(|(_, pattern)| pattern.clone())
        .collect()
}
