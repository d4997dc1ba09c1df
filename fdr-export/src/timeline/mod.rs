//! Calls as timeline viewers need them: edges that nest and never go back in time.
//!
//! An edge is the start or the end of a call. [`Timeline::write`] cuts the log into parts, and gives
//! each part's edges to a [`TimelineSink`], of which each format has one.
//!
//! Perfetto and speedscope need a call's label at its start, and the label says whether the call is
//! complete. So a [`prepass`] reads the whole log first. It also finds each step back of a clock.

mod emitter;
pub(crate) mod phases;
mod prepass;
mod stacks;
mod step_back;
pub(crate) mod waits;

use std::io::Write;

pub(crate) use fdr_analysis::tree::ThreadKey;
use fdr_format::Extension;
use fdr_indexer::{Call, CallStatus, Clock, Entry, Log, Thread, Warning, WarningKind};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::ordered;
use emitter::Emitter;
use prepass::Prepass;
pub(crate) use stacks::Stacks;

/// The bytes of the log in one part. The prepass and the output must cut the log alike.
const PART_BYTES: usize = 128 << 10;

pub(crate) fn key_of(thread: &Thread) -> ThreadKey {
    (thread.pid(), thread.tid(), thread.incarnation())
}

fn last_wait_ticks(log: &Log) -> FxHashMap<ThreadKey, u64> {
    let mut ticks = FxHashMap::<_, u64>::default();
    let records =
        (log.side_records()).filter(|it| matches!(it, Extension::Wait(_) | Extension::Wake(_)));
    for interval in records.filter_map(|record| record.thread_interval()) {
        let last = ticks
            .entry((interval.pid, interval.tid, interval.incarnation))
            .or_default();
        *last = interval.last_tick.max(*last);
    }
    ticks
}

/// Writes calls in some format, one part after another. Times are nanoseconds.
pub(crate) trait TimelineSink {
    /// Whether a call's `label` is an index into [`Timeline::labels`]. If not, it is the function's id.
    const USES_LABELS: bool = true;
    /// Whether [`Self::gap`] is called.
    const DRAWS_GAPS: bool = false;
    /// Whether the format draws waits. An unfinished call then lasts until its thread's last wait or wake-up.
    const DRAWS_WAITS: bool = false;

    /// The edges that follow are those of `thread`. If `is_continued`, an earlier part had some too.
    /// Only a prepass can tell that.
    fn begin_thread(&mut self, thread: ThreadKey, is_continued: bool);

    fn open(&mut self, label: u32, time: u64, entry: &Entry<'_>, out: &mut Vec<u8>);

    fn close(&mut self, label: u32, time: u64, call: &Call<'_>, out: &mut Vec<u8>);

    fn event(&mut self, _time: u64, _kind: Option<u16>, _payload: &[u8], _out: &mut Vec<u8>) {}

    /// Records are missing from `start` to `end`. They are equal if the length is not known.
    fn gap(&mut self, _start: u64, _end: u64, _out: &mut Vec<u8>) {}

    /// `out` holds the rest of the part's output, which the sink may still change.
    fn end_part(&mut self, _out: &mut Vec<u8>) {}
}

/// Keeps a thread's edges in order. Where its clock steps back, all that follows is moved later by as
/// much, so that the calls there keep their durations.
#[derive(Clone, Copy, Default)]
struct Cursor {
    last_tick: Option<u64>,
    shift: u64,
}

impl Cursor {
    #[inline]
    fn advance(&mut self, tick: u64) -> u64 {
        let step_back = self.last_tick.unwrap_or(0).saturating_sub(tick);
        self.shift = self.shift.saturating_add(step_back);
        self.last_tick = Some(tick);
        self.place(tick)
    }

    #[inline]
    fn place(&self, tick: u64) -> u64 {
        tick.saturating_add(self.shift)
    }
}

/// A log that is ready to be drawn.
pub(crate) struct Timeline<'a> {
    log: &'a Log,
    clock: Clock,
    /// The tick of time 0. Viewers drop negative times.
    origin: u64,
    max_time: u64,
    part_bytes: usize,
    prepass: Prepass,
    /// The end of each thread's last wait or wake-up.
    last_wait_ticks: FxHashMap<ThreadKey, u64>,
}

impl<'a> Timeline<'a> {
    /// With labels, and times that fit a signed integer. Time 0 is no later than any sample or phase.
    pub(crate) fn with_labels(log: &'a Log) -> Result<Self, Error> {
        let prepass = Prepass::of(log)?;
        let places = log
            .side_records()
            .filter_map(|record| record.thread_interval());
        let origin = places
            .map(|place| place.first_tick)
            .chain(prepass.spans.values().map(|&(first, _)| first))
            .fold(log.earliest_tick(), u64::min);
        Ok(Self {
            log,
            clock: *log.clock(),
            origin,
            max_time: i64::MAX as u64,
            part_bytes: PART_BYTES,
            prepass,
            last_wait_ticks: last_wait_ticks(log),
        })
    }

