//! Keeps the saver from making calls slow, and tells the calls that it has made slow all the same.
//!
//! With every core busy, the saver takes its time from a thread of the program, by default for a whole time slice.
//! So it works in bursts far below the rules' limits, and sleeps between them. A lower priority would not do: the
//! slices would be as long, and the ring would be overwritten long before it was saved.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fdr_ring::clock::Clock;
use fdr_ring::{Ring, Trigger};
use rustix::thread::sched_getcpu;

/// A burst takes this share of the shortest limit, within these bounds.
const BURSTS_IN_LIMIT: u32 = 8;
const MIN_BURST: Duration = Duration::from_micros(100);
const MAX_BURST: Duration = Duration::from_millis(2);
const REST: Duration = Duration::from_micros(100);
/// The scheduler lets a waiting thread in after this long at the latest, however long a burst goes on.
const MAX_SLICE: Duration = Duration::from_millis(12);
const MAX_REMEMBERED: usize = 4096;

/// A time in which the saver did not sleep.
struct Burst {
    start: u64,
    /// `u64::MAX` while it goes on.
    end: u64,
    /// At its start and at its end.
    cpus: [usize; 2],
}

#[derive(Default)]
struct State {
    /// Oldest first.
    bursts: VecDeque<Burst>,
    /// How long one may take, if there is a rule to protect.
    burst_ticks: Option<u64>,
    is_ending: bool,
}

pub struct Pacer {
    ring: Ring<'static>,
    clock: Clock,
    state: Mutex<State>,
}

impl Pacer {
    pub fn new(ring: Ring<'static>, clock: Clock) -> Self {
        Self {
            ring,
            clock,
            state: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the writing of a snapshot, which has to call [`Self::pause`] often.
    pub fn pace<T>(&self, write: impl FnOnce() -> T) -> T {
        let shortest = self.ring.settings().rules.iter().map(|it| it.limit).min();
        let burst = shortest.map(|limit| (limit / BURSTS_IN_LIMIT).clamp(MIN_BURST, MAX_BURST));
        self.lock().burst_ticks = burst.map(|burst| self.ring.calibration().ticks(burst));
        self.begin_burst();
        let written = write();
        self.end_burst();
        written
    }

    /// Sleeps, if the burst has gone on for long enough.
    pub fn pause(&self) {
        let state = self.lock();
        let is_due = (state.bursts.back().zip(state.burst_ticks))
            .is_some_and(|(burst, ticks)| self.clock.now().saturating_sub(burst.start) >= ticks);
        if is_due && !state.is_ending {
            drop(state);
            self.end_burst();
            std::thread::sleep(REST);
            self.begin_burst();
        }
    }

    /// From now on the saver does not sleep, since somebody waits for it.
    pub fn hurry(&self) {
        self.lock().is_ending = true;
    }

    fn begin_burst(&self) {
        let bursts = &mut self.lock().bursts;
        if bursts.len() == MAX_REMEMBERED {
            bursts.pop_front();
        }
        bursts.push_back(Burst {
            start: self.clock.now(),
            end: u64::MAX,
            cpus: [sched_getcpu(); 2],
        });
    }

    fn end_burst(&self) {
        if let Some(burst) = self.lock().bursts.back_mut() {
            (burst.end, burst.cpus[1]) = (self.clock.now(), sched_getcpu());
        }
    }

    /// Whether the call is within its limit without the time that the saver spent on its thread's CPU.
    pub fn has_caused(&self, trigger: &Trigger, limit_ticks: u64) -> bool {
        let excess = (trigger.end.saturating_sub(trigger.start)).saturating_sub(limit_ticks);
        let slice = self.ring.calibration().ticks(MAX_SLICE);
        let explains = |cpu| {
            let call = trigger.start..trigger.end;
            overlap(&self.lock().bursts, call, cpu, slice) > excess
        };
        // A limit below one burst is broken without us too. The file is read last, since most calls never get there.
        let is_protected = self.lock().burst_ticks.is_some_and(|it| it < limit_ticks);
        is_protected && explains(None) && last_cpu(trigger).is_some_and(|cpu| explains(Some(cpu)))
    }
}

/// The ticks of `call` that bursts on `cpu`, or on any, may have taken from it.
fn overlap(
    bursts: &VecDeque<Burst>,
    call: std::ops::Range<u64>,
    cpu: Option<usize>,
    slice: u64,
) -> u64 {
    let during = bursts.iter().rev().take_while(|it| it.end > call.start);
    during
        .filter(|it| cpu.is_none_or(|cpu| it.cpus.contains(&cpu)))
        .map(|it| {
            (it.end
                .min(call.end)
                .saturating_sub(it.start.max(call.start)))
            .min(slice)
        })
        .sum()
}

/// The CPU that the trigger's thread ran on last.
fn last_cpu(trigger: &Trigger) -> Option<usize> {
    const PROCESSOR: usize = 39;
    let (pid, tid) = (trigger.owner.pid, trigger.owner.tid);
    let text = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let mut from_third = text.rsplit_once(')')?.1.split_whitespace();
    from_third.nth(PROCESSOR - 3)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bursts_on_the_calls_cpu_count_and_each_for_a_slice_at_most() {
        let bursts = [(0, 20, 0), (30, 40, 1), (50, 55, 0), (60, u64::MAX, 0)];
        let bursts = VecDeque::from(bursts.map(|(start, end, cpu)| Burst {
            start,
            end,
            cpus: [cpu; 2],
        }));
        assert_eq!(overlap(&bursts, 10..70, None, 100), 35);
        assert_eq!(overlap(&bursts, 10..70, Some(0), 100), 25);
        assert_eq!(overlap(&bursts, 56..1000, Some(0), 100), 100);
        assert_eq!(overlap(&bursts, 20..30, None, 100), 0);
    }
}
