//! Works out how much of each row's measured time is the cost of recording.

use fdr_indexer::{Call, CallSource, CallVisitor, Entry, EntryOrigin, LogSet, Thread};
use rustc_hash::FxHashMap;

use super::Options;
use super::probe::{Group, Key, RowProbe};
use crate::Error;
use crate::statistics::Probe;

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

#[derive(Default)]
struct Counts {
    rows: FxHashMap<Key, Steps>,
    /// The steps of calls that were still open where a worker's part of the log ended.
    pieces: Vec<(CallKey, Steps)>,
    /// The rows of the measured calls that began in an earlier part.
    ends: FxHashMap<CallKey, Key>,
}

/// The steps of the measured calls, by row.
pub(super) fn count(
    logs: &impl CallSource,
    options: &Options,
) -> Result<FxHashMap<Key, Steps>, Error> {
    let outline: &LogSet = logs.outline();
    let begin = |log, counts| Counter {
        probe: RowProbe::new(outline, log, options),
        log,
        counts,
        events: 0,
        open: Vec::new(),
    };
    let end = |mut counter: Counter<'_>| {
        counter.save_open_calls();
        counter.counts
    };
    let mut all = Counts::default();
    for counts in logs.gather(Counts::default, begin, end)? {
        for (key, steps) in counts.rows {
            all.rows.entry(key).or_default().add(steps);
        }
        all.pieces.extend(counts.pieces);
        all.ends.extend(counts.ends);
    }
    for (call, steps) in all.pieces {
        if let Some(&key) = all.ends.get(&call) {
            all.rows.entry(key).or_default().add(steps);
        }
    }
    Ok(all.rows)
}

struct OpenCall {
    id: u64,
    is_resumed: bool,
    events_before: u64,
    own_steps: u64,
}

struct Counter<'a> {
    probe: RowProbe<'a>,
    log: usize,
    counts: Counts,
    events: u64,
    open: Vec<OpenCall>,
}

impl Counter<'_> {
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

impl<'a> CallVisitor<'a> for Counter<'_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.save_open_calls();
        self.probe.root(thread);
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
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

    #[inline]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.step();
        let (open, sample) = (self.open.pop(), self.probe.leave(call, &(), &()));
        if let (Some(open), Some(sample)) = (open, sample)
            && sample.key.group() == Group::Measured
        {
            let steps = self.steps_of(&open);
            self.counts.rows.entry(sample.key).or_default().add(steps);
            if open.is_resumed {
                self.counts.ends.insert((self.log, open.id), sample.key);
            }
        }
    }
}
