//! Cuts an interval into pieces, in each of which one track did one thing that the interval waited for.

mod blame;

use std::ops::Range;

use fdr_indexer::{Wait, Wake};

use super::chain::{Activity, Link, Track};
use super::records::{Interval, Records, track};
use super::wakers::{Wakers, is_lock};
use crate::off_cpu::{self, Schedule};

/// Bounds the stack. A convoy hands a lock on without adding to the depth.
const MAX_DEPTH: usize = 64;
/// Bounds the time and the memory of all walks together.
const MAX_PIECES: usize = 1 << 19;

/// One track held up by another.
#[derive(Clone, Copy)]
pub(super) struct Step<'r, 'a> {
    pub parent: Option<usize>,
    pub track: Track,
    /// `None` for preemption.
    pub wait: Option<&'r Wait<'a>>,
    /// A tick at which the track stood there.
    pub tick: u64,
    pub link: Link,
}

/// Where the walk stands.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'r, 'a> {
    pub track: Track,
    /// The index of the step that led to the track.
    pub step: Option<usize>,
    /// What the track did to end that step.
    pub wake: Option<&'r Wake<'a>>,
}

pub(super) struct Piece<'r, 'a> {
    pub at: Cursor<'r, 'a>,
    pub ticks: Range<u64>,
    pub activity: Activity,
    pub wait: Option<&'r Wait<'a>>,
    /// For page faults, the tick of their sample.
    pub fault_tick: Option<u64>,
    /// The time that the scheduler's states cut it out of.
    pub span: Range<u64>,
}

pub(super) struct Walker<'r, 'a> {
    records: &'r Records<'a>,
    wakers: Wakers<'r, 'a>,
    schedules: &'r [Schedule],
    /// The interval that is being walked.
    whole: Range<u64>,
    pub steps: Vec<Step<'r, 'a>>,
    /// Those of each interval follow each other in order of time, and cover it.
    pub pieces: Vec<Piece<'r, 'a>>,
}

fn clip(ticks: &Range<u64>, start: u64, end: u64) -> Range<u64> {
    ticks.start.max(start)..ticks.end.min(end)
}

