//! Measures, from a bounded sample of the ring and from CPU clocks, how often each function ran
//! and how much time the program would have taken unrecorded.

use std::collections::{BTreeMap, BTreeSet};

use super::policy::{Activity, Period};
use super::tally::{Reading, Tally};
use crate::context::Context;
use crate::namespaces::Namespaces;
use fdr_ring::clock::Clock;
use fdr_ring::event_cost::{EventCost, clock_cost};
use fdr_ring::os;
use fdr_ring::{BufferCopy, Flags, NANOSECONDS_PER_SECOND, POOLS, Progress, Ring};

/// One look reads so much of the buffers that were filled, and as much of those in use, but at least one of each.
const SAMPLE_BYTES: usize = 256 << 10;
/// With less CPU time than this, in nanoseconds, a period goes on.
const MIN_CPU_TIME: f64 = 2e6;
/// Going to sleep and waking take at least so many nanoseconds of CPU time.
const MAX_RUN: f64 = 2e3;
/// In a program an event costs so much more than in a tight loop: it meets cold caches and branches, and leaves them colder.
const COLD_COST: f64 = 1.5;

pub struct Meter {
    ring: Ring<'static>,
    clock: Clock,
    namespaces: Namespaces<'static>,
    cost: EventCost,
    random: fastrand::Rng,
    copy: BufferCopy,
    tally: Tally,
    last: Mark,
    /// The CPU time of the period so far, in nanoseconds.
    cpu_time: f64,
    /// That of all periods, and of the time between them.
    pub total_cpu_time: u64,
}

/// How far everything had come at one moment.
#[derive(Default)]
struct Mark {
    tick: u64,
    generation: u64,
    incarnation: u64,
    released: [u64; POOLS],
    /// In order.
    threads: Vec<Progress>,
    /// By pid.
    cpu_clocks: BTreeMap<u32, u64>,
}

impl Meter {
    pub fn new(context: Context) -> Self {
        let Context { ring, clock, .. } = context;
        let mut meter = Self {
            ring,
            clock,
            namespaces: context.namespaces(),
            cost: EventCost::new(clock_cost(clock)),
            random: fastrand::Rng::with_seed(clock.now()),
            copy: BufferCopy::default(),
            tally: Tally::new(ring.flags().map_or(0, Flags::entries)),
            last: Mark::default(),
            cpu_time: 0.0,
            total_cpu_time: 0,
        };
        meter.restart();
        meter
    }

    /// Begins a new period, in which nothing earlier counts.
    pub fn restart(&mut self) {
        let now = self.mark();
        self.count_cpu_time(&now);
        self.last = now;
        self.tally.clear();
        self.cpu_time = 0.0;
    }

    /// Returns the CPU time since the last mark.
    fn count_cpu_time(&mut self, now: &Mark) -> u64 {
        let used = |(pid, time): (&u32, &u64)| time.checked_sub(*self.last.cpu_clocks.get(pid)?);
        let cpu_time = now.cpu_clocks.iter().filter_map(used).sum();
        self.total_cpu_time += cpu_time;
        cpu_time
    }

    fn mark(&mut self) -> Mark {
        let tick = self.clock.now();
        let mut threads: Vec<Progress> = self.ring.progress().collect();
        threads.sort_unstable();
        let mut pids: BTreeSet<u32> = BTreeSet::new();
        if (threads.iter()).all(|it| self.namespaces.is_own(it.namespace)) {
            pids.extend(threads.iter().map(|thread| thread.pid));
        } else {
            pids.extend(self.namespaces.threads().iter().map(|(_, (pid, _))| pid));
        }
        // A process may be between two threads.
        pids.extend(self.last.cpu_clocks.keys());
        let read = |pid| Some((pid, os::process_cpu_time(pid)?));
        Mark {
            tick,
            generation: self.ring.newest_generation(),
            incarnation: self.ring.newest_incarnation(),
            released: self
                .ring
                .pools()
                .map(|pool| if pool.exists() { pool.releases() } else { 0 }),
            cpu_clocks: pids.into_iter().filter_map(read).collect(),
            threads,
        }
    }

    fn tick_nanoseconds(&self) -> f64 {
        NANOSECONDS_PER_SECOND as f64 / self.ring.calibration().ticks_per_second.max(1) as f64
    }

    /// In nanoseconds.
    pub fn event_cost(&self) -> f64 {
        COLD_COST * self.cost.minimum() * self.tick_nanoseconds()
    }

