//! Finds the calls that are still open long after their rules' limits.
//!
//! A call that one search does not see began after it, so it cannot be overdue before a [`GRACE`] has passed. All
//! threads are therefore searched only that often, and in between only those on which a call has come due.

use std::collections::HashMap;
use std::time::Duration;

use fdr_ring::toggles::{Field, MAX_CHANGES};
use fdr_ring::{BufferCopy, FunctionFlags, Owner, Position, Ring, ThreadSlot, Trigger};

use crate::context::Context;
use crate::namespaces::Namespaces;
use crate::procfs::Stat;

/// How long after its limit a call that has not ended gets its snapshot.
const GRACE: Duration = Duration::from_secs(1);

/// A thread, as it was last seen.
struct Watched {
    slot: ThreadSlot<'static>,
    position: Position,
    /// The id and the start of each open call, outermost first.
    open: Vec<(u32, u64)>,
    /// Those of them that have been reported.
    reported: Vec<(u32, u64)>,
    /// When the next of the others comes due.
    due: u64,
}

pub struct Overdue {
    context: Context,
    namespaces: Namespaces<'static>,
    threads: HashMap<Owner, Watched>,
    copy: BufferCopy,
    next_search: u64,
    next_due: u64,
}

/// The index of the rule for the calls of a function.
fn rule_of(ring: &Ring, id: u32) -> Option<usize> {
    let flags = ring.flags()?.get(id)?;
    flags.rule().filter(|_| !flags.has(FunctionFlags::SPAN))
}

/// Whether the function was switched off during this call, whose exit may thus have no record.
fn went_off(ring: &Ring, (id, start): (u32, u64)) -> bool {
    ring.toggles().is_some_and(|toggles| {
        let end = toggles.get(Field::Changes);
        let mut changes = (end.saturating_sub(MAX_CHANGES - 1)..end).map(|it| toggles.change(it));
        // A change is logged before the sleds follow it, so a call may begin just after it and still lose its exit.
        let from = start.saturating_sub(ring.calibration().ticks(GRACE));
        changes.any(|it| !it.is_on && it.tick >= from && id.wrapping_sub(it.first_id) < it.count)
    })
}

impl Overdue {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            namespaces: context.namespaces(),
            threads: HashMap::new(),
            copy: BufferCopy::default(),
            next_search: 0,
            next_due: u64::MAX,
        }
    }

    /// The calls that have become overdue, each once. They end at the present tick.
    pub fn take(&mut self) -> Vec<Trigger> {
        let (ring, now) = (self.context.ring, self.context.clock.now());
        let mut found = Vec::new();
        if now < self.next_search.min(self.next_due) {
            return found;
        }
        let grace = ring.calibration().ticks(GRACE);
        if now >= self.next_search {
            self.next_search = now.saturating_add(grace);
            let mut before = std::mem::take(&mut self.threads);
            for slot in ring.live_slots() {
                let known = before.remove(&slot.owner);
                let thread = known.or_else(|| Watched::new(&ring, slot, &mut self.copy));
                // A rule may be new, so each is looked at.
                (self.threads).extend(thread.map(|it| (slot.owner, Watched { due: 0, ..it })));
            }
        }
        for thread in self.threads.values_mut().filter(|it| it.due <= now) {
            thread.check(self.context, grace, &mut self.copy, &mut found);
        }
        self.next_due = (self.threads.values().map(|it| it.due).min()).unwrap_or(u64::MAX);
        if !found.is_empty() {
            // A thread that was killed leaves its calls open.
            let ids: HashMap<_, _> = (self.namespaces.threads().into_iter())
                .map(|(thread, ids)| (thread.owner, ids))
                .collect();
            found.retain(|call| {
                let stat = |(pid, tid): &(u32, u32)| Stat::of(format_args!("{pid}/task/{tid}"));
                let state = ids
                    .get(&call.owner)
                    .and_then(stat)
                    .and_then(|it| it.state());
                state.is_some_and(|state| !matches!(state, 'Z' | 'X'))
            });
        }
        found
    }
}

impl Watched {
    fn new(ring: &Ring, slot: ThreadSlot<'static>, copy: &mut BufferCopy) -> Option<Self> {
        let position = slot.position(ring)?;
        Some(Self {
            slot,
            position,
            open: position.open_calls(ring, copy)?,
            reported: Vec::new(),
            due: 0,
        })
    }

    /// Adds the calls that are overdue to `found`, and works out when the next one is.
    fn check(
        &mut self,
        context: Context,
        grace: u64,
        copy: &mut BufferCopy,
        found: &mut Vec<Trigger>,
    ) {
        let (ring, before) = (context.ring, context.clock.now());
        self.due = u64::MAX;
        let (Some(flags), Some(position)) = (ring.flags(), self.slot.position(&ring)) else {
            return;
        };
        if position != self.position {
            let Some(open) = position.open_calls(&ring, copy) else {
                return;
            };
            (self.position, self.open) = (position, open);
            self.reported.retain(|call| self.open.contains(call));
        }
        // Across a pause, a call may have lost its exit.
        let trusted_from = ring.toggles().map_or(0, |it| it.get(Field::RulesFrom));
        let open = self.open.iter().enumerate();
        for (depth, &(id, start)) in open.filter(|(_, it)| it.1 >= trusted_from) {
            let Some(rule) = rule_of(&ring, id).filter(|_| !self.reported.contains(&(id, start)))
            else {
                continue;
            };
            let due = start
                .saturating_add(flags.limit(rule))
                .saturating_add(grace);
            if due > before {
                self.due = self.due.min(due);
            } else if !self.slot.has_ended() {
                self.reported.push((id, start));
                // After a tail call, only the callee's exit ends the call.
                let callees = &self.open[depth + 1..];
                if !callees.is_empty()
                    && callees.iter().all(|&call| went_off(&ring, call))
                    && context.names.has_tail_call(id)
                {
                    continue;
                }
                found.push(Trigger {
                    owner: self.slot.owner,
                    id,
                    rule: rule as u32,
                    start,
                    end: context.clock.now(),
                    buffer: position.buffer,
                });
            }
        }
    }
}
