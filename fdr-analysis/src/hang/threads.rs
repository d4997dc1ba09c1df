//! What each thread was doing at the end of a log.

use std::collections::BTreeMap;

use fdr_indexer::{Call, Frames, LogSet, SampleKind, Thread, Wait, WaitKind};
use rustc_hash::FxHashMap;

use super::{Stand, State};
use crate::Error;
use crate::critical_path::names::Names;
use crate::critical_path::{Basis, Blocking, Site, Track};
use crate::frames::{FrameTable, Lookup, MissingBinary};
use crate::off_cpu::Schedule;

/// A thread is judged by this much of the log's end.
const RECENT_NS: u64 = 1_000_000_000;

/// A pid and a tid.
pub(super) type Ids = (u32, u32);

/// The newest thread with some ids.
#[derive(Default)]
struct Seen<'a> {
    incarnation: u64,
    calls: Option<&'a Thread>,
    open: Option<Wait<'a>>,
    /// The longest of its recent waits that have ended.
    retried: Option<Wait<'a>>,
    /// The recent time in those.
    retried_ticks: u64,
    /// The weight of each stack among its recent CPU samples.
    samples: FxHashMap<Frames<'a>, u64>,
    state: Option<State>,
    /// The wait that its state refers to.
    wait: Option<(Wait<'a>, Blocking)>,
    /// The innermost function of the program's own in that.
    waits_in: Option<u32>,
    is_parked: bool,
}

pub(super) struct Threads<'a> {
    /// The last tick that the log knows of.
    pub now: u64,
    recent_ticks: u64,
    pub has_waits: bool,
    /// For each object that a thread is waiting for: the threads that have signalled or released it, and when last.
    wakers: FxHashMap<u64, FxHashMap<Ids, u64>>,
    seen: BTreeMap<Ids, Seen<'a>>,
    names: Names<'a>,
}

/// The entry of a thread, unless a later one has taken its ids.
fn entry<'s, 'a>(
    seen: &'s mut BTreeMap<Ids, Seen<'a>>,
    ids: Ids,
    incarnation: u64,
) -> Option<&'s mut Seen<'a>> {
    let known = seen.entry(ids).or_default();
    if known.incarnation < incarnation {
        *known = Seen {
            incarnation,
            ..Seen::default()
        };
    }
    (known.incarnation == incarnation).then_some(known)
}

