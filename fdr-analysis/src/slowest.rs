//! The slowest calls, and a histogram of all of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fdr_indexer::{Archive, Call, CallSource, CallVisitor, Clock, Entry, LogSet, Span, Thread};
use rustc_hash::FxHashSet;

use crate::Error;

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

/// The calls whose durations lie in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// The shortest duration in the range: 0, or 1, 2 or 5 times a power of ten.
    pub from_ns: u64,
    /// Where the next range begins.
    pub to_ns: u64,
    /// How many calls.
    pub count: u64,
}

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

/// Takes the functions in `by_lifetime` by their spans. Also returns those that have any.
fn find(
    logs: &impl CallSource,
    function: Option<u32>,
    count: usize,
    by_lifetime: &FxHashSet<u32>,
) -> Result<(Slowest, FxHashSet<u32>), Error> {
    /// Bounds the memory.
    const MAX_CALLS: usize = 1_000_000;
    if count > MAX_CALLS {
        return Err(Error::TooMany {
            what: "slowest calls to list",
            limit: MAX_CALLS,
        });
    }
    let scale = Scale::new(logs.outline().clock());
    let new_collector = || Collector {
        function,
        by_lifetime: Some(by_lifetime).filter(|functions| !functions.is_empty()),
        with_spans: FxHashSet::default(),
        scale: &scale,
        counts: [0; BOUNDS],
        incomplete: 0,
        log: 0,
        thread: (0, 0),
        top: Top::new(count),
    };
    let collectors = logs.gather(
        new_collector,
        |log, collector| Collector { log, ..collector },
        |collector| collector,
    )?;

    let histogram = histogram(|index| {
        collectors
            .iter()
            .map(|collector| collector.counts[index])
            .sum()
    });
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
        calls: Top::merge(collectors.into_iter().map(|collector| collector.top)),
        histogram,
        incomplete,
    };
    Ok((found, with_spans))
}

/// The buckets from the first that has calls to the last. `count` is given a bucket's index.
pub(crate) fn histogram(count: impl Fn(usize) -> u64) -> Vec<Bucket> {
    let bucket = |index: usize| Bucket {
        from_ns: bound_ns(index),
        to_ns: bound_ns(index + 1),
        count: count(index),
    };
    let mut histogram: Vec<_> = (0..BOUNDS)
        .map(bucket)
        .skip_while(|bucket| bucket.count == 0)
        .collect();
    while histogram.pop_if(|bucket| bucket.count == 0).is_some() {}
    histogram
}

/// Keeps the slowest few of the calls that it is offered.
pub(crate) struct Top {
    /// The fastest is on top.
    calls: BinaryHeap<(Reverse<u64>, TimedCall)>,
    room: usize,
    /// Shorter calls have no chance.
    least_ticks: u64,
}

impl Top {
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

/// 0, and then 1, 2 and 5 times each power of ten that fits 64 bits.
pub(crate) const BOUNDS: usize = 59;

fn bound_ns(index: usize) -> u64 {
    index.checked_sub(1).map_or(0, |step| {
        10u64
            .saturating_pow(step as u32 / 3)
            .saturating_mul([1, 2, 5][step % 3])
    })
}

/// Finds a duration's bucket without turning it into nanoseconds.
pub(crate) struct Scale {
    /// The fewest ticks of each bucket.
    bounds: [u64; BOUNDS],
    /// For each number of significant bits: the bucket of the least such duration, and of the rest,
    /// which begin at the given ticks. Bounds are at least twice apart, so there is no third.
    by_bits: [(u8, u8, u64); 65],
}

impl Scale {
    pub(crate) fn new(clock: &Clock) -> Self {
        let fewest_ticks = |nanoseconds: u64| {
            let (mut low, mut high) = (0, u64::MAX);
            while low < high {
                let middle = low + (high - low) / 2;
                (low, high) = if clock.nanoseconds(middle) < nanoseconds {
                    (middle + 1, high)
                } else {
                    (low, middle)
                };
            }
            low
        };
        let mut scale = Self {
            bounds: std::array::from_fn(|index| fewest_ticks(bound_ns(index))),
            by_bits: [(0, 0, 0); 65],
        };
        scale.by_bits = std::array::from_fn(|bits| {
            let (least, most) = ((1u128 << bits >> 1) as u64, ((1u128 << bits) - 1) as u64);
            let upper = scale.search(most);
            (scale.search(least) as u8, upper as u8, scale.bounds[upper])
        });
        scale
    }

    fn search(&self, ticks: u64) -> usize {
        self.bounds.partition_point(|&bound| bound <= ticks) - 1
    }

    #[inline]
    pub(crate) fn bucket(&self, ticks: u64) -> usize {
        let (lower, upper, bound) = self.by_bits[(u64::BITS - ticks.leading_zeros()) as usize];
        // Rounding can bring two bounds a little closer than twice.
        if upper > lower + 1 {
            self.search(ticks)
        } else {
            usize::from(if ticks < bound { lower } else { upper })
        }
    }
}

struct Collector<'s> {
    function: Option<u32>,
    by_lifetime: Option<&'s FxHashSet<u32>>,
    with_spans: FxHashSet<u32>,
    scale: &'s Scale,
    counts: [u64; BOUNDS],
    incomplete: u64,
    log: usize,
    thread: (u32, u32),
    top: Top,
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
                self.counts[self.scale.bucket(ticks)] += 1;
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
                self.counts[self.scale.bucket(ticks)] += 1;
                self.top.offer_span(self.log, self.thread, span);
            }
            (_, None) => self.incomplete += 1,
        }
    }
}
