//! Merges the CPUs' context switches, and puts them on the recorder's clock.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::Source;
use super::perf::{CpuQueue, Switch};
use super::polling::Polling;
use super::proc::{self, Account};
use crate::supervisor::Context;
use fdr_ring::clock::{Clock, tick_between};
use fdr_ring::os;
use fdr_ring::{Ring, StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(5);
/// After a round with this many switches the next comes sooner, lest the kernel's queues fill up.
const MANY_SWITCHES: usize = 1000;
const SHORT_PERIOD: Duration = Duration::from_millis(1);
/// How many blocked threads are asked for their reason in one round, and how many for their delay.
const MOST_QUESTIONS: usize = 32;

/// A thread's account, which was read after the tick at which it `blocked` and before the tick `asked`.
struct Sleeper {
    blocked: u64,
    account: Account,
    asked: u64,
}

pub struct Switches {
    ring: Ring<'static>,
    clock: Clock,
    cpus: Vec<CpuQueue>,
    /// The start of the last round, as a tick and in nanoseconds. All before it has been pushed.
    last: (u64, u64),
    pending: Vec<Switch>,
    /// Up to this time some switches may be missing, so that the others prove nothing.
    blind_until: u64,
    /// The blocked threads that have not been asked why, and the ticks at which they blocked.
    unasked: HashMap<(u32, u32), u64>,
    /// The last round's answers. Each holds if its thread had not moved by the time beside it.
    answers: HashMap<(u32, u32), (StateChange, u64)>,
    /// For the threads that were asked and have not run since.
    sleepers: HashMap<(u32, u32), Sleeper>,
    /// The live threads that the kernel has reported, if there may be others.
    reported: Option<HashSet<(u32, u32)>>,
}

impl Switches {
    /// Follows the process `program` from its next `exec` on.
    pub fn of_program(ring: Ring<'static>, clock: Clock, program: u32) -> io::Result<Self> {
        Ok(Self::new(ring, clock, CpuQueue::open_all(Some(program))?))
    }

    fn new(ring: Ring<'static>, clock: Clock, mut cpus: Vec<CpuQueue>) -> Self {
        // Until the last CPU had its queue, switches went missing.
        for cpu in &mut cpus {
            cpu.read(&mut Vec::new());
        }
        Self {
            ring,
            clock,
            cpus,
            last: clock.with_monotonic(),
            pending: Vec::new(),
            blind_until: 0,
            unasked: HashMap::new(),
            answers: HashMap::new(),
            sleepers: HashMap::new(),
            reported: None,
        }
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

    fn push_answers(&mut self, queue: &StateQueue) {
        if self.answers.is_empty() {
            return;
        }
        for switch in &self.pending {
            let answer = self.answers.get(&switch.thread);
            if answer.is_some_and(|&(_, asked)| switch.nanoseconds <= asked) {
                self.answers.remove(&switch.thread);
            }
        }
        for (_, (change, _)) in self.answers.drain() {
            queue.push(change);
        }
    }

    fn ask(&mut self) {
        for (thread, tick) in self.unasked.extract_if(|_, _| true).take(MOST_QUESTIONS) {
            if let Some(account) = proc::account(thread) {
                self.sleepers.insert(
                    thread,
                    Sleeper {
                        blocked: tick,
                        account,
                        asked: self.clock.now(),
                    },
                );
            }
            if let state @ Some(_) = proc::wait_of(thread) {
                let change = StateChange {
                    tick,
                    thread,
                    state,
                };
                self.answers
                    .insert(thread, (change, Clock::Monotonic.now()));
            }
        }
    }

    /// When a thread that got a CPU at `tick` had been woken, at the latest. No record tells, but the growth
    /// of its delays does.
    fn wake_up(&self, thread: (u32, u32), tick: u64, sleeper: Sleeper) -> Option<StateChange> {
        let before = (sleeper.asked < tick).then_some(sleeper.account)?;
        let after = proc::account(thread)?;
        let delay = after
            .delay_nanoseconds
            .checked_sub(before.delay_nanoseconds)?;
        let delay = self.ring.calibration().ticks(Duration::from_nanos(delay));
        // If it has got a CPU again, all the time since may be in that sum too.
        let end = if after.arrivals == before.arrivals + 1 {
            tick
        } else {
            self.clock.now()
        };
        let woken = end.saturating_sub(delay);
        (sleeper.blocked < woken && woken < tick).then_some(StateChange {
            tick: woken,
            thread,
            state: Some(ThreadState::Preempted),
        })
    }

    fn push(&mut self, change: StateChange, questions: &mut usize, queue: &StateQueue) {
        let StateChange {
            tick,
            thread,
            state,
        } = change;
        let sleeper = self.sleepers.remove(&thread);
        if let Some(sleeper) = sleeper.filter(|_| *questions < MOST_QUESTIONS) {
            *questions += 1;
            if let Some(wake_up) = self.wake_up(thread, tick, sleeper) {
                queue.push(wake_up);
            }
        }
        queue.push(change);
        if state == Some(ThreadState::Blocked) {
            self.unasked.insert(thread, tick);
        } else {
            self.unasked.remove(&thread);
        }
        if let Some(reported) = &mut self.reported {
            match state {
                Some(_) => reported.insert(thread),
                None => reported.remove(&thread),
            };
        }
    }
}

impl Source for Switches {
    fn remap(&mut self) -> io::Result<()> {
        self.cpus.iter_mut().try_for_each(CpuQueue::remap)
    }

    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        // A thread's switch is written before its next one happens, so up to here none is out of order.
        let (last, now) = (self.last, self.clock.with_monotonic());
        let full_since = self.read(queue).map(|time| time.max(last.1).min(now.1));
        if full_since.is_none() {
            self.push_answers(queue);
        }
        let end = full_since.unwrap_or(now.1);
        let ready = self.pending.partition_point(|it| it.nanoseconds <= end);
        let (mut pending, mut questions) = (std::mem::take(&mut self.pending), 0);
        for switch in pending.drain(..ready) {
            if switch.nanoseconds <= self.blind_until {
                queue.count_dropped(1);
                continue;
            }
            let change = StateChange {
                tick: tick_between(last, now, switch.nanoseconds),
                thread: switch.thread,
                state: switch.state,
            };
            self.push(change, &mut questions, queue);
        }
        self.pending = pending;
        if full_since.is_some() {
            queue.push(StateChange {
                tick: tick_between(last, now, end),
                thread: StateChange::EVERY_THREAD,
                state: None,
            });
            self.blind_until = Clock::Monotonic.now();
            self.unasked.clear();
            self.answers.clear();
            self.sleepers.clear();
        }
        self.last = now;
        self.ask();
        let is_busy = ready >= MANY_SWITCHES;
        (now.0, if is_busy { SHORT_PERIOD } else { PERIOD })
    }
}

/// The threads of this process. The kernel reports the one that opens this and those that it starts
/// from now on, with all of theirs. The others are polled.
pub struct OwnThreads {
    switches: Switches,
    polling: Polling,
}

impl OwnThreads {
    pub fn open(context: Context) -> io::Result<Self> {
        let Context { ring, clock, .. } = context;
        let mut switches = Switches::new(ring, clock, CpuQueue::open_all(None)?);
        switches.reported = Some(HashSet::new());
        switches.pending.push(Switch {
            nanoseconds: Clock::Monotonic.now(),
            thread: (std::process::id(), os::tid() as u32),
            state: Some(ThreadState::Running),
        });
        Ok(Self {
            switches,
            polling: Polling::new(context),
        })
    }
}

impl Source for OwnThreads {
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        // Every round looks, since the horizon vouches for the polled threads too.
        let (horizon, pause) = self.switches.round(queue);
        let reported = self.switches.reported.as_ref();
        let is_left_out = |thread: &_| !reported.is_some_and(|all| all.contains(thread));
        (horizon, pause.max(self.polling.look_at(is_left_out, queue)))
    }
}
