//! A log as tables, for Parquet files and for Python's Arrow streams.
//!
//! [`stream()`] gives a [`Table`] as Arrow record batches. Times are nanoseconds from the log's start.
//! Every number is a signed 64-bit integer, since Spark has no unsigned ones: an argument or an object's
//! key keeps its bits, and any other number saturates.

mod arrow;
mod blocks;
mod calls;
mod columns;
mod events;
mod jobs;
mod phases;
mod rows;
mod samples;
mod stream;
mod waits;

use arrow_schema::Schema;
use fdr_analysis::frames::Lookup;
use fdr_indexer::{EventOrder, Log};

pub(crate) use columns::{Batch, Column, Field, Strings, Type, Values};
pub(crate) use jobs::{Job, Jobs, run_jobs};
pub(crate) use rows::Rows;
pub use stream::{Stream, stream, stream_in};

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Table {
    /// A call, complete or not: thread after thread, in the order in which they end.
    #[default]
    Calls,
    /// An entry, an exit, or an event that the program logged.
    Events,
    /// A stack: a CPU sample, a backtrace or an allocation.
    Samples,
    /// A cycle, or one of the phases that follow it.
    Phases,
    /// A block of the file, whatever has been cut from the log.
    Blocks,
    /// A long wait in the C library, with the thread that ended it.
    Waits,
}

impl Table {
    /// The names and types of its columns.
    pub fn schema(self) -> Schema {
        Schema::new(Vec::from_iter(self.fields().iter().map(arrow::field)))
    }

    pub(crate) fn fields(self) -> &'static [Field] {
        match self {
            Self::Calls => calls::FIELDS,
            Self::Events => events::FIELDS,
            Self::Samples => samples::FIELDS,
            Self::Phases => phases::FIELDS,
            Self::Blocks => blocks::FIELDS,
            Self::Waits => waits::FIELDS,
        }
    }

    /// The pieces of work that give the table's rows, in order.
    pub(crate) fn jobs<'a>(self, log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
        match self {
            Self::Calls => calls::jobs(log, selection),
            Self::Events => events::jobs(log, selection),
            Self::Samples => samples::jobs(log, selection),
            Self::Phases => phases::jobs(log, selection),
            Self::Blocks => blocks::jobs(log, selection),
            Self::Waits => waits::jobs(log, selection),
        }
    }
}

/// Which rows to give, and how. Start from `Selection::default()`.
///
/// Unlike [`Log::cut`], it leaves each row as it is in the whole table, ids and depth too.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only the calls, entries and exits of the functions with these ids.
    pub functions: Option<Vec<u32>>,
    /// Only the rows of the threads with these tids. Other threads' calls are not read.
    pub threads: Option<Vec<u32>>,
    /// The log's index among several. It is added to ids from bit 40 up, so that they are unique.
    pub log_number: u32,
    /// The order of events.
    pub order: EventOrder,
    /// Where to look for the inlined frames of samples and waits.
    pub lookup: Lookup,
    /// Only the samples of these classes, if any are given.
    pub classes: Vec<String>,
    /// Leaves inlined frames out of samples and waits.
    pub no_inline: bool,
}

impl Selection {
    #[inline]
    fn has_function(&self, id: u32) -> bool {
        self.functions.as_ref().is_none_or(|ids| ids.contains(&id))
    }

    #[inline]
    fn has_thread(&self, tid: u32) -> bool {
        self.threads.as_ref().is_none_or(|tids| tids.contains(&tid))
    }

    /// Makes an id of one log unique among all logs.
    #[inline]
    fn id(&self, id: u64) -> i64 {
        id.wrapping_add(u64::from(self.log_number) << 40) as i64
    }

    /// The id of a call with parts in several logs. These count down from the end of the first log's range.
    fn shared_id(number: u64) -> i64 {
        ((1_u64 << 40) - 1).wrapping_sub(number) as i64
    }
}
