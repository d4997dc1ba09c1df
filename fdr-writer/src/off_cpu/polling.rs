//! Tells states from each thread's CPU clock, where switches cannot be had.
//!
//! A state is given only to the time between two looks in which the thread cannot have changed it.

use std::collections::HashMap;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::{Source, proc};
use crate::clock::Clock;
use crate::os;
use crate::ring::{Ring, StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(2);
/// With many threads the looks grow rarer, and take about this share of a CPU.
const IDLE_FOR_EACH_BUSY: u32 = 20;
const LONGEST_PERIOD: Duration = Duration::from_millis(200);
/// Longer than a tick of any scheduler, so the clock of a thread that runs moves in this time.
const LONGEST_LAG: Duration = Duration::from_millis(12);

struct Look {
    /// The ticks before and after it.
    began: u64,
    ended: u64,
    cpu_clock: u64,
    arrivals: u64,
    departures: u64,
    /// The end of the first look since which it has been able to run, with all counts the same.
    still_since: Option<u64>,
    is_waiting: bool,
    /// Its clock has moved since it last left a CPU.
    is_on_cpu: bool,
    /// The state since the look before.
    state: Option<ThreadState>,
}

pub struct Polling {
    ring: Ring<'static>,
    clock: Clock,
    /// [`LONGEST_LAG`] in ticks, if it holds.
    longest_lag: Option<u64>,
    looks: HashMap<(u32, u32), Look>,
}

impl Polling {
    pub fn new(ring: Ring<'static>, clock: Clock) -> Self {
        let looks = HashMap::new();
        let longest_lag = proc::has_steady_tick().then(|| ring.calibration().ticks(LONGEST_LAG));
        Self {
            ring,
            clock,
            longest_lag,
            looks,
        }
    }

    fn look(&self, thread: (u32, u32), last: Option<&Look>) -> Option<Look> {
        let began = self.clock.now();
        let (departures, is_waiting) = proc::departures_and_is_waiting(thread)?;
        let (cpu_clock, arrivals) = proc::cpu_clock_and_arrivals(thread)?;
        let ended = self.clock.now();
        let last = last.filter(|last| last.departures == departures);
        let has_run = last.is_some_and(|last| last.cpu_clock != cpu_clock);
        // A kernel that keeps no such counts shows zeros.
        let is_ready = !is_waiting && arrivals > 0;
        let still_since = last
            .filter(|last| is_ready && !has_run && last.arrivals == arrivals)
            .and_then(|last| last.still_since);
        let is_stalled = still_since
            .zip(self.longest_lag)
            .is_some_and(|(since, lag)| began > since + lag);
        let state = last.and_then(|last| {
            if last.is_on_cpu {
                Some(ThreadState::Running)
            } else if last.is_waiting && is_waiting && !has_run {
                (last.state.or_else(|| proc::wait_of(thread))).or(Some(ThreadState::Blocked))
            } else if is_stalled {
                Some(ThreadState::Preempted)
            } else {
                None
            }
        });
        Some(Look {
            began,
            ended,
            arrivals,
            still_since: still_since.or(is_ready.then_some(ended)),
            cpu_clock,
            departures,
            is_waiting,
            is_on_cpu: has_run || state == Some(ThreadState::Running),
            state,
        })
    }
}

impl Source for Polling {
    fn round(&mut self, queue: &StateQueue) -> Duration {
        let cpu_time = || Duration::from_nanos(os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID));
        let (start, horizon) = (cpu_time(), self.clock.now());
        let push = |tick, thread, state| {
            queue.push(StateChange {
                tick,
                thread,
                state,
            });
        };
        let mut earlier = std::mem::take(&mut self.looks);
        for thread in self.ring.threads() {
            let ids = (thread.owner.pid, thread.owner.tid);
            let is_visible = thread.is_live && thread.namespace == queue.namespace();
            if !is_visible || self.looks.contains_key(&ids) {
                continue;
            }
            let Some(look) = self.look(ids, earlier.get(&ids)) else {
                continue;
            };
            if let Some(last) = earlier.remove(&ids).filter(|it| it.state != look.state) {
                push(last.began, ids, None);
                let is_preempted = look.state == Some(ThreadState::Preempted);
                let since = look.still_since.filter(|_| is_preempted);
                push(since.unwrap_or(last.ended), ids, look.state);
            }
            self.looks.insert(ids, look);
        }
        for (ids, last) in earlier {
            push(last.began, ids, None);
        }
        queue.set_horizon(horizon);
        (cpu_time().saturating_sub(start) * IDLE_FOR_EACH_BUSY).clamp(PERIOD, LONGEST_PERIOD)
    }
}
