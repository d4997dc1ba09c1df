//! Works out how much of each row's measured time is the cost of recording.

use std::sync::{Mutex, PoisonError};

use fdr_indexer::{Call, Entry, EntryOrigin, Thread};
use rustc_hash::FxHashMap;

use super::probe::{Key, RowProbe};
use crate::statistics::{Probe, SLOT_BITS, Sample, slot_of};

/// Counts steps. A step is the time from one event to the next, and includes the cost of recording one
/// event.
#[derive(Clone, Copy, Default)]
pub(super) struct Steps {
    /// All steps from the calls' entries to their exits.
    pub total: u64,
    /// The steps during which one of the calls was the innermost.
    pub own: u64,
}

impl Steps {
    #[inline]
    fn add(&mut self, other: Self) {
        self.total += other.total;
        self.own += other.own;
    }
}

/// A log's index and a call's id.
type CallKey = (usize, u64);

/// What all [`Counter`]s have found.
#[derive(Default)]
pub(super) struct Counts {
    rows: FxHashMap<Key, Steps>,
    /// The steps of calls that were still open where a worker's part of the log ended.
    pieces: Vec<(CallKey, Steps)>,
    /// The rows of the measured calls that began in an earlier part.
    ends: FxHashMap<CallKey, Key>,
}

impl Counts {
    #[inline(never)]
    fn add(&mut self, key: Key, steps: Steps) {
        self.rows.entry(key).or_default().add(steps);
    }

    /// The steps of the measured calls, by row.
    pub(super) fn into_rows(mut self) -> FxHashMap<Key, Steps> {
        for (call, steps) in std::mem::take(&mut self.pieces) {
            if let Some(&key) = self.ends.get(&call) {
                self.add(key, steps);
            }
        }
        self.rows
    }
}

struct OpenCall {
    id: u64,
    is_resumed: bool,
    events_before: u64,
    own_steps: u64,
}

/// Counts steps beside a [`RowProbe`], so that the log is read only once. When dropped, it adds them to `all`.
pub(super) struct Counter<'a> {
    probe: RowProbe<'a>,
    log: usize,
    all: &'a Mutex<Counts>,
    counts: Counts,
    /// A direct-mapped cache in front of the rows of `counts`.
    slots: Box<[Option<(Key, Steps)>; 1 << SLOT_BITS]>,
    events: u64,
    open: Vec<OpenCall>,
}

impl<'a> Counter<'a> {
    pub(super) fn new(probe: RowProbe<'a>, log: usize, all: &'a Mutex<Counts>) -> Self {
        Self {
            probe,
            log,
            all,
            counts: Counts::default(),
            slots: Box::new([None; _]),
            events: 0,
            open: Vec::new(),
        }
    }

    /// An event ends a step of every open call.
    #[inline]
    fn step(&mut self) {
        self.events += 1;
        if let Some(innermost) = self.open.last_mut() {
            innermost.own_steps += 1;
        }
    }

    #[inline]
    fn steps_of(&self, call: &OpenCall) -> Steps {
        Steps {
            total: self.events - call.events_before,
            own: call.own_steps,
        }
    }

    fn save_open_calls(&mut self) {
        while let Some(call) = self.open.pop() {
            let piece = ((self.log, call.id), self.steps_of(&call));
            self.counts.pieces.push(piece);
        }
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        self.save_open_calls();
        let mut all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = self.slots.iter().flatten().copied();
        for (key, steps) in cached.chain(self.counts.rows.drain()) {
            all.add(key, steps);
        }
        all.pieces.append(&mut self.counts.pieces);
        all.ends.extend(self.counts.ends.drain());
    }
}

impl Probe for Counter<'_> {
    type Key = Key;
    type Frame = ();

    fn root(&mut self, thread: &Thread) {
        self.save_open_calls();
        self.probe.root(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry, (): &()) {
        if entry.origin == EntryOrigin::Recorded {
            self.step();
        }
        self.open.push(OpenCall {
            id: entry.id,
            is_resumed: entry.origin == EntryOrigin::Resumed,
            events_before: self.events,
            own_steps: 0,
        });
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call, (): &(), (): &()) -> Option<Sample<Key>> {
        self.step();
        let (open, sample) = (self.open.pop(), self.probe.leave(call, &(), &()));
        if let (Some(open), Some(Sample { key, .. })) = (open, sample)
            && key.is_measured()
        {
            let steps = self.steps_of(&open);
            match &mut self.slots[slot_of(&key)] {
                Some((owner, sum)) if *owner == key => sum.add(steps),
                Some(_) => self.counts.add(key, steps),
                free => *free = Some((key, steps)),
            }
            if open.is_resumed {
                self.counts.ends.insert((self.log, open.id), key);
            }
        }
        sample
    }
}
