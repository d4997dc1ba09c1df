//! What a span is.

use fdr_format::extension::SpanEnd;

/// The lifetime of work that may pause, and go on in another thread.
///
/// Its polls are the calls of its function, in its time and process, whose argument is its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Span {
    /// When it was made, which may be before the log's start.
    pub start_tick: u64,
    /// When it ended.
    pub end_tick: u64,
    /// The id of its name.
    pub function: u32,
    /// Tells it from the function's other spans in its process.
    pub number: u64,
    /// How often it was entered, whether or not the log has those calls.
    pub polls: u64,
    /// The sum of their durations.
    pub running_ticks: u64,
    /// A value of the program's own.
    pub argument: Option<u64>,
    pub(crate) cpu: u16,
}

impl Span {
    pub(crate) fn new(end: &SpanEnd, end_tick: u64, cpu: u16) -> Self {
        Self {
            start_tick: end.start_tick,
            end_tick,
            function: end.function,
            number: end.number,
            polls: end.polls,
            running_ticks: end.running_ticks,
            argument: end.argument,
            cpu,
        }
    }

    pub(crate) fn record(&self) -> SpanEnd {
        let mut end = SpanEnd::default();
        (end.function, end.number, end.argument) = (self.function, self.number, self.argument);
        (end.start_tick, end.polls) = (self.start_tick, self.polls);
        end.running_ticks = self.running_ticks;
        end
    }

    /// Its lifetime, unless the clock ran backwards.
    pub fn duration_ticks(&self) -> Option<u64> {
        self.end_tick.checked_sub(self.start_tick)
    }
}
