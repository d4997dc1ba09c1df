//! Infers states from each thread's `schedstat`, where context switches are not available.
//!
//! The time between two polls gets a state only if the thread cannot have changed it in between. For the waits for a
//! CPU, `schedstat` has only a sum, which is passed on with the window in which they must have ended.

use std::collections::HashMap;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::Source;
use super::proc::{self, SchedStat};
use crate::context::Context;
use crate::load::Load;
use crate::namespaces::Namespaces;
use fdr_ring::clock::Clock;
use fdr_ring::os;
use fdr_ring::{Delay, Ring, StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(2);
/// With many threads the polls grow rarer, so that they take about this share of a CPU.
const IDLE_FOR_EACH_BUSY: u32 = 20;
/// Under an overhead budget, they take this part of it.
const BUDGET_SHARE: f64 = 0.05;
const MAX_PERIOD: Duration = Duration::from_millis(200);
/// Shorter ones are not worth their room in the ring.
const MIN_DELAY: Duration = Duration::from_micros(50);

struct Observation {
    /// The ticks before and after it.
    began: u64,
    ended: u64,
    schedstat: SchedStat,
    context_switches: u64,
    /// The earliest tick at which a wait for a CPU that a later poll finds can have begun.
    delays_from: u64,
    is_waiting: bool,
    /// Its clock has moved since it last left a CPU.
    is_on_cpu: bool,
    /// The state since the poll before.
    state: Option<ThreadState>,
}

pub struct Polling {
    ring: Ring<'static>,
    clock: Clock,
    namespaces: Namespaces<'static>,
    load: &'static Load,
    /// How long it rests for the time that a poll takes.
    idle_for_each_busy: u32,
    min_period: Duration,
    observations: HashMap<(u32, u32), Observation>,
}

impl Polling {
    pub fn new(context: Context, obeys_budget: bool) -> Self {
        let load = context.load;
        let budget = load.budget.filter(|_| obeys_budget);
        let affordable = budget.map_or(0, |budget| (1.0 / (BUDGET_SHARE * budget)) as u32);
        Self {
            load,
            idle_for_each_busy: affordable.max(IDLE_FOR_EACH_BUSY),
            min_period: budget.map_or(PERIOD, |_| load.period(PERIOD)),
            ring: context.ring,
            clock: context.clock,
            namespaces: context.namespaces(),
            observations: HashMap::new(),
        }
    }

    fn observe(&self, thread: (u32, u32), last: Option<&Observation>) -> Option<Observation> {
        let began = self.clock.now();
        let (context_switches, is_waiting) = proc::switch_count_and_is_waiting(thread)?;
        let schedstat = proc::schedstat(thread)?;
        let ended = self.clock.now();
        let unmoved = last.filter(|last| last.context_switches == context_switches);
        let has_run =
            unmoved.is_some_and(|last| last.schedstat.cpu_nanoseconds != schedstat.cpu_nanoseconds);
        let state = unmoved.and_then(|last| {
            if last.is_on_cpu {
                Some(ThreadState::Running)
            } else if last.is_waiting && is_waiting && !has_run {
                (last.state.or_else(|| proc::wait_of(thread))).or(Some(ThreadState::Blocked))
            } else {
                None
            }
        });
        // Some kernels count a part of a sleep as a delay.
        let delays_from = match last {
            _ if is_waiting => began,
            Some(last) if last.schedstat.timeslices == schedstat.timeslices => last.delays_from,
            Some(last) => last.began,
            None => 0,
        };
        Some(Observation {
            began,
            ended,
            schedstat,
            context_switches,
            delays_from,
            is_waiting,
            is_on_cpu: has_run || state == Some(ThreadState::Running),
            state,
        })
    }

    fn delay(
        &self,
        thread: (u32, u32),
        last: &Observation,
        current: &Observation,
    ) -> Option<Delay> {
        let [before, after] = [last, current].map(|it| it.schedstat.delay_nanoseconds);
        let waited = Duration::from_nanos(after.saturating_sub(before));
        let longest = current.ended.saturating_sub(last.delays_from);
        (waited >= MIN_DELAY).then(|| Delay {
            thread,
            ticks: self.ring.calibration().ticks(waited).min(longest),
            slack: current.ended.saturating_sub(last.began),
            end: current.ended,
        })
    }

    /// Ends what is known of every thread.
    pub fn forget(&mut self, queue: &StateQueue) {
        for (ids, last) in self
            .observations
            .drain()
            .filter(|(_, it)| it.state.is_some())
        {
            queue.push(StateChange::new(last.began, ids, None));
        }
    }

    /// Polls the recording threads that are wanted. If there are any, it returns the time until the next poll.
    pub fn poll(
        &mut self,
        is_wanted: impl Fn(&(u32, u32)) -> bool,
        queue: &StateQueue,
    ) -> Option<Duration> {
        let cpu_time = || Duration::from_nanos(os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID));
        let start = cpu_time();
        let push = |tick, thread, state| queue.push(StateChange::new(tick, thread, state));
        let mut previous = std::mem::take(&mut self.observations);
        for (_, ids) in self.namespaces.threads() {
            if !is_wanted(&ids) || self.observations.contains_key(&ids) {
                continue;
            }
            let Some(current) = self.observe(ids, previous.get(&ids)) else {
                continue;
            };
            if let Some(last) = previous.remove(&ids) {
                (self.load.switches).add(
                    current
                        .context_switches
                        .saturating_sub(last.context_switches),
                );
                if last.state != current.state && last.state.is_some() {
                    push(last.began, ids, None);
                }
                if last.state != current.state && current.state.is_some() {
                    push(last.ended, ids, current.state);
                }
                if let Some(delay) = self.delay(ids, &last, &current) {
                    queue.push_delay(delay);
                }
            }
            self.observations.insert(ids, current);
        }
        // A thread that is no longer wanted has newer changes from elsewhere.
        for (ids, last) in previous
            .into_iter()
            .filter(|(ids, last)| last.state.is_some() && is_wanted(ids))
        {
            push(last.began, ids, None);
        }
        let rest = cpu_time().saturating_sub(start) * self.idle_for_each_busy;
        (!self.observations.is_empty())
            .then(|| rest.clamp(self.min_period, MAX_PERIOD.max(32 * self.min_period)))
    }
}

impl Source for Polling {
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        (
            self.clock.now(),
            self.poll(|_| true, queue).unwrap_or(self.min_period),
        )
    }
}
