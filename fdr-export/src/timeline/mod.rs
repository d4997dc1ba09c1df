//! Calls as the viewers of timelines need them: numbered names, and edges that nest and never go back in time.
//!
//! A viewer wants a call's name, which says whether it is complete, when the call begins. So the log
//! is read twice: a [`prepass`] finds the names and the incomplete calls, and then [`Timeline::write`]
//! gives each part's edges to a [`TimelineSink`].

mod emitter;
pub(crate) mod phases;
mod prepass;
mod stacks;
mod step_back;

use std::io::Write;

use fdr_format::Arguments;
use fdr_indexer::{Call, CallStatus, Clock, Log, Thread, Warning, WarningKind};

use crate::Error;
use crate::ordered;
use emitter::Emitter;
use prepass::Prepass;
pub(crate) use stacks::Stacks;
pub(crate) use step_back::steps_back;

/// A job's share of the log. Both readings must cut it alike.
pub(crate) const PART_BYTES: usize = 128 << 10;

/// A pid, a tid and an incarnation.
pub(crate) type ThreadKey = (u32, u32, u64);

pub(crate) fn key_of(thread: &Thread) -> ThreadKey {
    (thread.pid(), thread.tid(), thread.incarnation())
}

/// Writes one part of the calls in some format. Times are nanoseconds, and a label is an index into
/// [`Timeline::labels`].
pub(crate) trait TimelineSink {
    /// What follows is of `thread`. If `is_continued`, an earlier part has had edges of it.
    fn begin_thread(&mut self, thread: ThreadKey, is_continued: bool);

    fn open(&mut self, label: u32, time: u64, arguments: Arguments<'_>, out: &mut Vec<u8>);

    fn close(&mut self, label: u32, time: u64, call: &Call<'_>, out: &mut Vec<u8>);

    fn event(&mut self, _time: u64, _kind: Option<u16>, _payload: &[u8], _out: &mut Vec<u8>) {}

    /// Records are missing from `start` to `end`. They are equal if the length is not known.
    fn gap(&mut self, _start: u64, _end: u64, _out: &mut Vec<u8>) {}

    /// The part ends. `out` has what is not yet written of it.
    fn finish(&mut self, _out: &mut Vec<u8>) {}
}

/// Keeps a thread's edges in order. Where its clock steps back, all that follows is moved later by as
/// much, so that the calls there keep their durations.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    last_tick: Option<u64>,
    shift: u64,
}

impl Cursor {
    #[inline]
    pub(crate) fn advance(&mut self, tick: u64) -> u64 {
        let step_back = self.last_tick.unwrap_or(0).saturating_sub(tick);
        self.shift = self.shift.saturating_add(step_back);
        self.last_tick = Some(tick);
        self.place(tick)
    }

    #[inline]
    pub(crate) fn place(&self, tick: u64) -> u64 {
        tick.saturating_add(self.shift)
    }
}

/// A log that is ready to be drawn.
pub(crate) struct Timeline<'a> {
    log: &'a Log,
    clock: Clock,
    /// The tick of time 0. Viewers drop negative times.
    origin: u64,
    prepass: Prepass,
}

impl<'a> Timeline<'a> {
    pub(crate) fn of(log: &'a Log) -> Result<Self, Error> {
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
            prepass,
        })
    }

    #[inline]
    pub(crate) fn time(&self, tick: u64) -> u64 {
        let time = self.clock.nanoseconds(tick.saturating_sub(self.origin));
        time.min(i64::MAX as u64)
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

    /// For each part of [`PART_BYTES`], where the parts before it left its first thread.
    pub(crate) fn cursors(&self) -> &[Cursor] {
        &self.prepass.cursors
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

    /// Draws the calls of one thread after another, with a new sink for each part.
    pub(crate) fn write<P: TimelineSink>(
        &self,
        out: &mut (dyn Write + Send),
        new_sink: impl Fn() -> P + Sync,
    ) -> Result<(), Error> {
        let parts = self.log.call_parts(PART_BYTES).zip(&self.prepass.cursors);
        ordered::write(
            parts,
            out,
            || (),
            |(), (part, &cursor), output| {
                let mut emitter = Emitter::new(self, cursor, new_sink(), output);
                part?.visit(&mut emitter)?;
                emitter.finish();
                Ok(())
            },
        )
    }

    /// Where the picture departs from the log.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let Prepass {
            longest_shift,
            unmarked,
            ..
        } = self.prepass;
        let shifted = (longest_shift > 0).then(|| {
            let message = format!(
                "calls after a step back of their thread's clock are drawn up to {} ns late, with their true durations",
                self.clock.nanoseconds(longest_shift)
            );
            Warning::new(WarningKind::Shifted, None, message)
        });
        let unmarked = (unmarked > 0).then(|| {
            let message = format!(
                "there are too many incomplete calls: the names of {unmarked} do not show their status; \
                 cut the log with --from and --to"
            );
            Warning::new(WarningKind::Unmarked, None, message)
        });
        shifted.into_iter().chain(unmarked)
    }
}
