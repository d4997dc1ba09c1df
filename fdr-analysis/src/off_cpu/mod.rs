//! Splits calls into running, blocked and preempted time, and says what held a thread back.

mod parts;
mod states;

use std::ops::{AddAssign, Range};

use fdr_indexer::{Log, LogSet, SampleKind, Stretch, ThreadState, WaitKind};
use rustc_hash::FxHashMap;

use crate::TimedCall;
use parts::Run;
pub use parts::{Activity, Part};
use states::States;

/// Bounds the memory: so many waits are read at a time, and so many stand in for unknown states.
const MAX_WAITS: usize = 1 << 19;

/// A thread, the ticks in which it waited, and the state that this implies.
type Waited = ((u32, u32), Range<u64>, ThreadState);

/// How some calls spent their time, in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// How many calls are summed up.
    pub calls: u64,
    /// On a CPU.
    pub running: u64,
    /// Able to run, without a CPU.
    pub preempted: u64,
    /// Waiting for anything else. That may include the time from a wake-up until the thread runs.
    pub blocked: u64,
    /// The part of `blocked` that is known to be in a sleep.
    pub sleeping: u64,
    /// The part of `blocked` that is known to be on a lock or a condition variable.
    pub locked: u64,
    /// The part of `blocked` that is known to be in I/O.
    pub io: u64,
    /// The thread's state is not known.
    pub unknown: u64,
}

impl Split {
    /// The calls' durations together.
    pub fn total(&self) -> u64 {
        [self.running, self.preempted, self.blocked]
            .into_iter()
            .fold(self.unknown, u64::saturating_add)
    }

    /// The ticks in `state`. `Blocked` includes the kinds of waits.
    pub fn ticks(&self, state: ThreadState) -> u64 {
        match state {
            ThreadState::Running => self.running,
            ThreadState::Preempted => self.preempted,
            ThreadState::Sleeping => self.sleeping,
            ThreadState::Locked => self.locked,
            ThreadState::Io => self.io,
            _ => self.blocked,
        }
    }

    /// Compares a mean call with a mean `typical` one. Returns the state that holds two thirds or more of
    /// the extra time, and its fraction of that time.
    pub fn excess_over(&self, typical: &Self) -> Option<(ThreadState, f64)> {
        let mean = |ticks: u64, of: &Self| ticks as f64 / of.calls.max(1) as f64;
        let extra = mean(self.total(), self) - mean(typical.total(), typical);
        // The typical calls' unknown time may have been in any state.
        let unknown = mean(typical.unknown, typical);
        // In reverse, so that a specific kind of wait wins over `Blocked`.
        let shares = ThreadState::ALL.iter().rev().map(|&state| {
            let more = mean(self.ticks(state), self) - mean(typical.ticks(state), typical);
            (state, ((more - unknown) / extra).min(1.0))
        });
        shares
            .filter(|_| extra > 0.0)
            .find(|&(_, share)| share >= 2.0 / 3.0)
    }

