//! Says what held a thread back at each moment: page faults, another thread, a quota, or a wait.

use std::ops::Range;

use fdr_indexer::{Stretch, ThreadState};
use rustc_hash::FxHashMap;

use super::Schedule;
use super::states::States;

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// It was on a CPU.
    Running,
    /// It took page faults. For minor ones the time is an estimate.
    PageFaults {
        /// Whether it waited for a page to be read.
        is_major: bool,
        /// The tick of the thread's sample that has the faulting stack.
        sample_tick: u64,
    },
    /// It waited for a CPU.
    Preempted {
        /// The pid and tid of the thread that had that CPU, if a recorded one is known to have had it.
        by: Option<(u32, u32)>,
    },
    /// Its cgroup had used up its CPU quota.
    Throttled,
    /// It waited for anything else.
    Blocked,
    /// Its state is not known.
    Unknown,
}

/// The ticks in which a thread did one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// Its first tick.
    pub start: u64,
    /// The tick after its last.
    pub end: u64,
    /// What the thread did.
    pub activity: Activity,
}

/// A thread's turn on a CPU.
pub(super) type Run = (Range<u64>, (u32, u32));

pub(super) fn runs_by_cpu<'a>(all: impl Iterator<Item = &'a Stretch>) -> FxHashMap<u32, Vec<Run>> {
    let mut cpus = FxHashMap::<_, Vec<Run>>::default();
    for run in all.filter(|it| it.state == ThreadState::Running) {
        if let Some(cpu) = run.cpu {
            let runs = cpus.entry(cpu).or_default();
            runs.push((run.start_tick..run.end_tick, (run.pid, run.tid)));
        }
    }
    for runs in cpus.values_mut() {
        runs.sort_unstable_by_key(|(ticks, thread)| (ticks.end, *thread));
    }
    cpus
}

/// Cuts `ticks` at the edges of `items`, which are in order. Each piece comes with the item that covers it.
fn cut<'a, T>(
    ticks: Range<u64>,
    items: &'a [T],
    ticks_of: impl Fn(&T) -> Range<u64>,
    mut visit: impl FnMut(Range<u64>, Option<&'a T>),
) {
    let mut from = ticks.start;
    for item in &items[items.partition_point(|it| ticks_of(it).end <= ticks.start)..] {
        let covered = ticks_of(item);
        if covered.start >= ticks.end {
            break;
        }
        let start = covered.start.max(from);
        let end = covered.end.min(ticks.end).max(start);
        visit(from..start, None);
        visit(start..end, Some(item));
        from = end;
    }
    visit(from..ticks.end, None);
}

struct Cutter<'a> {
    schedule: &'a Schedule,
    states: &'a States,
    parts: Vec<Part>,
}

impl Schedule {
    /// What the thread with this pid and tid did in `ticks`, in order and without gaps.
    pub fn parts(&self, thread: (u32, u32), ticks: Range<u64>) -> Vec<Part> {
        let none = States::default();
        let states = self.0.threads.get(&thread).unwrap_or(&none);
        let mut cutter = Cutter {
            schedule: self,
            states,
            parts: Vec::new(),
        };
        let ticks_of = |it: &Stretch| it.start_tick..it.end_tick;
        cut(
            ticks,
            &states.exact,
            ticks_of,
            |ticks, stretch| match stretch {
                _ if ticks.is_empty() => {}
                None => cutter.unknown(ticks),
                Some(stretch) => match stretch.state {
                    ThreadState::Running => cutter.faulting_or(Activity::Running, ticks),
                    ThreadState::Preempted => cutter.preempted(ticks, stretch.cpu),
                    _ => cutter.blocked(ticks, stretch),
                },
            },
        );
        cutter.parts
    }
}

