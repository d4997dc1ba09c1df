//! The slowest calls, and a histogram of all of them.

use fdr_indexer::{Archive, Call, CallSource, CallVisitor, Entry, LogSet, Span, Thread};
use rustc_hash::FxHashSet;

use crate::Error;
use crate::histogram::{Bucket, Histogram, Scale};
use crate::timed_call::{SlowestCalls, TimedCall};

/// The result of [`slowest`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slowest {
    /// The slowest first.
    pub calls: Vec<TimedCall>,
    /// All complete calls, from the bucket of the fastest to that of the slowest.
    pub histogram: Vec<Bucket>,
    /// The calls that have no duration, and are in neither.
    pub incomplete: u64,
}

/// The `count` slowest complete calls of `function`, or of any.
pub fn slowest(logs: &LogSet, function: Option<u32>, count: usize) -> Result<Slowest, Error> {
    Ok(find(logs, function, count, &FxHashSet::default())?.0)
}

/// Like [`slowest`], but a function that has spans counts by their lifetimes, and not by their polls.
pub fn slowest_with_spans(
    logs: &LogSet,
    function: Option<u32>,
    count: usize,
) -> Result<Slowest, Error> {
    rank(logs, function, count, true)
}

/// [`slowest`] or [`slowest_with_spans`] for any number of logs. Ids and ticks are those of the archive's outline.
pub fn slowest_in_archive(
    logs: &Archive<'_>,
    function: Option<u32>,
    count: usize,
    use_spans: bool,
) -> Result<Slowest, Error> {
    logs.analyse(|| rank(logs, function, count, use_spans))
}

fn rank(
    logs: &impl CallSource,
    function: Option<u32>,
    count: usize,
    use_spans: bool,
) -> Result<Slowest, Error> {
    match find(logs, function, count, &FxHashSet::default())? {
        (found, with_spans) if !use_spans || with_spans.is_empty() => Ok(found),
        (_, with_spans) => Ok(find(logs, function, count, &with_spans)?.0),
    }
}

/// Measures the functions in `by_lifetime` by their spans. Also returns all functions that have spans.
fn find(
    logs: &impl CallSource,
    function: Option<u32>,
    count: usize,
    by_lifetime: &FxHashSet<u32>,
) -> Result<(Slowest, FxHashSet<u32>), Error> {
    /// Bounds the memory.
    const MAX_CALLS: usize = 1_000_000;
    let count = count.min(MAX_CALLS + 1);
    let scale = Scale::new(logs.outline().clock());
    let new_collector = || Collector {
        function,
        by_lifetime: Some(by_lifetime).filter(|functions| !functions.is_empty()),
        with_spans: FxHashSet::default(),
        scale: &scale,
        histogram: Histogram::EMPTY,
        incomplete: 0,
        log: 0,
        thread: (0, 0),
        top: SlowestCalls::new(count),
    };
    let collectors = logs.gather(
        new_collector,
        |log, collector| Collector { log, ..collector },
        |collector| collector,
    )?;

    let histogram = Histogram::buckets(collectors.iter().map(|it| &it.histogram));
    let incomplete = collectors
        .iter()
        .map(|collector| collector.incomplete)
        .sum();
    let with_spans = collectors
        .iter()
        .flat_map(|collector| &collector.with_spans)
        .copied()
        .collect();
    let found = Slowest {
        calls: SlowestCalls::merge(collectors.into_iter().map(|collector| collector.top)),
        histogram,
        incomplete,
    };
    if found.calls.len() > MAX_CALLS {
        return Err(Error::TooMany {
            what: "slowest calls to list",
            limit: MAX_CALLS,
        });
    }
    Ok((found, with_spans))
}

struct Collector<'s> {
    function: Option<u32>,
    by_lifetime: Option<&'s FxHashSet<u32>>,
    with_spans: FxHashSet<u32>,
    scale: &'s Scale,
    histogram: Histogram,
    incomplete: u64,
    log: usize,
    thread: (u32, u32),
    top: SlowestCalls,
}

impl<'a> CallVisitor<'a> for Collector<'_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
    }

    #[inline]
    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    #[inline]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        if self
            .function
            .is_some_and(|function| function != call.function)
            || self
                .by_lifetime
                .is_some_and(|functions| functions.contains(&call.function))
        {
            return;
        }
        match call.duration_ticks() {
            Some(ticks) => {
                self.histogram.add(self.scale, ticks);
                self.top.offer(self.log, self.thread, call);
            }
            None => self.incomplete += u64::from(!call.continued),
        }
    }

    fn span(&mut self, span: &Span) {
        if self
            .function
            .is_some_and(|function| function != span.function)
        {
            return;
        }
        self.with_spans.insert(span.function);
        match (self.by_lifetime, span.duration_ticks()) {
            (None, _) => {}
            (_, Some(ticks)) => {
                self.histogram.add(self.scale, ticks);
                self.top.offer_span(self.log, self.thread, span);
            }
            (_, None) => self.incomplete += 1,
        }
    }
}
