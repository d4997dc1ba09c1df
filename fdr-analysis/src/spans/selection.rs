//! Chooses the span to explain, and typical ones to compare it with.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Span, Thread};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::timed_call::{SlowestCalls, TimedCall};
use crate::{Error, Slow};

/// The spans with the lowest hashes are a fair sample, and the same on any number of cores.
const SAMPLE_SIZE: usize = 256;

pub(super) struct Selection {
    /// All functions that have spans.
    pub functions: FxHashSet<u32>,
    pub spans: u64,
    pub chosen: Option<TimedCall>,
    /// The sample, less the chosen span, its slowest tenth, and any span over four times its median.
    pub typical: Vec<TimedCall>,
}

impl Selection {
    pub(super) fn of(logs: &LogSet, function: u32, slow: Slow) -> Result<Self, Error> {
        let rank = if let Slow::Ranked(rank) = slow {
            rank
        } else {
            1
        };
        let counters = logs.fold_calls(|log| Counter {
            function,
            slow,
            log,
            thread: (0, 0),
            functions: FxHashSet::default(),
            spans: 0,
            top: SlowestCalls::new(rank),
            sample: BTreeMap::new(),
        })?;
        let (mut functions, mut spans) = (FxHashSet::default(), 0);
        let (mut sample, mut tops) = (BTreeMap::new(), Vec::new());
        for counter in counters {
            functions.extend(counter.functions);
            spans += counter.spans;
            sample.extend(counter.sample);
            tops.push(counter.top);
        }
        let chosen = SlowestCalls::merge(tops.into_iter())
            .into_iter()
            .nth(rank.wrapping_sub(1));

        let mut typical: Vec<_> = sample.into_values().take(SAMPLE_SIZE).collect();
        typical.sort_by_key(|call| call.duration_ticks);
        let median = typical
            .get(typical.len() / 2)
            .map_or(0, |call| call.duration_ticks);
        typical.truncate(typical.len() - typical.len() / 10);
        typical.retain(|call| call.duration_ticks / 4 <= median && Some(call) != chosen.as_ref());
        Ok(Self {
            functions,
            spans,
            chosen,
            typical,
        })
    }
}

struct Counter {
    function: u32,
    slow: Slow,
    log: usize,
    thread: (u32, u32),
    functions: FxHashSet<u32>,
    spans: u64,
    top: SlowestCalls,
    sample: BTreeMap<u64, TimedCall>,
}

impl Counter {
    fn may_choose(&self, span: &Span, ticks: u64) -> bool {
        match self.slow {
            Slow::Outliers | Slow::AbovePercentile(_) | Slow::Ranked(_) => true,
            Slow::AboveTicks(limit) => ticks > limit,
            Slow::WithArgument(value) => span.argument == Some(value),
            Slow::At { tick, tid } => {
                (span.start_tick..=span.end_tick).contains(&tick)
                    && tid.is_none_or(|tid| tid == self.thread.1)
            }
            Slow::Exact {
                pid,
                tid,
                start_tick,
                end_tick,
            } => {
                (self.thread, span.start_tick, span.end_tick) == ((pid, tid), start_tick, end_tick)
            }
        }
    }
}

impl<'a> CallVisitor<'a> for Counter {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
    }

    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    fn leave(&mut self, _: &Call<'a>, (): (), (): &mut ()) {}

    fn span(&mut self, span: &Span) {
        self.functions.insert(span.function);
        let Some(ticks) = span
            .duration_ticks()
            .filter(|_| span.function == self.function)
        else {
            return;
        };
        self.spans += 1;
        if self.may_choose(span, ticks) {
            self.top.offer_span(self.log, self.thread, span);
        }
        let hash = FxBuildHasher.hash_one((self.log, self.thread, span.number, span.end_tick));
        let is_full = self.sample.len() == SAMPLE_SIZE;
        if !is_full
            || self
                .sample
                .last_entry()
                .is_some_and(|last| hash < *last.key())
        {
            self.sample
                .insert(hash, TimedCall::of_span(self.log, self.thread, span));
            if self.sample.len() > SAMPLE_SIZE {
                self.sample.pop_last();
            }
        }
    }
}
