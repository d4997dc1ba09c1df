//! Merges the CPUs' context switches, and puts them on the recorder's clock.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use fdr_format::extension::ThreadState;

use super::perf::{CpuQueue, Switch};
use super::{Source, proc};
use crate::clock::Clock;
use crate::ring::{StateChange, StateQueue};

const PERIOD: Duration = Duration::from_millis(5);
/// How many blocked threads are asked for their reason in one round.
const MOST_QUESTIONS: usize = 32;

pub struct Switches {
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
}

impl Switches {
    pub fn open(clock: Clock) -> io::Result<Self> {
        // An event that children inherit can be mapped only if it is bound to a CPU. One that is left
        // out would hide switches, so that is an error even if the CPU is offline now.
        // SAFETY: sysconf only reads.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as i32;
        Ok(Self {
            clock,
            cpus: (0..cpus).map(CpuQueue::open).collect::<Result<_, _>>()?,
            last: clock.with_monotonic(),
            pending: Vec::new(),
            blind_until: 0,
            unasked: HashMap::new(),
            answers: HashMap::new(),
        })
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
}

impl Source for Switches {
    fn round(&mut self, queue: &StateQueue) -> Duration {
        // A thread's switch is written before its next one happens, so up to here none is out of order.
        let (last, now) = (self.last, self.clock.with_monotonic());
        let full_since = self.read(queue).map(|time| time.max(last.1).min(now.1));
        if full_since.is_none() {
            self.push_answers(queue);
        }
        let end = full_since.unwrap_or(now.1);
        let ready = self.pending.partition_point(|it| it.nanoseconds <= end);
        for switch in self.pending.drain(..ready) {
            if switch.nanoseconds <= self.blind_until {
                queue.count_dropped(1);
                continue;
            }
            let change = StateChange {
                tick: tick_between(last, now, switch.nanoseconds),
                thread: switch.thread,
                state: switch.state,
            };
            queue.push(change);
            if change.state == Some(ThreadState::Blocked) {
                self.unasked.insert(change.thread, change.tick);
            } else {
                self.unasked.remove(&change.thread);
            }
        }
        if full_since.is_some() {
            queue.push(StateChange {
                tick: tick_between(last, now, end),
                thread: StateChange::EVERY_THREAD,
                state: None,
            });
            self.blind_until = Clock::Monotonic.now();
            self.unasked.clear();
            self.answers.clear();
        }
        queue.set_horizon(now.0);
        self.last = now;
        self.ask();
        PERIOD
    }
}

/// The tick at a time between two readings of both clocks, so that no error in the rate adds up.
fn tick_between(from: (u64, u64), to: (u64, u64), nanoseconds: u64) -> u64 {
    let ticks = u128::from(to.0.saturating_sub(from.0));
    let whole = u128::from(to.1.saturating_sub(from.1).max(1));
    from.0 + (ticks * u128::from(nanoseconds.saturating_sub(from.1)) / whole) as u64
}
