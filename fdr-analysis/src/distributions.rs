//! The histograms and the slowest calls of many functions, in one pass.

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::histogram::{Bucket, Histogram, Scale};
use crate::timed_call::{SlowestCalls, TimedCall};

/// The complete calls of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Distribution {
    /// From the bucket of the fastest to that of the slowest.
    pub histogram: Vec<Bucket>,
    /// The slowest, if there are any.
    pub slowest: Option<TimedCall>,
}

/// A distribution for each of `functions`, which are distinct, in their order.
pub fn distributions(logs: &LogSet, functions: &[u32]) -> Result<Vec<Distribution>, Error> {
    let scale = Scale::new(logs.clock());
    let indices: FxHashMap<u32, usize> = functions.iter().copied().zip(0..).collect();
    let mut counters = logs.fold_calls(|log| Counter {
        scale: &scale,
        indices: &indices,
        log,
        thread: (0, 0),
        histograms: functions.iter().map(|_| Histogram::EMPTY).collect(),
        tops: functions.iter().map(|_| SlowestCalls::new(1)).collect(),
    })?;
    let distribution = |index: usize| Distribution {
        histogram: Histogram::buckets(counters.iter().map(|it| &it.histograms[index])),
        slowest: SlowestCalls::merge(
            counters
                .iter_mut()
                .map(|counter| std::mem::replace(&mut counter.tops[index], SlowestCalls::new(0))),
        )
        .pop(),
    };
    Ok((0..functions.len()).map(distribution).collect())
}

struct Counter<'s> {
    scale: &'s Scale,
    indices: &'s FxHashMap<u32, usize>,
    log: usize,
    thread: (u32, u32),
    histograms: Vec<Histogram>,
    tops: Vec<SlowestCalls>,
}

impl<'a> CallVisitor<'a> for Counter<'_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
    }

    #[inline]
    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    #[inline]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        if let Some(ticks) = call.duration_ticks()
            && let Some(&index) = self.indices.get(&call.function)
        {
            self.histograms[index].add(self.scale, ticks);
            self.tops[index].offer(self.log, self.thread, call);
        }
    }
}
