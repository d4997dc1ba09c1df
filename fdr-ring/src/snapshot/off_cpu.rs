//! Turns the changes of threads' states into intervals, and writes those as side blocks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use fdr_format::extension::{SideKind, Stretch, ThreadState};
use fdr_format::{Extension, SideWriter};

use super::tables::{Tables, preamble};
use crate::calibration::Calibration;
use crate::ring::{Delay, Owner, Ring, StateChange};

/// Says which thread of another pid namespace has these ids in the queue's.
#[derive(Clone, Copy)]
pub struct Alias {
    /// A pid and a tid, as the supervisor sees them.
    pub thread: (u32, u32),
    /// The thread in the ring.
    pub incarnation: u64,
}

impl Alias {
    /// No pid has this bit, so a reader that knows no aliases sees a thread of which nothing is known.
    const MARK: u32 = 1 << 31;

    /// Its form in the queue.
    pub fn to_change(self) -> StateChange {
        let thread = (self.thread.0 | Self::MARK, self.thread.1);
        StateChange::new(self.incarnation, thread, None)
    }

    fn of(change: &StateChange) -> Option<Self> {
        let (pid, tid) = change.thread;
        (pid & Self::MARK != 0).then_some(Self {
            thread: (pid & !Self::MARK, tid),
            incarnation: change.tick,
        })
    }
}

/// The intervals of running, blocked and preempted time in one log.
#[derive(Default)]
pub struct StateIntervals {
    position: u64,
    overwritten: u64,
    /// Each thread's last change, with the tick up to which it has been noted.
    open: BTreeMap<(u32, u32), StateChange>,
    ended: Vec<Stretch>,
    /// The ids of the threads of other namespaces, by incarnation.
    aliases: BTreeMap<u64, (u32, u32)>,
}

impl StateIntervals {
    /// Takes all that the ring has. If it is live, that includes the present moment.
    pub fn take(ring: &Ring, is_live: bool) -> Self {
        if let Some(queue) = ring.state_queue().filter(|_| is_live) {
            super::watermark::wait_for(ring, || queue.is_on().then(|| queue.watermark()));
        }
        let mut intervals = Self::default();
        intervals.drain(ring);
        intervals
    }

    /// Takes what is new, and returns whether there is anything to write.
    pub fn drain(&mut self, ring: &Ring) -> bool {
        let Some(queue) = ring.state_queue() else {
            return false;
        };
        let watermark = queue.watermark();
        let copy = queue.copy(self.position);
        self.follow(copy.positions, &copy.changes, watermark);
        self.ended.extend(copy.delays.into_iter().map(preempted));
        !self.ended.is_empty()
    }

    fn follow(&mut self, positions: Range<u64>, changes: &[StateChange], watermark: u64) {
        if positions.start > self.position {
            self.overwritten += positions.start - self.position;
            self.open.clear();
        }
        self.position = positions.end;
        for change in changes {
            if let Some(alias) = Alias::of(change) {
                self.aliases.insert(alias.incarnation, alias.thread);
                continue;
            }
            if change.thread == StateChange::EVERY_THREAD {
                self.note_all(change.tick);
                self.open.clear();
                continue;
            }
            let mut since = change.tick;
            if let Some(mut open) = self.open.remove(&change.thread) {
                self.ended.extend(advance(&mut open, change.tick));
                since = open.tick;
            }
            if change.state.is_some() {
                self.open.insert(
                    change.thread,
                    StateChange {
                        tick: since,
                        ..*change
                    },
                );
            }
        }
        self.note_all(watermark);
    }

    /// Forgets the intervals that ended before `tick`.
    pub fn keep_since(&mut self, tick: u64) {
        self.ended.retain(|it| it.end_tick >= tick);
    }

    fn note_all(&mut self, tick: u64) {
        let open = self.open.values_mut();
        self.ended
            .extend(open.filter_map(|open| advance(open, tick)));
    }