impl Cutter<'_> {
    fn add(&mut self, Range { start, end }: Range<u64>, activity: Activity) {
        match self.parts.last_mut() {
            _ if start >= end => {}
            Some(last) if last.activity == activity => last.end = end,
            _ => self.parts.push(Part {
                start,
                end,
                activity,
            }),
        }
    }

    fn faulting_or(&mut self, otherwise: Activity, ticks: Range<u64>) {
        cut(
            ticks,
            &self.states.minor_faults,
            Range::clone,
            |ticks, faults| {
                let faulting = faults.map(|faults| Activity::PageFaults {
                    is_major: false,
                    sample_tick: faults.end,
                });
                self.add(ticks, faulting.unwrap_or(otherwise));
            },
        );
    }

    /// Polling knows only how long a thread was preempted in some time, so that is put at the end.
    fn unknown(&mut self, ticks: Range<u64>) {
        let mut preempted = 0;
        (self.states).split(ticks.start, ticks.end - ticks.start, |state, ticks| {
            preempted += if state == ThreadState::Preempted {
                ticks
            } else {
                0
            };
        });
        let middle = ticks.end - preempted;
        self.faulting_or(Activity::Unknown, ticks.start..middle);
        self.preempted(middle..ticks.end, None);
    }

    fn preempted(&mut self, ticks: Range<u64>, cpu: Option<u32>) {
        let runs = cpu.and_then(|cpu| self.schedule.0.cpus.get(&cpu));
        let runs = runs.map_or(&[][..], Vec::as_slice);
        cut(
            ticks,
            runs,
            |run| run.0.clone(),
            |ticks, run| match run {
                Some(&(_, thread)) => self.add(ticks, Activity::Preempted { by: Some(thread) }),
                None => cut(
                    ticks,
                    &self.states.throttled,
                    Range::clone,
                    |ticks, window| {
                        let activity = window.map(|_| Activity::Throttled);
                        self.add(ticks, activity.unwrap_or(Activity::Preempted { by: None }));
                    },
                ),
            },
        );
    }

    /// A major fault is sampled as it ends. So it takes the blocked time just before its sample, unless that has
    /// another reason, or the thread has since run for longer than it was blocked.
    fn blocked(&mut self, ticks: Range<u64>, stretch: &Stretch) {
        let (faults, end) = (&self.states.major_faults, stretch.end_tick);
        let next = faults.get(faults.partition_point(|&tick| tick < end));
        let is_its_fault = |&&tick: &&u64| {
            let later =
                &self.states.exact[self.states.exact.partition_point(|it| it.end_tick <= end)..];
            let mut between = later.iter().take_while(|it| it.start_tick < tick);
            let mut running = 0;
            stretch.state == ThreadState::Blocked
                && between.all(|it| {
                    if it.state == ThreadState::Running {
                        running += it.end_tick.min(tick) - it.start_tick;
                    }
                    it.state as u32 <= ThreadState::Blocked as u32
                        && running <= end - stretch.start_tick
                })
        };
        let activity = next
            .filter(is_its_fault)
            .map(|&sample_tick| Activity::PageFaults {
                is_major: true,
                sample_tick,
            });
        self.add(ticks, activity.unwrap_or(Activity::Blocked));
    }
}

#[cfg(test)]
mod tests {
    use super::super::by_thread;
    use super::*;
    use ThreadState::{Blocked, Io, Locked, Preempted, Running};

    const VICTIM: (u32, u32) = (0, 1);

    fn stretch((tid, cpu, ticks, state): (u32, u32, Range<u64>, ThreadState)) -> Stretch {
        let mut it = Stretch::default();
        (it.tid, it.cpu, it.state) = (tid, Some(cpu), state);
        (it.start_tick, it.end_tick) = (ticks.start, ticks.end);
        it
    }

    fn ends(schedule: &Schedule, ticks: Range<u64>) -> Vec<(u64, Activity)> {
        let parts = schedule.parts(VICTIM, ticks).into_iter();
        parts.map(|it| (it.end, it.activity)).collect()
    }

    #[test]
    fn preempted_time_goes_to_the_thread_on_that_cpu_and_else_to_the_quota() {
        let stretches = [
            (1, 0, 10..100, Preempted),
            (2, 0, 20..40, Running),
            (3, 1, 0..100, Running),
        ];
        let mut threads = by_thread(stretches.into_iter().map(stretch));
        threads.entry(VICTIM).or_default().throttled.push(30..80);
        let expected = [
            (10, Activity::Unknown),
            (20, Activity::Preempted { by: None }),
            (40, Activity::Preempted { by: Some((0, 2)) }),
            (80, Activity::Throttled),
            (90, Activity::Preempted { by: None }),
        ];
        assert_eq!(
            ends(&Schedule::new(threads, [].into_iter()), 0..90),
            expected
        );
    }

    #[test]
    fn faults_take_only_their_own_time() {
        let stretches = [
            (1, 0, 0..10, Blocked),
            (1, 0, 10..50, Running),
            (1, 0, 50..90, Blocked),
            (1, 0, 90..100, Running),
        ];
        let mut threads = by_thread(stretches.into_iter().map(stretch));
        let states = threads.entry(VICTIM).or_default();
        states.minor_faults.push(5..30);
        states.major_faults.push(92);
        let faults = |is_major, sample_tick| Activity::PageFaults {
            is_major,
            sample_tick,
        };
        let expected = [
            (10, Activity::Blocked),
            (30, faults(false, 30)),
            (50, Activity::Running),
            (90, faults(true, 92)),
            (100, Activity::Running),
        ];
        assert_eq!(
            ends(&Schedule::new(threads, [].into_iter()), 0..100),
            expected
        );
    }

    #[test]
    fn a_wait_gives_blocked_time_its_reason() {
        let stretches = [(1, 0, 0..10, Running), (1, 0, 10..20, Blocked)];
        let threads = by_thread(stretches.into_iter().map(stretch));
        let waits = [(8..20, Io), (30..50, Locked), (60..70, Io)].into_iter();
        let split =
            Schedule::new(threads, waits.map(|it| (VICTIM, it.0, it.1))).split(VICTIM, 0, 100);
        assert_eq!(
            [split.running, split.io, split.locked, split.unknown],
            [10, 10, 20, 60]
        );
    }
}
