//! Keeps the supervisor's long work from making calls slow, and tells the calls that it has made slow all the same.
//!
//! With every core busy, the work takes its time from a thread of the program, by default for a whole time slice.
//! So it goes in bursts far below the rules' limits, with sleeps between them. A lower priority would not do: the
//! slices would be as long, and the ring would be overwritten long before it was saved.
//!
//! The scheduler may also move the displaced thread to a CPU that another has. The two then take turns of a whole
//! slice, while the work goes on elsewhere.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fdr_ring::clock::Clock;
use fdr_ring::{Ring, Trigger, os};
use rustix::thread::sched_getcpu;
use rustix::time::{ClockId, clock_getres};

use super::run_delays::RunDelays;
use crate::context::Context;
use crate::namespaces::Ids;
use crate::procfs::Stat;

/// A burst takes this share of the shortest limit, within these bounds.
const BURSTS_IN_LIMIT: u32 = 8;
const MIN_BURST: Duration = Duration::from_micros(100);
const MAX_BURST: Duration = Duration::from_millis(2);
const REST: Duration = Duration::from_micros(100);
/// The scheduler lets a waiting thread in after this long at the latest, however long a burst goes on.
const MAX_SLICE: Duration = Duration::from_millis(12);
/// The scheduler's default, which it notices only at a timer tick.
const BASE_SLICE: Duration = Duration::from_millis(3);
const MAX_BURSTS: usize = 4096;

/// A time in which a thread of ours worked and did not sleep.
#[derive(Clone, Copy, PartialEq)]
struct Burst {
    start: u64,
    /// `u64::MAX` while it goes on.
    end: u64,
    /// At its start and at its end.
    cpus: [usize; 2],
    /// Its thread's CPU clock, and what that read at its start.
    cpu_clock: (libc::clockid_t, u64),
    /// Ticks on a CPU. It may have been blocked or preempted for the rest.
    used: u64,
}

struct State {
    /// In the order of their starts.
    bursts: VecDeque<Burst>,
    /// How long one may take, if there is a rule to protect.
    burst_ticks: Option<u64>,
    delays: RunDelays,
    /// How many threads are in [`Pacer::pace`].
    workers: usize,
    is_ending: bool,
}

pub struct Pacer {
    ring: Ring<'static>,
    clock: Clock,
    state: Mutex<State>,
}

