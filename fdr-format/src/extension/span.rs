//! The end of a span: work that may pause, and go on in another thread.

use nom::Parser;
use nom::number::complete::{le_u32, le_u64};

use crate::error::Fields;

const HAS_ARGUMENT: u32 = 1;

/// A span's whole lifetime. It ends at its record's tick.
///
/// Its polls are the calls of `function`, in that time and process, whose argument is `number`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpanEnd {
    /// The id of its name.
    pub function: u32,
    /// Tells it from the function's other spans in its process.
    pub number: u64,
    /// When it was made.
    pub start_tick: u64,
    /// How often it was entered, whether or not the log has those calls.
    pub polls: u64,
    /// The sum of their durations.
    pub running_ticks: u64,
    /// A value of the program's own.
    pub argument: Option<u64>,
}

impl SpanEnd {
    pub(super) fn parse(input: &[u8]) -> Fields<'_, Self> {
        (le_u32, le_u32, le_u64, le_u64, le_u64, le_u64, le_u64)
            .map(
                |(function, flags, number, start_tick, polls, running_ticks, argument)| Self {
                    function,
                    number,
                    start_tick,
                    polls,
                    running_ticks,
                    argument: (flags & HAS_ARGUMENT != 0).then_some(argument),
                },
            )
            .parse(input)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let flags = self.argument.map_or(0, |_| HAS_ARGUMENT);
        out.extend([self.function, flags].map(u32::to_le_bytes).as_flattened());
        let words = [
            self.number,
            self.start_tick,
            self.polls,
            self.running_ticks,
            self.argument.unwrap_or(0),
        ];
        out.extend(words.map(u64::to_le_bytes).as_flattened());
    }
}