    /// For a sink that uses no labels. Time 0 is the earliest start of a call or a wait.
    ///
    /// Unless a clock steps back, there is no prepass: the parts then have `part_bytes`, and the counts are 0.
    pub(crate) fn without_labels(log: &'a Log, part_bytes: usize) -> Result<Self, Error> {
        let (part_bytes, prepass) = if step_back::steps_back(log)? {
            (PART_BYTES, Prepass::of(log)?)
        } else {
            (part_bytes, Prepass::default())
        };
        Ok(Self {
            log,
            clock: *log.clock(),
            origin: (log.waits().map(|wait| wait.start_tick)).fold(log.earliest_tick(), u64::min),
            max_time: u64::MAX,
            part_bytes,
            prepass,
            last_wait_ticks: last_wait_ticks(log),
        })
    }

    #[inline]
    pub(crate) fn time(&self, tick: u64) -> u64 {
        let time = self.clock.nanoseconds(tick.saturating_sub(self.origin));
        time.min(self.max_time)
    }

    /// The calls' names, most frequent first. That of an incomplete call ends in its status.
    pub(crate) fn labels(&self) -> impl ExactSizeIterator<Item = String> {
        self.prepass.labels.iter().map(|&(function, status)| {
            let name = self.log.symbols().name(function);
            match status {
                CallStatus::Complete => name.to_string(),
                _ => format!("{name} [{}]", status.name().replace('_', " ")),
            }
        })
    }

    /// The threads that have calls, in the order in which they are written, with the times of their
    /// first and last edges.
    pub(crate) fn spans(&self) -> impl Iterator<Item = (ThreadKey, u64, u64)> {
        let spans = self.prepass.spans.iter();
        spans.map(|(&thread, &(first, last))| (thread, self.time(first), self.time(last)))
    }

    pub(crate) fn calls(&self) -> u64 {
        self.prepass.counts.calls
    }

    pub(crate) fn events(&self) -> u64 {
        self.prepass.counts.events
    }

    /// The most calls that are open at once.
    pub(crate) fn depth(&self) -> u32 {
        self.prepass.counts.depth
    }

    /// Draws the calls of one thread after another. Each core has a sink from `new_sink`.
    pub(crate) fn write<S: TimelineSink>(
        &self,
        out: &mut (dyn Write + Send),
        new_sink: impl Fn() -> S + Sync,
    ) -> Result<(), Error> {
        let parts = self.log.call_parts(self.part_bytes).enumerate();
        ordered::write(parts, out, new_sink, |sink, (number, part), output| {
            let cursor = self.prepass.cursors.get(number).copied();
            let mut emitter = Emitter::new(self, cursor.unwrap_or_default(), sink, output);
            part?.visit(&mut emitter)?;
            emitter.finish();
            Ok(())
        })
    }

    /// A warning if some calls are drawn later than they ran.
    pub(crate) fn shift_warning(&self) -> Option<Warning> {
        let ticks = self.prepass.longest_shift;
        (ticks > 0).then(|| {
            let message = format!(
                "calls after a step back of their thread's clock are drawn up to {} ns late, with their true durations",
                self.clock.nanoseconds(ticks)
            );
            Warning::new(WarningKind::Shifted, None, message)
        })
    }

    /// A warning if the labels of some incomplete calls lack their status.
    pub(crate) fn label_warning(&self) -> Option<Warning> {
        let unmarked = self.prepass.unmarked;
        (unmarked > 0).then(|| {
            let message = format!(
                "there are too many incomplete calls: the names of {unmarked} do not show their status; \
                 cut the log with --from and --to"
            );
            Warning::new(WarningKind::Unmarked, None, message)
        })
    }
}
