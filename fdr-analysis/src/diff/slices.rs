//! The second pass finds the caps on self time, and the third sums what the plan asks for by slice.
//!
//! A subject's calls are taken in the order of the log, thread after thread. Its slices start at even
//! distances, and hold as many calls as the shorter run can give each. So if nothing has changed,
//! a slice of one run is as likely as one of the other to be the slower, however skewed the times are.

use std::ops::AddAssign;

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, EventCost, LogSet, Thread};
use rustc_hash::FxHashSet;

use super::plan::{Plan, Timing};
use super::totals::Totals;
use super::visit_both;
use crate::Error;
use crate::paths::Paths;

pub(super) const SLICES: usize = 16;
/// The index for calls that belong to no slice.
const BETWEEN: u8 = SLICES as u8;

/// A measured time, and how many steps from one event to the next it has. Each holds the cost of an event.
#[derive(Clone, Copy, Default)]
pub(super) struct Time {
    pub ticks: u64,
    pub steps: u64,
}

impl AddAssign for Time {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.ticks = self.ticks.saturating_add(other.ticks);
        self.steps = self.steps.saturating_add(other.steps);
    }
}

impl Time {
    pub(super) fn program_ticks(self, cost: EventCost) -> u64 {
        self.ticks - cost.part_of(self.ticks, self.steps)
    }

    /// At most `cap` ticks, with no more steps than fit in them.
    #[inline]
    fn capped(self, cap: u64, cost: EventCost) -> Self {
        if self.ticks <= cap {
            return self;
        }
        Self {
            ticks: cap,
            steps: self.steps.min((cap as f64 / cost.ticks()) as u64),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slice {
    pub entered: u64,
    /// The complete calls. Only these are in `own` and `total`.
    pub timed: u64,
    pub own: Time,
    pub total: Time,
}

/// One run's measurements, indexed as the plan's timings and rates. The last slice of each is [`BETWEEN`].
pub(super) struct Slices {
    pub timings: Vec<[Slice; SLICES + 1]>,
    pub rates: Vec<[u64; SLICES + 1]>,
    pub outlier_ticks: u64,
    /// All steps inside calls.
    pub steps: u64,
    pub cost: EventCost,
}

pub(super) fn measure(logs: &LogSet, totals: &Totals, plan: &Plan) -> Result<[Slices; 2], Error> {
    let (paths, timings) = (&totals.paths, plan.timings.len());
    let [first, second] = visit_both(logs, &totals.merged, |_| BitLengths {
        paths,
        plan,
        counts: vec![[0; BITS]; timings],
    })?;
    // One cap serves both runs, so that both are measured alike.
    let caps: Vec<u64> = first
        .counts
        .into_iter()
        .zip(second.counts)
        .map(|(a, b)| cap(&a).max(cap(&b)))
        .collect();
    // The slicer merges functions itself, since it must count their events.
    let slicers = visit_both(logs, &FxHashSet::default(), |run| Slicer {
        merged: &totals.merged,
        paths,
        plan,
        caps: &caps,
        cursors: plan
            .timings
            .iter()
            .map(|timing| Cursor::new(timing, run))
            .collect(),
        slices: Slices {
            timings: vec![Default::default(); timings],
            rates: vec![Default::default(); plan.rates.len()],
            outlier_ticks: 0,
            steps: 0,
            cost: totals.costs[run],
        },
    })?;
    Ok(slicers.map(|slicer| slicer.slices))
}

const BITS: usize = u64::BITS as usize + 1;

/// The power of two that only the slowest 1% of the calls exceed. That 1% is rounded up to a whole call.
fn cap(counts: &[u64; BITS]) -> u64 {
    let (outliers, mut above) = (counts.iter().sum::<u64>().div_ceil(100), 0);
    let bits = counts.iter().rposition(|count| {
        above += count;
        above > outliers
    });
    1u64.checked_shl(bits.unwrap_or(0) as u32)
        .unwrap_or(u64::MAX)
}

/// Counts self times by their number of bits.
struct BitLengths<'p> {
    paths: &'p Paths,
    plan: &'p Plan,
    counts: Vec<[u64; BITS]>,
}

impl<'a> CallVisitor<'a> for BitLengths<'_> {
    type Frame = u32;

    fn begin_thread(&mut self, _: &'a Thread) -> u32 {
        Paths::ROOT
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut u32) -> u32 {
        self.paths.get(*parent, entry.function).unwrap_or_default()
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, node: u32, _: &mut u32) {
        let bits = u64::BITS - call.self_ticks.leading_zeros();
        for timing in self.plan.routes[node as usize].timings {
            if let Some(counts) = self.counts.get_mut(timing as usize) {
                counts[bits as usize] += 1;
            }
        }
    }
}

/// Assigns a subject's calls to its slices.
struct Cursor {
    calls: u64,
    slices: u64,
    per_slice: u64,
    /// The slices that have begun, and the calls that have.
    begun: u64,
    seen: u64,
    slice_end: u64,
    next_start: u64,
}

impl Cursor {
    fn new(timing: &Timing, run: usize) -> Self {
        let fewest = timing.counts[0].calls.min(timing.counts[1].calls);
        let slices = fewest.min(SLICES as u64);
        let calls = timing.counts[run].calls;
        Self {
            calls,
            slices,
            per_slice: fewest / slices,
            begun: 0,
            seen: 0,
            slice_end: 0,
            next_start: 0,
        }
    }

