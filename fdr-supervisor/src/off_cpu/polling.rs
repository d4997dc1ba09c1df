//! Tells states from the scheduler's account of each thread, where switches cannot be had.
//!
//! A state is given only to the time between two looks in which the thread cannot have changed it. Of the
//! waits for a CPU the account has the sum, which is passed on with the time in which they must have ended.

use std::collections::HashMap;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::Source;
use super::proc::{self, Account};
use crate::namespaces::Namespaces;
use crate::supervisor::Context;
use fdr_ring::clock::Clock;
use fdr_ring::os;
use fdr_ring::{Delay, Ring, StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(2);
/// With many threads the looks grow rarer, and take about this share of a CPU.
const IDLE_FOR_EACH_BUSY: u32 = 20;
const LONGEST_PERIOD: Duration = Duration::from_millis(200);
/// Shorter ones are not worth their room in the ring.
const SHORTEST_DELAY: Duration = Duration::from_micros(50);

struct Look {
    /// The ticks before and after it.
    began: u64,
    ended: u64,
    account: Account,
    departures: u64,
    /// No wait for a CPU that a later look finds began before this tick, or it is of no interest.
    delays_from: u64,
    is_waiting: bool,
    /// Its clock has moved since it last left a CPU.
    is_on_cpu: bool,
    /// The state since the look before.
    state: Option<ThreadState>,
}

pub struct Polling {
    ring: Ring<'static>,
    clock: Clock,
    namespaces: Namespaces,
    looks: HashMap<(u32, u32), Look>,
}

impl Polling {
    pub fn new(context: Context) -> Self {
        Self {
            ring: context.ring,
            clock: context.clock,
            namespaces: context.namespaces(),
            looks: HashMap::new(),
        }
    }

    fn look(&self, thread: (u32, u32), last: Option<&Look>) -> Option<Look> {
        let began = self.clock.now();
        let (departures, is_waiting) = proc::departures_and_is_waiting(thread)?;
        let account = proc::account(thread)?;
        let ended = self.clock.now();
        let unmoved = last.filter(|last| last.departures == departures);
        let has_run =
            unmoved.is_some_and(|last| last.account.cpu_nanoseconds != account.cpu_nanoseconds);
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
            Some(last) if last.account.arrivals == account.arrivals => last.delays_from,
            Some(last) => last.began,
            None => 0,
        };
        Some(Look {
            began,
            ended,
            account,
            departures,
            delays_from,
            is_waiting,
            is_on_cpu: has_run || state == Some(ThreadState::Running),
            state,
        })
    }

    fn delay(&self, thread: (u32, u32), last: &Look, look: &Look) -> Option<Delay> {
        let [before, after] = [last, look].map(|it| it.account.delay_nanoseconds);
        let waited = Duration::from_nanos(after.saturating_sub(before));
        let longest = look.ended.saturating_sub(last.delays_from);
        (waited >= SHORTEST_DELAY).then(|| Delay {
            thread,
            ticks: self.ring.calibration().ticks(waited).min(longest),
            slack: look.ended.saturating_sub(last.began),
            end: look.ended,
        })
    }

    /// Looks at the recording threads that are wanted, and says how long to wait for the next time.
    pub fn look_at(
        &mut self,
        is_wanted: impl Fn(&(u32, u32)) -> bool,
        queue: &StateQueue,
    ) -> Duration {
        let cpu_time = || Duration::from_nanos(os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID));
        let start = cpu_time();
        let push = |tick, thread, state| {
            queue.push(StateChange {
                tick,
                thread,
                state,
            });
        };
        let mut earlier = std::mem::take(&mut self.looks);
        for (_, ids) in self.namespaces.threads() {
            if !is_wanted(&ids) || self.looks.contains_key(&ids) {
                continue;
            }
            let Some(look) = self.look(ids, earlier.get(&ids)) else {
                continue;
            };
            if let Some(last) = earlier.remove(&ids) {
                if last.state != look.state && last.state.is_some() {
                    push(last.began, ids, None);
                }
                if last.state != look.state && look.state.is_some() {
                    push(last.ended, ids, look.state);
                }
                if let Some(delay) = self.delay(ids, &last, &look) {
                    queue.push_delay(delay);
                }
            }
            self.looks.insert(ids, look);
        }
        for (ids, last) in earlier.into_iter().filter(|(_, last)| last.state.is_some()) {
            push(last.began, ids, None);
        }
        (cpu_time().saturating_sub(start) * IDLE_FOR_EACH_BUSY).clamp(PERIOD, LONGEST_PERIOD)
    }
}

impl Source for Polling {
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        (self.clock.now(), self.look_at(|_| true, queue))
    }
}