impl<'r, 'a> Walker<'r, 'a> {
    pub(super) fn new(
        records: &'r Records<'a>,
        wakers: Wakers<'r, 'a>,
        schedules: &'r [Schedule],
    ) -> Self {
        Self {
            records,
            wakers,
            schedules,
            whole: 0..0,
            steps: Vec::new(),
            pieces: Vec::new(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.pieces.len() >= MAX_PIECES
    }

    /// Returns the indices of the interval's pieces.
    pub(super) fn walk(&mut self, interval: &Interval) -> Range<usize> {
        let first = self.pieces.len();
        self.whole = interval.ticks.clone();
        let at = Cursor {
            track: interval.track,
            step: None,
            wake: None,
        };
        self.track(at, interval.ticks.clone());
        first..self.pieces.len()
    }

    fn push(
        &mut self,
        at: Cursor<'r, 'a>,
        ticks: Range<u64>,
        activity: Activity,
        wait: Option<&'r Wait<'a>>,
    ) {
        if !ticks.is_empty() {
            self.pieces.push(Piece {
                at,
                span: ticks.clone(),
                ticks,
                activity,
                wait,
                fault_tick: None,
            });
        }
    }

    fn track(&mut self, at: Cursor<'r, 'a>, ticks: Range<u64>) {
        let mut from = ticks.start;
        for wait in self.records.waits(at.track, &ticks) {
            if self.is_full() {
                return self.push(at, from..ticks.end, Activity::Lost, None);
            }
            self.outside_waits(at, from..wait.start_tick);
            let inside = clip(&ticks, wait.start_tick, wait.end_tick);
            from = inside.end;
            if is_lock(wait) {
                self.lock(at, wait, wait.object, wait.start_tick, inside);
            } else {
                self.signal(at, wait, inside);
            }
        }
        self.outside_waits(at, from..ticks.end);
    }

    fn outside_waits(&mut self, at: Cursor<'r, 'a>, ticks: Range<u64>) {
        let own = self.records.tracks.get(&at.track);
        let own = own.filter(|own| own.has_all_switches && at.step.is_some());
        let born = own.and_then(|own| own.first_tick).unwrap_or(0);
        let known = born.max(self.records.kept_from[at.track.log]);
        self.push(at, clip(&ticks, 0, born), Activity::NotStarted, None);
        self.push(at, clip(&ticks, born, known), Activity::Lost, None);
        self.leaf(at, clip(&ticks, known, u64::MAX), Activity::Running, None);
    }

    /// Adds time that waited for no other track, unless for its CPU.
    fn leaf(
        &mut self,
        at: Cursor<'r, 'a>,
        ticks: Range<u64>,
        activity: Activity,
        wait: Option<&'r Wait<'a>>,
    ) {
        let Some(schedule) = self
            .schedules
            .get(at.track.log)
            .filter(|_| !ticks.is_empty())
        else {
            return self.push(at, ticks, activity, wait);
        };
        let first = self.pieces.len();
        for part in schedule.parts((at.track.pid, at.track.tid), ticks.clone()) {
            let ticks = part.start..part.end;
            match part.activity {
                off_cpu::Activity::Preempted {
                    by: Some((pid, tid)),
                } => {
                    let next = track(at.track.log, pid, tid);
                    let next = self.step(at, None, part.start, Link::Preempted, next, None);
                    self.push(next, ticks, Activity::Running, None);
                }
                off_cpu::Activity::Preempted { .. } if activity != Activity::Scheduling => {
                    self.push(at, ticks, Activity::Preempted, None);
                }
                off_cpu::Activity::Throttled => self.push(at, ticks, Activity::Throttled, None),
                off_cpu::Activity::PageFaults { sample_tick, .. } if wait.is_none() => {
                    let (activity, fault_tick) = (Activity::PageFaults, Some(sample_tick));
                    self.pieces.push(Piece {
                        at,
                        span: ticks.clone(),
                        ticks,
                        activity,
                        wait,
                        fault_tick,
                    });
                }
                off_cpu::Activity::Blocked if wait.is_none() => {
                    self.push(at, ticks, Activity::Blocked, None);
                }
                _ => self.push(at, ticks, activity, wait),
            }
        }
        for piece in &mut self.pieces[first..] {
            piece.span = ticks.clone();
        }
    }

    fn step(
        &mut self,
        at: Cursor<'r, 'a>,
        wait: Option<&'r Wait<'a>>,
        tick: u64,
        link: Link,
        next: Track,
        wake: Option<&'r Wake<'a>>,
    ) -> Cursor<'r, 'a> {
        self.steps.push(Step {
            parent: at.step,
            track: at.track,
            wait,
            tick,
            link,
        });
        Cursor {
            track: next,
            step: Some(self.steps.len() - 1),
            wake,
        }
    }

    /// Goes on to the track that held up `wait` during `ticks`.
    fn follow(
        &mut self,
        at: Cursor<'r, 'a>,
        wait: &'r Wait<'a>,
        ticks: Range<u64>,
        link: Link,
        next: Track,
        wake: Option<&'r Wake<'a>>,
    ) {
        if ticks.is_empty() {
            return;
        }
        let step = |index: Option<usize>| index.map(|index| &self.steps[index]);
        let mut earlier = std::iter::successors(step(at.step), |it| step(it.parent));
        if earlier.clone().count() >= MAX_DEPTH || self.is_full() {
            self.push(at, ticks, Activity::Lost, Some(wait));
        } else if next == at.track || earlier.any(|step| step.track == next) {
            self.push(at, ticks, Activity::Cycle, Some(wait));
        } else {
            let next = self.step(at, Some(wait), ticks.start, link, next, wake);
            self.track(next, ticks);
        }
    }
}