    fn add_ticks(&mut self, state: ThreadState, ticks: u64) {
        match state {
            ThreadState::Running => return self.running += ticks,
            ThreadState::Preempted => return self.preempted += ticks,
            ThreadState::Sleeping => self.sleeping += ticks,
            ThreadState::Locked => self.locked += ticks,
            ThreadState::Io => self.io += ticks,
            _ => {}
        }
        self.blocked += ticks;
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        for (sum, more) in [
            (&mut self.calls, other.calls),
            (&mut self.running, other.running),
            (&mut self.preempted, other.preempted),
            (&mut self.blocked, other.blocked),
            (&mut self.sleeping, other.sleeping),
            (&mut self.locked, other.locked),
            (&mut self.io, other.io),
            (&mut self.unknown, other.unknown),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// The states of one log's threads through time.
#[derive(Clone, Debug, Default)]
pub struct Schedule(Tables);

#[derive(Clone, Debug, Default)]
struct Tables {
    threads: FxHashMap<(u32, u32), States>,
    /// Who ran on each CPU, in order.
    cpus: FxHashMap<u32, Vec<Run>>,
}

impl Schedule {
    /// In the log's own ticks. `None` if it has neither thread states nor waits.
    pub fn of(log: &Log) -> Option<Self> {
        Self::of_converted(log, |tick| tick)
    }

    /// [`Self::of`] in the common ticks of `logs`, where `log` is at `index`.
    pub fn in_common_ticks(logs: &LogSet, index: usize, log: &Log) -> Option<Self> {
        Self::of_converted(log, |tick| logs.common_tick(index, tick))
    }

    fn of_converted(log: &Log, convert: impl Fn(u64) -> u64) -> Option<Self> {
        let mut threads = by_thread(log.stretches().map(|mut interval| {
            let start = convert(interval.start_tick);
            if interval.slack_ticks > 0 {
                let end_of_slack = interval.start_tick.saturating_add(interval.slack_ticks);
                interval.slack_ticks = convert(end_of_slack).saturating_sub(start);
            }
            (interval.start_tick, interval.end_tick) = (start, convert(interval.end_tick));
            interval
        }));
        if threads.is_empty() && log.waits().next().is_none() {
            return None;
        }
        for sample in log.samples().filter(|sample| sample.kind.is_fault()) {
            let states = threads.entry((sample.pid, sample.tid)).or_default();
            let end = convert(sample.tick);
            if sample.kind == SampleKind::MajorFault {
                states.major_faults.push(end);
            } else {
                let ticks = log
                    .clock()
                    .ticks(sample.weight.saturating_mul(sample.value));
                (states.minor_faults).push(convert(sample.tick.saturating_sub(ticks))..end);
            }
        }
        let waits = log.waits().filter_map(|wait| {
            let ticks = convert(wait.start_tick)..convert(wait.end_tick);
            Some(((wait.pid, wait.tid), ticks, state_in(wait.kind)?))
        });
        Some(Self::new(threads, waits))
    }

    fn new(
        mut threads: FxHashMap<(u32, u32), States>,
        waits: impl Iterator<Item = Waited>,
    ) -> Self {
        threads.values_mut().for_each(States::put_in_order);
        apply_waits(&mut threads, waits, MAX_WAITS);
        let cpus = parts::runs_by_cpu(threads.values().flat_map(|states| &states.exact));
        Self(Tables { threads, cpus })
    }

    /// All intervals, by thread and then by time. None has slack, or overlaps another of its thread.
    pub fn intervals(&self) -> impl Iterator<Item = &Stretch> {
        let mut threads: Vec<_> = self.0.threads.iter().collect();
        threads.sort_unstable_by_key(|&(thread, _)| thread);
        threads.into_iter().flat_map(|(_, states)| &states.exact)
    }

    /// How the thread with this pid and tid spent the `ticks` from `start` on.
    pub fn split(&self, thread: (u32, u32), start: u64, ticks: u64) -> Split {
        let mut split = Split {
            calls: 1,
            ..Split::default()
        };
        if let Some(states) = self.0.threads.get(&thread) {
            states.split(start, ticks, |state, ticks| split.add_ticks(state, ticks));
        }
        split.unknown = ticks - split.total();
        split
    }

    /// `None` for a span, whose lifetime belongs to no one thread.
    pub fn split_call(&self, call: &TimedCall) -> Option<Split> {
        let split = || self.split((call.pid, call.tid), call.start_tick, call.duration_ticks);
        call.span.is_none().then(split)
    }
}

fn by_thread(intervals: impl Iterator<Item = Stretch>) -> FxHashMap<(u32, u32), States> {
    let mut threads = FxHashMap::<_, States>::default();
    for interval in intervals {
        let thread = (interval.pid, interval.tid);
        threads.entry(thread).or_default().add(interval);
    }
    threads
}

/// Gives blocked time its reason. Where no state is known, the `max` longest waits count as blocked.
fn apply_waits(
    threads: &mut FxHashMap<(u32, u32), States>,
    waits: impl Iterator<Item = Waited>,
    max: usize,
) {
    let (mut waits, mut gaps, mut too_short) = (waits.peekable(), Vec::<Waited>::new(), 0);
    while waits.peek().is_some() {
        let mut batch = Vec::from_iter(waits.by_ref().take(max));
        batch.sort_unstable_by_key(|(thread, ticks, _)| (*thread, ticks.start));
        for own in batch.chunk_by(|a, b| a.0 == b.0) {
            let (thread, own) = (own[0].0, own.iter().map(|it| (it.1.clone(), it.2)));
            let states = threads.entry(thread).or_default();
            states.apply_waits(own, |ticks, state| {
                if ticks.end - ticks.start > too_short {
                    gaps.push((thread, ticks, state));
                }
            });
        }
        if gaps.len() > max {
            let length = |gap: &Waited| gap.1.end - gap.1.start;
            too_short = length(gaps.select_nth_unstable_by_key(max, |it| !length(it)).1);
            gaps.truncate(max);
        }
    }
    for ((pid, tid), ticks, state) in gaps {
        let mut gap = Stretch::default();
        (gap.pid, gap.tid, gap.state) = (pid, tid, state);
        (gap.start_tick, gap.end_tick) = (ticks.start, ticks.end);
        threads.entry((pid, tid)).or_default().exact.push(gap);
    }
    threads.values_mut().for_each(States::separate);
}

/// The state of a thread that is blocked in such a wait.
fn state_in(kind: WaitKind) -> Option<ThreadState> {
    use WaitKind::*;
    match kind {
        Sleep => Some(ThreadState::Sleeping),
        Lock | Condition | Semaphore | Barrier | Futex | Join | FileLock => {
            Some(ThreadState::Locked)
        }
        Read | Write | Sync => Some(ThreadState::Io),
        Poll | Child => Some(ThreadState::Blocked),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::{Blocked, Locked, Preempted, Running};

    fn schedule(intervals: &[(u64, u64, ThreadState)]) -> Schedule {
        let intervals = intervals.iter().map(|&fields| {
            let mut interval = Stretch::default();
            (interval.start_tick, interval.end_tick, interval.state) = fields;
            interval
        });
        Schedule::new(by_thread(intervals), [].into_iter())
    }

    #[test]
    fn uncovered_time_is_unknown_and_overlaps_count_once() {
        let schedule = schedule(&[
            (60, 200, Preempted),
            (0, 20, Running),
            (15, 30, Locked),
            (30, 35, Blocked),
            (50, 40, Running),
        ]);
        let expected = Split {
            calls: 1,
            running: 10,
            blocked: 15,
            locked: 10,
            unknown: 25,
            preempted: 40,
            ..Split::default()
        };
        assert_eq!(schedule.split((0, 0), 10, 90), expected);
        assert_eq!(schedule.split((0, 1), 10, 90).unknown, 90);
    }

    #[test]
    fn an_interval_with_slack_counts_only_for_what_must_lie_in_the_call() {
        let imprecise = [(100, 200, 10), (300, 330, 20)].map(|fields| {
            let mut interval = Stretch::default();
            (interval.start_tick, interval.end_tick, interval.slack_ticks) = fields;
            interval.state = Preempted;
            interval
        });
        let schedule = Schedule::new(by_thread(imprecise.into_iter()), [].into_iter());
        let preempted = |start, ticks| schedule.split((0, 0), start, ticks).preempted;
        assert_eq!(preempted(0, 400), 90 + 10);
        assert_eq!([preempted(104, 100), preempted(120, 30)], [86, 30]);
        assert_eq!([preempted(300, 26), preempted(305, 20)], [6, 0]);
        let drawn = schedule.intervals().map(|it| (it.start_tick, it.end_tick));
        assert_eq!(drawn.collect::<Vec<_>>(), [(110, 190)]);
    }

    #[test]
    fn of_too_many_waits_all_give_their_reason_and_the_longest_fill_unknown_time() {
        let mut threads = schedule(&[(0, 1, Blocked), (100, 102, Blocked)]).0.threads;
        let lengths = [1, 2, 30, 4, 50, 6, 7, 40, 3, 5];
        let waits = (0..).step_by(100).zip(lengths);
        let waits = waits.map(|(start, ticks)| ((0, 0), start..start + ticks, Locked));
        apply_waits(&mut threads, waits, 3);
        let kept = threads[&(0, 0)].exact.iter();
        let kept = kept.map(|it| (it.end_tick - it.start_tick, it.state));
        assert_eq!(
            Vec::from_iter(kept),
            [1, 2, 30, 50, 40].map(|it| (it, Locked))
        );
    }

    #[test]
    fn only_the_extra_time_is_diagnosed() {
        let schedule = schedule(&[(0, 200, Running), (200, 230, Locked), (300, 430, Running)]);
        let split = |start, ticks| schedule.split((0, 0), start, ticks);
        let typical = split(0, 100);
        assert_eq!(split(100, 130).excess_over(&typical), Some((Locked, 1.0)));
        assert_eq!(split(300, 130).excess_over(&typical), Some((Running, 1.0)));
        assert_eq!(split(330, 130).excess_over(&typical), None);
        assert_eq!(split(330, 130).excess_over(&split(500, 100)), None);
    }
}