impl Pacer {
    pub fn new(context: Context) -> Self {
        Self {
            ring: context.ring,
            clock: context.clock,
            state: Mutex::new(State {
                bursts: VecDeque::new(),
                burst_ticks: None,
                delays: RunDelays::new(context),
                workers: 0,
                is_ending: false,
            }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work`, which should often call the function that it is given. That sleeps if the burst is over.
    pub fn pace<T>(&self, work: impl FnOnce(&dyn Fn()) -> T) -> T {
        let shortest = self.ring.settings().rules.iter().map(|it| it.limit).min();
        let Some(limit) = shortest.filter(|_| !matches!(self.clock, Clock::Scripted(_))) else {
            return work(&|| ());
        };
        let length = (limit / BURSTS_IN_LIMIT).clamp(MIN_BURST, MAX_BURST);
        let ticks = self.ring.calibration().ticks(length);
        let mut state = self.lock();
        (state.burst_ticks, state.workers) = (Some(ticks), state.workers + 1);
        drop(state);
        let burst = Cell::new(self.begin_burst());
        let rest = || {
            self.end_burst(burst.get());
            std::thread::sleep(REST);
            burst.set(self.begin_burst());
        };
        let result = work(&|| {
            if self.clock.now().saturating_sub(burst.get().start) >= ticks && !self.lock().is_ending
            {
                rest();
            }
        });
        // For a reading just after the wait that the last burst has caused.
        rest();
        self.end_burst(burst.get());
        let mut state = self.lock();
        state.workers -= 1;
        if state.workers == 0 {
            state.delays.rest();
        }
        result
    }

    /// While there is work, reads the threads' waits and says when to do so again. A step of the work that cannot be
    /// split, such as a write, would leave a gap between the readings.
    pub fn read_waits(&self) -> Option<Duration> {
        let mut state = self.lock();
        let ticks = state.burst_ticks.filter(|_| state.workers > 0)?;
        state.delays.read_all();
        Some(2 * self.ring.calibration().duration(ticks))
    }

    /// From now on the work does not sleep, since somebody waits for it.
    pub fn stop_pacing(&self) {
        self.lock().is_ending = true;
    }

    fn begin_burst(&self) -> Burst {
        let mut state = self.lock();
        state.delays.read_all();
        if state.bursts.len() == MAX_BURSTS {
            state.bursts.pop_front();
        }
        let clock = own_cpu_clock();
        let burst = Burst {
            start: self.clock.now(),
            end: u64::MAX,
            cpus: [sched_getcpu(); 2],
            cpu_clock: (clock, os::nanoseconds(clock)),
            used: 0,
        };
        state.bursts.push_back(burst);
        burst
    }

    fn end_burst(&self, begun: Burst) {
        if let Some(burst) = self.lock().bursts.iter_mut().rfind(|it| **it == begun) {
            (burst.end, burst.cpus[1]) = (self.clock.now(), sched_getcpu());
            burst.used = self.used_by(burst);
        }
    }

    /// For a burst that goes on.
    fn used_by(&self, burst: &Burst) -> u64 {
        let (clock, start) = burst.cpu_clock;
        let used = Duration::from_nanos(os::nanoseconds(clock).saturating_sub(start));
        self.ring.calibration().ticks(used)
    }

    /// Whether the call is within its limit without its waits for a CPU, as far as our work accounts for those.
    pub fn has_caused(&self, trigger: &Trigger, limit_ticks: u64) -> bool {
        let excess = (trigger.end.saturating_sub(trigger.start)).saturating_sub(limit_ticks);
        let [turn, slice] = [turn(), MAX_SLICE].map(|it| self.ring.calibration().ticks(it));
        let state = &mut *self.lock();
        let Some(thread) = state.delays.watch(trigger) else {
            return false;
        };
        // A limit below one burst is broken without us too.
        let is_protected = state.burst_ticks.is_some_and(|it| it < limit_ticks);
        let is_near =
            |it: &&Burst| it.start < trigger.end && it.end.saturating_add(turn) > trigger.start;
        let mut near: Vec<Burst> = state.bursts.iter().filter(is_near).copied().collect();
        if !is_protected || near.is_empty() {
            return false;
        }
        for burst in near.iter_mut().filter(|it| it.end == u64::MAX) {
            burst.used = self.used_by(burst);
        }
        let cpu = last_cpu(thread);
        let taken = |range| cpu.map_or(0, |cpu| overlap(&near, range, cpu, slice));
        taken(trigger.start..trigger.end) + turn > excess
            && state.delays.of_call(trigger, taken) > excess
    }
}

/// The calling thread's CPU clock, as other threads can read it.
fn own_cpu_clock() -> libc::clockid_t {
    // The kernel's encoding. Before glibc 2.34, `pthread_getcpuclockid` is in a library that a program may lack.
    const OF_THREAD: libc::clockid_t = 4;
    const SCHEDULED_TIME: libc::clockid_t = 2;
    !rustix::thread::gettid().as_raw_pid() << 3 | OF_THREAD | SCHEDULED_TIME
}

/// How long a thread may wait that shares its CPU with one other.
fn turn() -> Duration {
    let tick = Duration::try_from(clock_getres(ClockId::MonotonicCoarse)).unwrap_or_default();
    tick.max(BASE_SLICE) + Duration::from_millis(1)
}

/// The ticks of `range` that bursts on `cpu` may have taken.
fn overlap(bursts: &[Burst], range: Range<u64>, cpu: usize, slice: u64) -> u64 {
    let on_cpu = bursts.iter().filter(|it| it.cpus.contains(&cpu));
    let shared = |it: &Burst| (it.end.min(range.end)).saturating_sub(it.start.max(range.start));
    on_cpu.map(|it| shared(it).min(it.used).min(slice)).sum()
}

/// The CPU that a thread ran on last.
fn last_cpu((pid, tid): Ids) -> Option<usize> {
    Stat::of(format_args!("{pid}/task/{tid}"))?.last_cpu()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bursts_on_the_calls_cpu_count_and_each_for_its_cpu_time_or_a_slice_at_most() {
        let bursts = [(0, 20, 0), (30, 40, 1), (50, 55, 0), (60, u64::MAX, 0)];
        let bursts = Vec::from(bursts.map(|(start, end, cpu)| Burst {
            start,
            end,
            cpus: [cpu; 2],
            cpu_clock: (0, 0),
            used: if start == 50 { 2 } else { end - start },
        }));
        assert_eq!(overlap(&bursts, 10..70, 0, 100), 22);
        assert_eq!(overlap(&bursts, 56..1000, 0, 100), 100);
        assert_eq!(overlap(&bursts, 20..30, 0, 100), 0);
    }
}