    /// Writes what has been taken of the ring's threads, and of the `sampled` ones that have no slot. `tick` must be the
    /// log's first.
    pub fn write(
        &mut self,
        ring: &Ring,
        sampled: impl Iterator<Item = Owner>,
        (clock, tick): (&Calibration, u64),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(queue) = ring.state_queue() else {
            return Ok(());
        };
        let mut owners = BTreeMap::new();
        let aliases = std::mem::take(&mut self.aliases);
        let mut add = |ids, owner: Owner| {
            let newest: &mut Owner = owners.entry(ids).or_insert(owner);
            if owner.incarnation > newest.incarnation {
                *newest = owner;
            }
        };
        sampled.for_each(|owner| add((owner.pid, owner.tid), owner));
        for thread in ring.threads() {
            let owner = thread.owner;
            let ids = match aliases.get(&owner.incarnation) {
                Some(&ids) => *self.aliases.entry(owner.incarnation).or_insert(ids),
                None if thread.namespace == queue.namespace() => (owner.pid, owner.tid),
                None => continue,
            };
            add(ids, owner);
        }
        let mut writer = SideWriter::new(&preamble(clock, Owner::default(), tick));
        let mut blocks = Vec::new();
        for mut stretch in self.ended.drain(..).filter(|it| it.end_tick > tick) {
            let (pid, tid) = (stretch.pid, stretch.tid);
            let last_tid = if stretch.is_throttled { u32::MAX } else { tid };
            for (_, owner) in owners.range((pid, tid)..=(pid, last_tid)) {
                (stretch.pid, stretch.tid) = (owner.pid, owner.tid);
                stretch.incarnation = owner.incarnation;
                stretch.start_tick = stretch.start_tick.max(tick);
                writer.add(&Extension::Stretch(stretch), &mut blocks);
                out.write_all(&blocks)?;
                blocks.clear();
            }
        }
        writer.finish(&mut blocks);
        out.write_all(&blocks)
    }

    /// Counts the changes that the log lacks, if there are any.
    pub fn add_losses(&self, ring: &Ring, tables: &mut Tables) -> io::Result<()> {
        let dropped = ring.state_queue().map_or(0, |queue| queue.dropped());
        if self.overwritten == 0 && dropped == 0 {
            return Ok(());
        }
        if dropped > 0 && ring.state_queue().is_some_and(|queue| queue.is_for_rule()) {
            tables.add(&Extension::DroppedForRule {
                kind: SideKind::Switch,
            })?;
        }
        tables.add(&Extension::Lost {
            kind: SideKind::Switch,
            overwritten: self.overwritten,
            dropped,
        })
    }
}

fn preempted(delay: Delay) -> Stretch {
    let mut stretch = Stretch::default();
    ((stretch.pid, stretch.tid), stretch.state) = (delay.thread, ThreadState::Preempted);
    stretch.start_tick = (delay.end.saturating_sub(delay.slack)).saturating_sub(delay.ticks);
    (stretch.end_tick, stretch.slack_ticks) = (delay.end, delay.slack);
    if stretch.tid == Delay::THROTTLED {
        (stretch.is_throttled, stretch.slack_ticks) = (true, delay.end - stretch.start_tick);
    }
    stretch
}

/// The part of an open interval up to `tick` that has not been noted yet.
fn advance(open: &mut StateChange, tick: u64) -> Option<Stretch> {
    let state = open.state.filter(|_| tick > open.tick)?;
    let mut stretch = Stretch::default();
    ((stretch.pid, stretch.tid), stretch.state, stretch.cpu) = (open.thread, state, open.cpu);
    (stretch.start_tick, stretch.end_tick) = (std::mem::replace(&mut open.tick, tick), tick);
    Some(stretch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::{Blocked, Running, Sleeping};

    fn change(tick: u64, tid: u32, state: Option<ThreadState>) -> StateChange {
        StateChange::new(tick, (tid, tid), state)
    }

    fn listed(intervals: &StateIntervals) -> Vec<(u64, u64, ThreadState)> {
        let ended = intervals.ended.iter();
        ended
            .map(|it| (it.start_tick, it.end_tick, it.state))
            .collect()
    }

    #[test]
    fn no_interval_spans_a_loss() {
        let mut intervals = StateIntervals::default();
        let changes = [
            change(10, 1, Some(Running)),
            change(20, 0, None),
            change(30, 1, Some(Blocked)),
        ];
        intervals.follow(0..3, &changes, 40);
        intervals.follow(8..9, &[change(70, 1, Some(Running))], 80);
        let expected = [(10, 20, Running), (30, 40, Blocked), (70, 80, Running)];
        assert_eq!(listed(&intervals), expected);
        assert_eq!(intervals.overwritten, 5);
    }

    #[test]
    fn a_reason_that_comes_late_counts_no_time_twice() {
        let mut intervals = StateIntervals::default();
        intervals.follow(0..1, &[change(10, 1, Some(Blocked))], 15);
        let changes = [change(10, 1, Some(Sleeping)), change(30, 1, None)];
        intervals.follow(1..3, &changes, 40);
        assert_eq!(listed(&intervals), [(10, 15, Blocked), (15, 30, Sleeping)]);
    }
}