    /// Takes in what has happened since the last look, and ends the period if that is enough to go by.
    pub fn look(&mut self) -> Option<Period> {
        let (now, tick_time) = (self.mark(), self.tick_nanoseconds());
        let has_moved = |thread: &&Progress| self.last.threads.binary_search(thread).is_err();
        let moved = now.threads.iter().filter(has_moved);
        let in_use: Vec<usize> = moved.map(|thread| thread.buffer).collect();
        self.read_buffers(&now, &in_use);

        let cpu_time = self.count_cpu_time(&now);
        // Threads that record nothing must not pay for one that does.
        let threads =
            (in_use.len() as u64).max(now.incarnation.wrapping_sub(self.last.incarnation));
        let elapsed = now.tick.saturating_sub(self.last.tick) as f64 * tick_time;
        self.cpu_time += (cpu_time as f64).min(elapsed * threads.max(1) as f64);
        self.last = now;

        let event_cost = self.event_cost();
        let cost = self.tally.events * event_cost;
        // A CPU clock lags while its thread runs, and there is none for a process that has come and gone.
        let own_time = (self.cpu_time - cost).max(self.tally.running_time * tick_time);
        if own_time + cost < MIN_CPU_TIME {
            return None;
        }
        let activities = self.tally.counts.iter().map(|count| Activity {
            id: count.id,
            events: count.events,
            duration: count.duration().map(|ticks| ticks * tick_time),
            is_kept: false,
        });
        let period = Period {
            own_time: own_time.max(1.0),
            event_cost,
            activities: activities.collect(),
            ..Period::default()
        };
        self.tally.clear();
        self.cpu_time = 0.0;
        Some(period)
    }

    fn read_buffers(&mut self, now: &Mark, in_use: &[usize]) {
        let (ring, since) = (self.ring, self.last.tick);
        let released: [u64; POOLS] =
            std::array::from_fn(|at| now.released[at].saturating_sub(self.last.released[at]));
        let (all, owned) = (
            released
                .iter()
                .fold(0, |sum: u64, &it| sum.saturating_add(it)),
            in_use.len() as u64,
        );
        let begun = now.generation.saturating_sub(self.last.generation);
        // A thread that finds no free buffer overwrites its own, which is then half full on average.
        let overwritten = begun.saturating_sub(all.saturating_add(owned));
        for (at, pool) in ring
            .pools()
            .into_iter()
            .enumerate()
            .filter(|&(at, _)| released[at] > 0)
        {
            // The older ones are about to be overwritten.
            let within_reach = released[at].min(pool.free().div_ceil(2).max(1));
            let filled = |back| {
                let index = pool.free_at(now.released[at] - 1 - back)?;
                (!in_use.contains(&index)).then_some(index)
            };
            let share = overwritten.saturating_mul(released[at]) / all;
            self.read_some(
                within_reach,
                released[at] + share,
                pool.buffer_bytes(),
                since..u64::MAX,
                filled,
            );
        }
        let for_used = if all == 0 {
            owned + 2 * overwritten
        } else {
            owned
        };
        let used = |index| Some(in_use[index as usize]);
        self.read_some(owned, for_used, ring.buffer_bytes(), since..now.tick, used);
    }

    /// Reads an even sample of `count` buffers, which together stand for `all`.
    fn read_some(
        &mut self,
        count: u64,
        all: u64,
        buffer_bytes: usize,
        ticks: std::ops::Range<u64>,
        index_of: impl Fn(u64) -> Option<usize>,
    ) {
        let max = (SAMPLE_BYTES / buffer_bytes).max(1) as u64;
        let (taken, tick_time) = (count.min(max), self.tick_nanoseconds());
        let reading = Reading {
            ticks,
            weight: all as f64 / taken.max(1) as f64,
            event_cost: (self.event_cost() / tick_time) as f32,
            max_run: (MAX_RUN / tick_time) as f32,
        };
        for part in 0..taken {
            let place = (self.random).u64(part * count / taken..(part + 1) * count / taken);
            if let Some(buffer) = index_of(place).and_then(|index| self.ring.buffer(index))
                && let Some(generation) = buffer.generation()
                && buffer.copy(generation, &mut self.copy)
            {
                self.cost.add(&self.copy);
                self.tally.add(&self.copy, &reading);
            }
        }
    }
}