impl<'a> Threads<'a> {
    pub(super) fn of(logs: &'a LogSet, lookup: &Lookup) -> Result<Self, Error> {
        let log = &logs.logs()[0];
        let triggers = log.snapshot().into_iter().flat_map(|it| &it.triggers);
        let cpu_samples = || log.samples().filter(|it| it.kind == SampleKind::Cpu);
        let last_wait = log.waits().map(|it| it.end_tick).max();
        let ends = (log.threads().iter().map(Thread::last_tick))
            .chain(triggers.map(|it| it.end_tick))
            .chain(cpu_samples().map(|it| it.tick))
            .chain(log.stretches().map(|it| it.end_tick));
        let now = ends.chain(last_wait).max().unwrap_or(0);
        let since = now.saturating_sub(logs.clock().ticks(RECENT_NS));

        let (mut seen, mut wakers) = (BTreeMap::new(), FxHashMap::<_, FxHashMap<_, _>>::default());
        for thread in log.threads() {
            if let Some(it) = entry(
                &mut seen,
                (thread.pid(), thread.tid()),
                thread.incarnation(),
            ) {
                it.calls = Some(thread);
            }
        }
        for wait in log
            .waits()
            .filter(|it| it.unfinished || it.end_tick > since)
        {
            let Some(it) = entry(&mut seen, (wait.pid, wait.tid), wait.incarnation) else {
                continue;
            };
            wakers.entry(wait.object).or_default();
            if wait.unfinished {
                it.open = Some(wait);
            } else {
                let recent = wait.end_tick.saturating_sub(wait.start_tick.max(since));
                it.retried_ticks = it.retried_ticks.saturating_add(recent);
                it.retried =
                    (it.retried.into_iter().chain([wait])).max_by_key(Wait::duration_ticks);
            }
        }
        for sample in cpu_samples().filter(|it| it.tick > since) {
            if let Some(it) = entry(&mut seen, (sample.pid, sample.tid), sample.incarnation) {
                let weight = it.samples.entry(sample.frames).or_default();
                *weight = weight.saturating_add(sample.weight);
            }
        }
        for it in log.stretches().filter(|it| it.end_tick > since) {
            entry(&mut seen, (it.pid, it.tid), it.incarnation);
        }
        for wake in log.wakes().filter(|it| it.object != 0) {
            if let Some(threads) = wakers.get_mut(&wake.object) {
                let last: &mut u64 = threads.entry((wake.pid, wake.tid)).or_default();
                *last = wake.tick.max(*last);
            }
        }

        let stacks = seen.values().flat_map(|it| {
            let waits = it.open.iter().chain(&it.retried).map(|wait| wait.frames);
            waits.chain(it.samples.keys().copied())
        });
        let frames = stacks.flat_map(|stack| stack.iter().map(|frame| (0, frame)));
        let mut names = Names::new(logs, FrameTable::of(logs, frames, lookup)?);
        let schedule = Schedule::of(log);
        for (&ids, it) in &mut seen {
            let split = (schedule.as_ref()).map(|it| it.split(ids, since, now - since));
            let (on_cpu, off_cpu) =
                split.map_or((0, 0), |it| (it.running + it.preempted, it.blocked));
            it.judge(since..now, on_cpu, off_cpu, &mut names);
        }
        Ok(Self {
            now,
            recent_ticks: now - since,
            has_waits: last_wait.is_some(),
            wakers,
            seen,
            names,
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Ids> {
        self.seen.keys().copied()
    }

    pub(super) fn missing(&self) -> &[MissingBinary] {
        self.names.table().missing()
    }

    pub(super) fn state(&self, ids: Ids) -> State {
        (self.seen.get(&ids).and_then(|it| it.state)).unwrap_or(State::Unknown)
    }

    /// The wait that the thread is in, or keeps returning to.
    pub(super) fn record(&self, ids: Ids) -> Option<&Wait<'a>> {
        Some(&self.seen.get(&ids)?.wait.as_ref()?.0)
    }

    /// What that is for.
    pub(super) fn wait(&self, ids: Ids) -> Option<&Blocking> {
        Some(&self.seen.get(&ids)?.wait.as_ref()?.1)
    }

    /// The process, and the innermost function of the program's in which the thread waits. A closure that is inlined
    /// into the standard library's code leaves none.
    pub(super) fn waits_in(&self, ids: Ids) -> (u32, Option<u32>) {
        (ids.0, self.seen.get(&ids).and_then(|it| it.waits_in))
    }

    /// Whether the thread waits on a futex of its own, whose key says nothing of the lock.
    pub(super) fn is_parked(&self, ids: Ids) -> bool {
        self.seen.get(&ids).is_some_and(|it| it.is_parked)
    }

    /// The threads that have signalled or released `object`, and when each last did.
    pub(super) fn wakers(&self, object: u64) -> impl Iterator<Item = (Ids, u64)> {
        let threads = self.wakers.get(&object).into_iter().flatten();
        threads.map(|(&ids, &tick)| (ids, tick))
    }

    pub(super) fn calls(&self, ids: Ids) -> Option<&'a Thread> {
        self.seen.get(&ids)?.calls
    }

    /// Outermost first.
    pub(super) fn open_calls(&self, ids: Ids) -> Vec<Call<'a>> {
        self.calls(ids)
            .map(Thread::unfinished_calls)
            .unwrap_or_default()
    }

