//! A call with its duration, and a heap that keeps the slowest ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fdr_indexer::{Call, Span};

/// One complete call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct TimedCall {
    /// Which of the logs it is in.
    pub log: usize,
    /// When it began.
    pub start_tick: u64,
    /// Its [id](Call::id) in that log.
    pub id: u64,
    /// Its process.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// The function.
    pub function: u32,
    /// How long it took.
    pub duration_ticks: u64,
    /// Its logged arguments.
    pub arguments: Vec<u64>,
    /// It began before the oldest record that survives.
    pub cut_short: bool,
    /// If this is a span's lifetime. The thread is then the one that ended it, and the id its number.
    pub span: Option<Span>,
}

impl TimedCall {
    pub(crate) fn new(log: usize, (pid, tid): (u32, u32), call: &Call<'_>) -> Self {
        let &Call {
            start_tick,
            id,
            function,
            cut_short,
            ..
        } = call;
        let (duration_ticks, arguments) = (call.elapsed_ticks(), call.arguments.iter().collect());
        Self {
            log,
            start_tick,
            id,
            pid,
            tid,
            function,
            duration_ticks,
            arguments,
            cut_short,
            span: None,
        }
    }

    pub(crate) fn of_span(log: usize, (pid, tid): (u32, u32), span: &Span) -> Self {
        Self {
            log,
            start_tick: span.start_tick,
            id: span.number,
            pid,
            tid,
            function: span.function,
            duration_ticks: span.duration_ticks().unwrap_or(0),
            arguments: span.argument.into_iter().collect(),
            cut_short: false,
            span: Some(*span),
        }
    }

    /// Sorts the slowest first, and equals by their start.
    pub(crate) fn rank(&self) -> (Reverse<u64>, usize, u64, u64) {
        (
            Reverse(self.duration_ticks),
            self.log,
            self.start_tick,
            self.id,
        )
    }
}

/// Keeps the slowest few of the calls that it is offered.
pub(crate) struct SlowestCalls {
    /// The fastest is on top.
    calls: BinaryHeap<(Reverse<u64>, TimedCall)>,
    room: usize,
    /// Shorter calls have no chance.
    least_ticks: u64,
}

impl SlowestCalls {
    pub(crate) fn new(room: usize) -> Self {
        Self {
            calls: BinaryHeap::new(),
            room,
            least_ticks: 0,
        }
    }

    #[inline]
    pub(crate) fn offer(&mut self, log: usize, thread: (u32, u32), call: &Call<'_>) {
        if call.elapsed_ticks() >= self.least_ticks {
            self.insert(TimedCall::new(log, thread, call));
        }
    }

    pub(crate) fn offer_span(&mut self, log: usize, thread: (u32, u32), span: &Span) {
        if span.duration_ticks() >= Some(self.least_ticks) {
            self.insert(TimedCall::of_span(log, thread, span));
        }
    }

    #[cold]
    fn insert(&mut self, call: TimedCall) {
        self.calls.push((Reverse(call.duration_ticks), call));
        if self.calls.len() > self.room {
            self.calls.pop();
            self.least_ticks = self
                .calls
                .peek()
                .map_or(u64::MAX, |(Reverse(ticks), _)| *ticks);
        }
    }

    /// The slowest of them all, slowest first.
    pub(crate) fn merge(tops: impl Iterator<Item = Self>) -> Vec<TimedCall> {
        let merged = tops.reduce(|mut all, top| {
            top.calls.into_iter().for_each(|(_, call)| all.insert(call));
            all
        });
        merged
            .into_iter()
            .flat_map(|top| top.calls.into_sorted_vec())
            .map(|(_, call)| call)
            .collect()
    }
}
