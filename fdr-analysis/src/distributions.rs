//! The histograms and the slowest calls of many functions, in one pass.

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::FxHashMap;

use crate::slowest::{BOUNDS, Scale, Top, histogram};
use crate::{Bucket, Error, TimedCall};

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
    let places: FxHashMap<u32, usize> = functions.iter().copied().zip(0..).collect();
    let mut counters = logs.fold_calls(|log| Counter {
        scale: &scale,
        places: &places,
        log,
        thread: (0, 0),
        counts: vec![[0; BOUNDS]; functions.len()],
        tops: functions.iter().map(|_| Top::new(1)).collect(),
    })?;
    let distribution = |place: usize| Distribution {
        histogram: histogram(|bucket| {
            let counts = counters.iter().map(|counter| counter.counts[place][bucket]);
            counts.sum()
        }),
        slowest: Top::merge(
            counters
                .iter_mut()
                .map(|counter| std::mem::replace(&mut counter.tops[place], Top::new(0))),
        )
        .pop(),
    };
    Ok((0..functions.len()).map(distribution).collect())
}

struct Counter<'s> {
    scale: &'s Scale,
    places: &'s FxHashMap<u32, usize>,
    log: usize,
    thread: (u32, u32),
    counts: Vec<[u64; BOUNDS]>,
    tops: Vec<Top>,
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
            && let Some(&place) = self.places.get(&call.function)
        {
            self.counts[place][self.scale.bucket(ticks)] += 1;
            self.tops[place].offer(self.log, self.thread, call);
        }
    }
}
