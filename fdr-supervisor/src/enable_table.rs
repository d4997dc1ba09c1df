//! Enables and disables functions, and logs when.
//!
//! A logged interval must cover all the time in which any process may miss an event. So disabling is logged first,
//! and enabling only once every process has been patched.

use std::collections::BTreeSet;

use fdr_ring::clock::Clock;
use fdr_ring::toggles::{Change, Field, Reason, Toggles};
use fdr_ring::{EvictedToggles, Flags, FunctionFlags, Ring};

use crate::Host;
use crate::patcher::Patcher;
use crate::procfs::RingIdentity;

/// Write access to the functions' flags, their sleds and the history of toggles. Only one may exist for a ring.
pub struct EnableTable {
    toggles: Toggles<'static>,
    flags: Flags<'static>,
    evicted: Option<EvictedToggles<'static>>,
    clock: Clock,
    patcher: Patcher,
    /// What is on again, but perhaps not yet in every process. A pause has the id 0.
    reenabling: BTreeSet<(Reason, u32)>,
}

impl EnableTable {
    /// `None` for a ring of an earlier release, whose own process switches its functions.
    pub fn new(
        ring: Ring<'static>,
        clock: Clock,
        identity: RingIdentity,
        host: Host,
    ) -> Option<Self> {
        Some(Self {
            toggles: ring.toggles()?,
            flags: ring.flags()?,
            evicted: ring.evicted_toggles(),
            clock,
            patcher: Patcher::new(ring, clock, identity, host)?,
            reenabling: BTreeSet::new(),
        })
    }

    pub fn toggles(&self) -> Toggles<'static> {
        self.toggles
    }

    pub fn flags(&self) -> Flags<'static> {
        self.flags
    }

    /// Switches every function for [`Reason::Pause`].
    pub fn set_paused(&mut self, is_paused: bool) {
        if self.flags.is_paused() != is_paused {
            self.prepare(Reason::Pause, &[0], !is_paused);
            self.toggles.set(Field::RulesFrom, u64::MAX);
            self.flags.set_paused(is_paused);
            self.patcher.announce(None);
        }
    }

    /// Switches some functions for a request or the budget. Ids that are too high for a flag stay on.
    pub fn set(&mut self, reason: Reason, ids: &[u32], is_on: bool) {
        let (flags, bit) = (self.flags, reason.bit());
        let differs = |&id: &u32| flags.get(id).is_some_and(|flags| flags.has(bit) == is_on);
        let mut ids: Vec<u32> = ids.iter().copied().filter(differs).collect();
        ids.sort_unstable();
        ids.dedup();
        if !ids.is_empty() {
            self.prepare(reason, &ids, is_on);
            for &id in &ids {
                flags.update(id, bit, FunctionFlags(if is_on { 0 } else { bit }));
            }
            self.patcher.announce(Some(ids));
        }
    }

    fn prepare(&mut self, reason: Reason, ids: &[u32], is_on: bool) {
        let keys = ids.iter().map(|&id| (reason, id));
        if is_on {
            self.toggles.set(Field::Settling, 1);
            self.reenabling.extend(keys);
        } else {
            // One that is not yet on everywhere continues its old interval.
            let new: Vec<_> = keys.filter(|key| !self.reenabling.remove(key)).collect();
            self.log_changes(new, false, self.clock.now());
        }
    }

    /// Patches the processes, and ends the intervals of the functions that are on again.
    pub fn settle(&mut self) {
        self.patcher.follow();
        if self.patcher.is_settled() && self.toggles.get(Field::Settling) != 0 {
            let (reenabled, tick) = (std::mem::take(&mut self.reenabling), self.clock.now());
            // An entry from before an interval may be paired with another call's exit after it, and seem slow.
            let has_rule = |id| self.flags.get(id).is_some_and(|it| it.rule().is_some());
            let may_mislead = reenabled.iter().any(|&(_, id)| id == 0 || has_rule(id));
            if may_mislead && !self.flags.is_paused() {
                self.toggles.set(Field::RulesFrom, tick);
            }
            self.log_changes(reenabled, true, tick);
            self.toggles.set(Field::Settling, 0);
        }
    }

    /// Like [`Self::settle`], with a search for processes that have not listed themselves. Returns [`Self::refusal`].
    pub fn settle_everywhere(&mut self) -> Option<String> {
        self.patcher.find_children();
        self.settle();
        self.refusal()
    }

    /// A warning about the processes that cannot be patched, if there are any.
    pub fn refusal(&self) -> Option<String> {
        self.patcher.refusal()
    }

    fn log_changes(&self, sorted: impl IntoIterator<Item = (Reason, u32)>, is_on: bool, tick: u64) {
        let keys: Vec<_> = sorted.into_iter().collect();
        for run in keys.chunk_by(|a, b| (a.0, a.1 + 1) == *b) {
            if let Some((evicted, old)) = self.evicted.zip(self.toggles.next_to_evict()) {
                evicted.add(old, old.reason == Reason::Budget as u32);
            }
            self.toggles.add_change(Change {
                first_id: run[0].1,
                count: run.len() as u32,
                reason: run[0].0 as u32,
                is_on,
                tick,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use fdr_ring::snapshot::{OffInterval, ToggleHistory};
    use fdr_ring::toggles::MAX_CHANGES;
    use fdr_ring::{Settings, storage};

    #[test]
    fn intervals_cover_every_moment_off_and_are_exact_until_changes_are_evicted() {
        static NOW: AtomicU64 = AtomicU64::new(0);
        let settings = Settings {
            size: 64 << 10,
            clock: Some((|| NOW.load(Relaxed), 1)),
            ..Settings::default()
        };
        let storage = storage::create(&settings, 0, 0).unwrap();
        let identity = RingIdentity::of(&storage.file).unwrap();
        let mut table =
            EnableTable::new(storage.ring, storage.clock, identity, Host::command(|_| {})).unwrap();
        let (mut random, mut is_off, mut moments) =
            (fastrand::Rng::with_seed(7), [false; 6], Vec::new());
        let (mut reader, mut streamed) = (ToggleHistory::default(), Vec::new());
        let covers = |intervals: &[OffInterval], id, tick| {
            let mut own = intervals.iter().filter(|it| [0, id].contains(&it.id));
            own.any(|it| (it.from_tick..it.to_tick).contains(&tick))
        };
        table.set(Reason::Budget, &[9, 1 << 20], false);
        table.set_paused(true);
        NOW.store(5, Relaxed);
        table.set_paused(false);
        table.settle();
        for step in 1..=3 * MAX_CHANGES {
            NOW.store(10 * step, Relaxed);
            let (id, is_on) = (random.u32(1..6), random.bool());
            table.set(Reason::Request, &[id], is_on);
            table.settle();
            is_off[id as usize] = !is_on;
            if step % 61 == 0 {
                moments.push((10 * step + 5, is_off));
                streamed.extend(reader.read(&storage.ring));
            }
        }
        streamed.extend(reader.finish(&storage.ring));
        let snapshot = ToggleHistory::default().finish(&storage.ring);
        assert!(covers(&snapshot, 8, 4));
        for (tick, is_off) in moments {
            assert!(covers(&snapshot, 9, tick) && covers(&streamed, 9, tick));
            assert!(covers(&snapshot, 1 << 20, tick));
            // A function that was never off gets no interval, however many changes are evicted.
            assert!(!covers(&snapshot, 8, tick));
            for id in 1..6 {
                assert_eq!(covers(&streamed, id, tick), is_off[id as usize]);
                assert!(covers(&snapshot, id, tick) || !is_off[id as usize]);
            }
        }
    }
}
