//! Turns the ring's toggles into the intervals in which functions were off. It only reads the ring.

use std::collections::{BTreeMap, BTreeSet};

use fdr_format::Extension;
use fdr_format::extension::OffReason;

use crate::ring::toggles::{Change, Field, MAX_CHANGES, Reason, Toggles};
use crate::ring::{EvictedToggles, Ring};

/// One reading follows the changes of this many functions in all. Older changes count as evicted.
const MAX_TOGGLED: u64 = 1 << 20;

/// A time in which a function, or with id 0 any function, may have missed events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffInterval {
    /// The function, or 0 for all.
    pub id: u32,
    /// Why it was off.
    pub reason: Reason,
    /// When it went off.
    pub from_tick: u64,
    /// `u64::MAX` if it is still off.
    pub to_tick: u64,
}

impl OffInterval {
    /// Its form in a log's tables.
    pub fn entry(&self) -> Extension<'static> {
        Extension::FunctionOff {
            id: self.id,
            reason: match self.reason {
                Reason::Request => OffReason::Request,
                Reason::Pause => OffReason::Pause,
                Reason::Budget => OffReason::Budget,
            },
            from_tick: self.from_tick,
            to_tick: self.to_tick,
        }
    }
}

/// A reader of the changes, which goes on where it left off.
#[derive(Default)]
pub struct ToggleHistory {
    position: u64,
    /// The start of each interval that has not ended.
    open: BTreeMap<(u32, Reason), u64>,
    /// Whether changes were missed, and there is no telling which functions they concerned.
    has_missed: bool,
}

impl ToggleHistory {
    /// The intervals that have ended since the last call, and the first tick of each that has begun and not ended. So
    /// a truncated log still shows which functions it lacks calls of.
    pub fn read(&mut self, ring: &Ring) -> Vec<OffInterval> {
        let Some(toggles) = ring.toggles() else {
            return Vec::new();
        };
        let before: Vec<_> = self.open.clone().into_iter().collect();
        let mut intervals = self.advance(ring, toggles);
        let begun = self.open.iter().map(|(&key, &tick)| (key, tick));
        let begun = begun.filter(|entry| before.binary_search(entry).is_err());
        intervals.extend(begun.map(|(key, tick)| interval(key, tick, tick.saturating_add(1))));
        intervals
    }

    /// All that [`Self::read`] has not given in full.
    pub fn finish(mut self, ring: &Ring) -> Vec<OffInterval> {
        let Some(toggles) = ring.toggles() else {
            return Vec::new();
        };
        // What comes on while the changes are read must be in one of the two.
        let (off, is_settling) = (off_now(ring), toggles.get(Field::Settling) != 0);
        let mut intervals = self.advance(ring, toggles);
        let unknown = (self.has_missed && is_settling).then_some((0, Reason::Request));
        // A function that was off from its first call on has no change.
        let has_ended: BTreeSet<_> = intervals.iter().map(|it| (it.id, it.reason)).collect();
        for key in off.into_iter().chain(off_now(ring)).chain(unknown) {
            if self.has_missed || !has_ended.contains(&key) {
                self.open.entry(key).or_insert(ring.calibration().tick);
            }
        }
        let open = self.open.into_iter();
        intervals.extend(open.map(|(key, tick)| interval(key, tick, u64::MAX)));
        intervals
    }

    fn advance(&mut self, ring: &Ring, toggles: Toggles) -> Vec<OffInterval> {
        let oldest = || toggles.get(Field::Changes).saturating_sub(MAX_CHANGES - 1);
        let end = toggles.get(Field::Changes);
        let mut toggled = 0;
        let mut changes: Vec<Change> = (self.position.max(oldest())..end)
            .rev()
            .map(|position| (toggles.change(position), position))
            .take_while(|&(change, position)| {
                toggled += u64::from(change.count);
                toggled <= MAX_TOGGLED && position >= oldest()
            })
            .map(|(change, _)| change)
            .collect();
        changes.reverse();

        let (first, mut intervals) = (toggles.get(Field::FirstChange), Vec::new());
        let start = end - changes.len() as u64;
        if start > self.position {
            self.open.clear();
            let evicted = ring.evicted_toggles().filter(|_| start <= oldest());
            let marks: Vec<_> = evicted
                .into_iter()
                .flat_map(EvictedToggles::marks)
                .collect();
            let last = toggles
                .change(start - 1)
                .tick
                .max(toggles.get(Field::LastEvicted));
            for mark in marks {
                let (reason, last) = match (mark.id, mark.is_for_budget) {
                    (0, _) => (
                        Reason::Pause,
                        evicted.map_or(last, EvictedToggles::last_pause),
                    ),
                    (_, true) => (Reason::Budget, last),
                    (_, false) => (Reason::Request, last),
                };
                if mark.stayed_off {
                    self.open.insert((mark.id, reason), first);
                } else {
                    intervals.push(interval((mark.id, reason), first, last));
                }
            }
            if evicted.is_none() {
                self.has_missed = true;
                intervals.push(interval((0, Reason::Request), first, last));
            }
        }
        self.position = end;
        for change in changes {
            let known = [Reason::Pause, Reason::Budget].into_iter();
            let reason = { known }.find(|&reason| reason as u32 == change.reason);
            for id in change.first_id..change.first_id.saturating_add(change.count) {
                let key = (id, reason.unwrap_or(Reason::Request));
                if change.is_on {
                    intervals.push(interval(
                        key,
                        self.open.remove(&key).unwrap_or(ring.calibration().tick),
                        change.tick,
                    ));
                } else {
                    self.open.entry(key).or_insert(change.tick);
                }
            }
        }
        intervals
    }
}

fn interval((id, reason): (u32, Reason), from_tick: u64, to_tick: u64) -> OffInterval {
    OffInterval {
        id,
        reason,
        from_tick,
        to_tick,
    }
}

fn off_now(ring: &Ring) -> Vec<(u32, Reason)> {
    let Some(flags) = ring.flags() else {
        return Vec::new();
    };
    let functions = flags.off(ring.function_ids()).flat_map(|(id, flags)| {
        let reasons = [Reason::Request, Reason::Budget].into_iter();
        reasons.filter_map(move |reason| flags.has(reason.bit()).then_some((id, reason)))
    });
    let pause = flags.is_paused().then_some((0, Reason::Pause));
    functions.chain(pause).collect()
}
