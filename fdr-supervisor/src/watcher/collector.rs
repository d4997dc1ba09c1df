//! Takes triggers off the ring's queue, copies their calls, and releases their pins.
//!
//! It polls, because a trigger may make no system call.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::overdue::Overdue;
use super::pacing::Pacer;
use super::{BATCH_WINDOW, Shared, Work};
use crate::context::Context;
use fdr_ring::clock::Clock;
use fdr_ring::{LEASE, Ring, Trigger};

use fdr_ring::snapshot::SlowCalls;

const POLL: Duration = Duration::from_millis(2);
/// Without rules, there is only the lease to renew.
const IDLE_POLL: Duration = Duration::from_millis(100);
/// How long a thread may take to finish writing its trigger, before it is taken for dead.
const HALF_WRITTEN_TIMEOUT: Duration = Duration::from_millis(500);
/// Copying a call of this size may delay others.
const LONG_COPY_BYTES: usize = 512 << 10;
const MAX_TRIGGERS_IN_SNAPSHOT: usize = 4096;
/// Copies wait for the saver in up to this much memory, or the ring's size if that is more.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// Tells the ring's threads that a watcher is alive.
pub fn renew_lease(ring: &Ring, clock: Clock) {
    ring.renew_lease(ring.lease_end(clock, LEASE));
}

struct Collector {
    ring: Ring<'static>,
    pacer: Arc<Pacer>,
    limit_ticks: Vec<u64>,
    batch_ticks: u64,
    round: u64,
    /// Since when the oldest trigger has been half written.
    stuck_since: Option<Instant>,
}

pub(super) fn run(shared: &Shared, context: Context, pacer: Arc<Pacer>) {
    let (ring, clock, mut overdue) = (context.ring, context.clock, Overdue::new(context));
    let mut charged = 0;
    let mut collector = Collector {
        pacer,
        ring,
        limit_ticks: limit_ticks(&ring),
        batch_ticks: ring.calibration().ticks(BATCH_WINDOW),
        round: 0,
        stuck_since: None,
    };
    loop {
        renew_lease(&ring, clock);
        // The supervisor's main thread may be busy with a large module.
        ring.renew_supervisor_lease(clock);
        let mut work = shared.lock();
        if work.is_ending {
            ring.close_triggers();
        }
        let mut poll = context.load.period(POLL);
        if ring.waiting_triggers() > 0 {
            poll = POLL;
            collector.collect(&mut work);
            shared.changed.notify_all();
        } else if work.is_ending {
            return;
        }
        if !collector.limit_ticks.is_empty()
            && !ring.are_triggers_closed()
            && collector.has_room(&work)
            && let calls = overdue.take()
            && !calls.is_empty()
        {
            collector.keep_all(&mut work, calls.into_iter().map(Some).collect(), true);
            shared.changed.notify_all();
        }
        drop(work);
        context.load.charge(&mut charged);
        if collector.limit_ticks.is_empty() {
            thread::park_timeout(IDLE_POLL);
            collector.limit_ticks = limit_ticks(&ring);
        } else {
            thread::park_timeout(collector.pacer.read_waits().map_or(poll, |it| it.min(poll)));
        }
    }
}

/// Each rule's limit. Rules may be added at any time.
fn limit_ticks(ring: &Ring) -> Vec<u64> {
    let (settings, clock) = (ring.settings(), ring.calibration());
    let rules = settings.rules.iter();
    rules.map(|rule| clock.ticks(rule.limit)).collect()
}

impl Collector {
    /// Whether more copies may wait for the saver.
    fn has_room(&self, work: &Work) -> bool {
        let copied: usize = work.batches.iter().map(SlowCalls::copied_buffers).sum();
        copied <= (self.ring.buffer_count()).max(MAX_WAITING_BYTES / self.ring.buffer_bytes())
    }

    fn collect(&mut self, work: &mut Work) {
        if self.has_room(work) {
            let triggers = (0..self.ring.waiting_triggers()).map_while(|_| self.next_trigger());
            let triggers = triggers.collect();
            self.keep_all(work, triggers, false);
            self.ring.release_pins();
        }
    }

    fn keep_all(&mut self, work: &mut Work, triggers: Vec<Option<Trigger>>, are_unfinished: bool) {
        let ring = self.ring;
        self.round += 1;
        let long = (LONG_COPY_BYTES / ring.buffer_bytes()).max(2);
        let is_long = (triggers.iter().flatten()).any(|it| ring.buffers_of(it).nth(long).is_some());
        let pacer = Arc::clone(&self.pacer);
        let keep_all = || {
            for trigger in triggers {
                if !trigger.is_some_and(|trigger| self.keep(work, trigger, are_unfinished)) {
                    ring.count_missed_triggers(1);
                }
            }
        };
        match is_long {
            // It takes no rest, since buffers are pinned. But what it delays is then known to be its doing.
            true => pacer.pace(|_| keep_all()),
            false => keep_all(),
        }
    }

    /// `Some(None)` is a trigger that will never be finished.
    fn next_trigger(&mut self) -> Option<Option<Trigger>> {
        let trigger = self.ring.next_trigger();
        if trigger.is_none()
            && self.stuck_since.get_or_insert_with(Instant::now).elapsed() < HALF_WRITTEN_TIMEOUT
        {
            return None;
        }
        self.stuck_since = None;
        self.ring.pass_trigger();
        Some(trigger)
    }

    fn keep(&mut self, work: &mut Work, trigger: Trigger, is_unfinished: bool) -> bool {
        if trigger.rule as usize >= self.limit_ticks.len() {
            self.limit_ticks = limit_ticks(&self.ring);
        }
        let Some(&limit_ticks) = self.limit_ticks.get(trigger.rule as usize) else {
            return false;
        };
        if !is_unfinished && self.pacer.has_caused(&trigger, limit_ticks) {
            work.self_inflicted += 1;
            return false;
        }
        let shares = |batch: &mut SlowCalls| {
            batch.are_unfinished == is_unfinished && batch.span_with(trigger.end) < self.batch_ticks
        };
        let mut batch = work.batches.pop_back_if(shares).unwrap_or_default();
        batch.are_unfinished = is_unfinished;
        let is_kept = batch.calls.len() < MAX_TRIGGERS_IN_SNAPSHOT
            && batch.add(&self.ring, trigger, limit_ticks, self.round);
        if !batch.calls.is_empty() {
            work.batches.push_back(batch);
        }
        is_kept
    }
}