    pub(super) fn stand(&mut self, ids: Ids) -> Stand {
        let (state, mut open) = (self.state(ids), self.open_calls(ids));
        let (none, names) = (Seen::default(), &mut self.names);
        let seen = self.seen.get(&ids).unwrap_or(&none);
        let (mut stack, mut basis) = (seen.wait.as_ref().map(|it| it.0.frames), Basis::Recorded);
        if state == State::Running {
            // Samples that differ only in their addresses count together.
            let mut paths = BTreeMap::<_, (u64, u64, Frames<'a>)>::new();
            for (&frames, &weight) in &seen.samples {
                let path = names.stack((0, frames)).path.clone();
                let (sum, most, commonest) = paths.entry(path).or_insert((0, 0, frames));
                *sum = sum.saturating_add(weight);
                if weight > *most {
                    (*most, *commonest) = (weight, frames);
                }
            }
            paths.remove(&Vec::new());
            stack = paths.into_values().max_by_key(|it| it.0).map(|it| it.2);
            basis = stack.map_or(basis, |_| Basis::Sampled);
        }
        if stack.is_some() && state != State::Waiting {
            // Those that come and go need not be the ones in the stack.
            let last_tick = seen.calls.map_or(0, Thread::last_tick);
            let age = |it: &Call| self.now.max(last_tick).saturating_sub(it.start_tick);
            let oldest = open.first().map_or(0, age);
            open.retain(|it| age(it) >= oldest.min(self.recent_ticks) / 2);
        }
        let traced = names.traced(&Vec::from_iter(open.iter().map(|it| it.function)));
        let named = stack
            .map(|it| names.stack((0, it)).clone())
            .unwrap_or_default();
        let path = names.merge(&traced, &named.path);
        let function = |id: &u32| names.functions()[*id as usize].clone();
        Stand {
            track: Track::new(0, (ids.0, ids.1, seen.incarnation)),
            state,
            site: Site {
                line: named.line.filter(|_| path.last() == named.path.last()),
                path: path.iter().map(function).collect(),
            },
            basis,
            wait: seen.wait.as_ref().map(|it| it.1.clone()),
            ticks: (seen.wait.as_ref().filter(|_| state == State::Waiting))
                .map_or(0, |it| it.0.duration_ticks()),
            tie: None,
            other_holders: 0,
        }
    }
}

impl<'a> Seen<'a> {
    /// Decides the state, given the thread's `recent` ticks on and off the CPU as far as they are known.
    fn judge(
        &mut self,
        recent: std::ops::Range<u64>,
        on_cpu: u64,
        off_cpu: u64,
        names: &mut Names<'a>,
    ) {
        let span = recent.end - recent.start;
        let open_ticks = self.open.map_or(0, |it| it.duration_ticks());
        let has_events = (self.calls).is_some_and(|it| it.last_tick() > recent.end - span / 10);
        let (state, wait) = if open_ticks > span / 10 {
            (State::Waiting, self.open)
        } else if self.retried_ticks.saturating_add(open_ticks) > span / 2 {
            // Only an open wait has a holder.
            let is_alike = |it: &Wait| self.retried.is_some_and(|other| other.call == it.call);
            let mut wait = self.open.filter(is_alike).or(self.retried);
            // A short wait may end before the snapshot has read its stack.
            if let (Some(wait), Some(earlier)) = (&mut wait, self.retried)
                && wait.frames.iter().next().is_none()
            {
                wait.frames = earlier.frames;
            }
            (State::Retrying, wait)
        } else if self.open.is_some()
            && (on_cpu < span / 2 || self.open.is_some_and(|it| it.holder.is_some()))
        {
            (State::Waiting, self.open)
        } else if off_cpu > span / 10 * 9 {
            (State::Blocked, None)
        } else if on_cpu > span / 2 || has_events || !self.samples.is_empty() {
            (State::Running, None)
        } else {
            (State::Unknown, None)
        };
        self.state = Some(state);
        self.wait = wait.map(|wait| {
            let named = names.stack((0, wait.frames));
            (self.waits_in, self.is_parked) = (named.path.last().copied(), named.is_parked);
            let is_lock = match wait.kind {
                WaitKind::Futex => named.is_lock || wait.holder_is_inferred,
                // It has been signalled, and waits for its mutex.
                WaitKind::Condition => wait.holder.is_some(),
                _ => false,
            };
            let blocking = Blocking {
                call: String::from_utf8_lossy(wait.call).into(),
                target: String::from_utf8_lossy(wait.target).into(),
                kind: if is_lock { WaitKind::Lock } else { wait.kind },
            };
            (wait, blocking)
        });
    }
}
