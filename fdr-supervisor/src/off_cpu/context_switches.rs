//! Merges the CPUs' context switches, and puts them on the recorder's clock.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::Source;
use super::perf::{ContextSwitch, CpuQueue};
use super::proc::{self, SchedStat};
use crate::context::Context;
use crate::load::Load;
use crate::perf_set::Target;
use fdr_ring::clock::{Clock, tick_between};
use fdr_ring::{Ring, StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(5);
/// After a round with this many switches the next comes sooner, lest the kernel's queues fill up.
const MANY_SWITCHES: usize = 1000;
const SHORT_PERIOD: Duration = Duration::from_millis(1);
/// One round looks up the wait reasons of so many blocked threads in `/proc`, and the run delays of as many.
const MAX_LOOKUPS: usize = 32;

/// A thread's `schedstat`, read between the ticks `blocked` and `read_at`.
struct Sleeper {
    blocked: u64,
    schedstat: SchedStat,
    read_at: u64,
}

pub struct ContextSwitches {
    ring: Ring<'static>,
    clock: Clock,
    load: &'static Load,
    cpus: Vec<CpuQueue>,
    /// The start of the last round, as a tick and in nanoseconds. All before it has been pushed.
    last: (u64, u64),
    pending: Vec<ContextSwitch>,
    /// Up to this time some switches may be missing, so that the others prove nothing.
    gap_end: u64,
    /// The blocked threads whose reason has not been looked up, and the ticks at which they blocked.
    newly_blocked: HashMap<(u32, u32), u64>,
    /// The reasons that the last round found, each with the time of the lookup. One holds only if its thread had not
    /// run by then.
    wait_reasons: HashMap<(u32, u32), (StateChange, u64)>,
    /// For the threads that were looked up and have not run since.
    sleepers: HashMap<(u32, u32), Sleeper>,
    /// The live threads that the kernel has reported, if there may be others.
    reported: Option<HashSet<(u32, u32)>>,
}

impl ContextSwitches {
    pub fn open(context: Context, target: &Target, max_bytes: usize) -> io::Result<Self> {
        let Context {
            ring, clock, load, ..
        } = context;
        let target = target.within_limit(proc::possible_cpus()?.len());
        let mut cpus = CpuQueue::open_all(&target, max_bytes)?;
        // Until the last CPU had its queue, switches went missing.
        for cpu in &mut cpus {
            cpu.read(&mut Vec::new());
        }
        let mut switches = Self {
            ring,
            clock,
            load,
            cpus,
            last: clock.with_monotonic(),
            pending: Vec::new(),
            gap_end: 0,
            newly_blocked: HashMap::new(),
            wait_reasons: HashMap::new(),
            sleepers: HashMap::new(),
            reported: None,
        };
        if let Target::Threads(threads) = target {
            // A thread that waits now may make no switch for a long time.
            for &thread in &threads {
                let nanoseconds = Clock::Monotonic.now();
                if let Some((_, true)) = proc::switch_count_and_is_waiting(thread) {
                    let (state, cpu) = (Some(ThreadState::Blocked), None);
                    switches.pending.push(ContextSwitch {
                        nanoseconds,
                        thread,
                        state,
                        cpu,
                    });
                }
            }
            switches.reported = Some(HashSet::new());
        }
        Ok(switches)
    }

    /// Whether there may be threads that the kernel does not report.
    pub fn may_miss_threads(&self) -> bool {
        self.reported.is_some()
    }

    pub fn has_reported(&self, thread: &(u32, u32)) -> bool {
        self.reported
            .as_ref()
            .is_none_or(|all| all.contains(thread))
    }

    /// Takes the last records. What was known of the threads then ends.
    pub fn close(mut self, queue: &StateQueue) {
        self.round(queue);
        self.forget(self.last.0, queue);
    }

    fn forget(&mut self, tick: u64, queue: &StateQueue) {
        queue.push(StateChange::new(tick, StateChange::EVERY_THREAD, None));
        self.gap_end = Clock::Monotonic.now();
        self.newly_blocked.clear();
        self.wait_reasons.clear();
        self.sleepers.clear();
    }

    /// Returns the time from which switches may be missing, if any may be.
    fn read(&mut self, queue: &StateQueue) -> Option<u64> {
        let readings = self.cpus.iter_mut().filter_map(|cpu| {
            let reading = cpu.read(&mut self.pending);
            queue.count_dropped(reading.lost);
            reading.full_since
        });
        let full_since = readings.min();
        self.pending.sort_by_key(|switch| switch.nanoseconds);
        full_since
    }

    fn push_wait_reasons(&mut self, queue: &StateQueue) {
        if self.wait_reasons.is_empty() {
            return;
        }
        for switch in &self.pending {
            let reason = self.wait_reasons.get(&switch.thread);
            if reason.is_some_and(|&(_, read_at)| switch.nanoseconds <= read_at) {
                self.wait_reasons.remove(&switch.thread);
            }
        }
        for (_, (change, _)) in self.wait_reasons.drain() {
            queue.push(change);
        }
    }

    fn look_up_blocked(&mut self) {
        for (thread, tick) in self.newly_blocked.extract_if(|_, _| true).take(MAX_LOOKUPS) {
            if let Some(schedstat) = proc::schedstat(thread) {
                self.sleepers.insert(
                    thread,
                    Sleeper {
                        blocked: tick,
                        schedstat,
                        read_at: self.clock.now(),
                    },
                );
            }
            if let state @ Some(_) = proc::wait_of(thread) {
                let change = StateChange::new(tick, thread, state);
                self.wait_reasons
                    .insert(thread, (change, Clock::Monotonic.now()));
            }
        }
    }

    /// When a thread that got a CPU at `tick` had been woken, at the latest. No record tells, but the growth
    /// of its delays does.
    fn wake_up(&self, run: StateChange, sleeper: Sleeper) -> Option<StateChange> {
        let StateChange { tick, thread, .. } = run;
        let before = (sleeper.read_at < tick).then_some(sleeper.schedstat)?;
        let after = proc::schedstat(thread)?;
        let delay = after
            .delay_nanoseconds
            .checked_sub(before.delay_nanoseconds)?;
        let delay = self.ring.calibration().ticks(Duration::from_nanos(delay));
        // If it has got a CPU again, all the time since may be in that sum too.
        let end = if after.timeslices == before.timeslices + 1 {
            tick
        } else {
            self.clock.now()
        };
        let woken = end.saturating_sub(delay);
        (sleeper.blocked < woken && woken < tick).then_some(StateChange {
            tick: woken,
            state: Some(ThreadState::Preempted),
            ..run
        })
    }

    fn push(&mut self, change: StateChange, lookups: &mut usize, queue: &StateQueue) {
        let StateChange {
            tick,
            thread,
            state,
            ..
        } = change;
        let sleeper = self.sleepers.remove(&thread);
        if let Some(sleeper) = sleeper.filter(|_| *lookups < MAX_LOOKUPS) {
            *lookups += 1;
            if let Some(wake_up) = self.wake_up(change, sleeper) {
                queue.push(wake_up);
            }
        }
        queue.push(change);
        if state == Some(ThreadState::Blocked) {
            self.newly_blocked.insert(thread, tick);
        } else {
            self.newly_blocked.remove(&thread);
        }
        if let Some(reported) = &mut self.reported {
            match state {
                Some(_) => reported.insert(thread),
                None => reported.remove(&thread),
            };
        }
    }
}

impl Source for ContextSwitches {
    fn remap(&mut self) -> io::Result<()> {
        self.cpus.iter_mut().try_for_each(CpuQueue::remap)
    }

    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        // A thread's switch is written before its next one happens, so up to here none is out of order.
        let (last, now) = (self.last, self.clock.with_monotonic());
        let full_since = self.read(queue).map(|time| time.max(last.1).min(now.1));
        if full_since.is_none() {
            self.push_wait_reasons(queue);
        }
        let end = full_since.unwrap_or(now.1);
        let ready = self.pending.partition_point(|it| it.nanoseconds <= end);
        let (mut pending, mut lookups) = (std::mem::take(&mut self.pending), 0);
        for switch in pending.drain(..ready) {
            if switch.nanoseconds <= self.gap_end {
                queue.count_dropped(1);
                continue;
            }
            let change = StateChange {
                tick: tick_between(last, now, switch.nanoseconds),
                thread: switch.thread,
                state: switch.state,
                cpu: switch.cpu,
            };
            self.push(change, &mut lookups, queue);
        }
        self.pending = pending;
        if full_since.is_some() {
            self.forget(tick_between(last, now, end), queue);
        }
        self.last = now;
        self.look_up_blocked();
        let is_busy = ready >= MANY_SWITCHES;
        // A turn on a CPU makes two records.
        self.load.switches.add(ready as u64 / 2);
        (
            now.0,
            self.load
                .period(if is_busy { SHORT_PERIOD } else { PERIOD }),
        )
    }
}