    #[inline]
    fn next_slice(&mut self) -> u8 {
        if self.seen == self.next_start && self.begun < self.slices {
            self.begun += 1;
            self.slice_end = self.seen + self.per_slice;
            self.next_start = self.begun * self.calls / self.slices;
        }
        self.seen += 1;
        if self.seen <= self.slice_end {
            self.begun as u8 - 1
        } else {
            BETWEEN
        }
    }
}

struct Slicer<'p> {
    paths: &'p Paths,
    plan: &'p Plan,
    caps: &'p [u64],
    merged: &'p FxHashSet<u32>,
    cursors: Vec<Cursor>,
    slices: Slices,
}

struct Frame {
    node: u32,
    /// By path and by function.
    slices: [u8; 2],
    /// If set, `node` and `slices` are those of the nearest caller that is not merged.
    is_merged: bool,
    /// The self time so far: a step for each callee's entry, and the time of merged callees.
    own: Time,
    callees: Time,
}

impl Frame {
    fn new(node: u32) -> Self {
        Self {
            node,
            slices: [BETWEEN; 2],
            is_merged: false,
            own: Time::default(),
            callees: Time::default(),
        }
    }
}

impl<'a> CallVisitor<'a> for Slicer<'_> {
    type Frame = Frame;

    fn begin_thread(&mut self, _: &'a Thread) -> Frame {
        Frame::new(Paths::ROOT)
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Frame) -> Frame {
        parent.own.steps += 1;
        if self.merged.contains(&entry.function) {
            return Frame {
                slices: parent.slices,
                is_merged: true,
                ..Frame::new(parent.node)
            };
        }
        let mut frame = Frame::new(
            self.paths
                .get(parent.node, entry.function)
                .unwrap_or_default(),
        );
        if entry.origin == EntryOrigin::Lost {
            return frame;
        }
        let route = self.plan.routes[frame.node as usize];
        for view in 0..2 {
            let timing = route.timings[view] as usize;
            if let Some(cursor) = self.cursors.get_mut(timing) {
                frame.slices[view] = cursor.next_slice();
                self.slices.timings[timing][usize::from(frame.slices[view])].entered += 1;
            }
            if let Some(calls) = self.slices.rates.get_mut(route.rates[view] as usize) {
                calls[usize::from(parent.slices[view])] += 1;
            }
        }
        frame
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, frame: Frame, parent: &mut Frame) {
        let mut measured = frame.own;
        measured += Time {
            ticks: call.self_ticks,
            steps: 1,
        };
        if frame.is_merged {
            parent.own += measured;
            parent.callees += frame.callees;
            return;
        }
        let timings = self.plan.routes[frame.node as usize].timings;
        let cap = timings
            .iter()
            .find_map(|&timing| self.caps.get(timing as usize));
        let own = cap.map_or(measured, |&cap| measured.capped(cap, self.slices.cost));
        let mut total = frame.callees;
        total += own;
        parent.callees += total;
        self.slices.steps += measured.steps;
        self.slices.outlier_ticks = self
            .slices
            .outlier_ticks
            .saturating_add(measured.ticks - own.ticks);
        if call.status != CallStatus::Complete || call.cut_short {
            return;
        }
        for (timing, slice) in timings.into_iter().zip(frame.slices) {
            if let Some(slices) = self.slices.timings.get_mut(timing as usize) {
                let slice = &mut slices[usize::from(slice)];
                slice.timed += 1;
                slice.own += own;
                slice.total += total;
            }
        }
    }
}
