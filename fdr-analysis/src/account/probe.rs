//! Keys each call by its function, thread and status.

use fdr_indexer::{Call, CallStatus, Entry, LogSet, Thread};

use super::Options;
use crate::statistics::{Probe, Sample};

/// The part of a row that a call goes into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Group {
    Measured,
    Unwound,
    EntryLost,
    Unfinished,
    Untrusted,
}

/// A function, a thread's index and a [`Group`], in one word because it is hashed for every call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u64);

impl Key {
    const GROUP_BITS: u32 = 3;

    #[inline(always)]
    fn new(function: u32, thread: u32, group: Group) -> Self {
        Self(u64::from(function) << 32 | u64::from(thread << Self::GROUP_BITS) | group as u64)
    }

    pub(super) fn function(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(super) fn thread(self) -> usize {
        (self.0 as u32 >> Self::GROUP_BITS) as usize
    }

    pub(super) fn group(self) -> Group {
        use Group::*;
        [Measured, Unwound, EntryLost, Unfinished, Untrusted]
            [self.0 as usize % (1 << Self::GROUP_BITS)]
    }

    #[inline(always)]
    pub(super) fn is_measured(self) -> bool {
        self.0 % (1 << Self::GROUP_BITS) == Group::Measured as u64
    }

    pub(super) fn is_in_row_of(self, other: Self) -> bool {
        (self.0 ^ other.0) >> Self::GROUP_BITS == 0
    }
}

/// Samples one log's calls.
pub(super) struct RowProbe<'a> {
    options: Options,
    threads: &'a [Thread],
    /// How many threads the logs before this one have.
    earlier_threads: usize,
    /// The present thread's index among those of all logs; 0 unless the rows are per thread.
    thread: u32,
}

impl<'a> RowProbe<'a> {
    pub(super) fn new(logs: &'a LogSet, log: usize, options: &Options) -> Self {
        Self {
            options: options.clone(),
            threads: logs.logs()[log].threads(),
            earlier_threads: logs.logs()[..if options.per_thread { log } else { 0 }]
                .iter()
                .map(|log| log.threads().len())
                .sum(),
            thread: 0,
        }
    }
}

impl Probe for RowProbe<'_> {
    type Key = Key;
    type Frame = ();

    fn root(&mut self, thread: &Thread) {
        if self.options.per_thread {
            let key = |thread: &Thread| (thread.pid(), thread.tid(), thread.incarnation());
            let index = self
                .threads
                .partition_point(|other| key(other) < key(thread));
            self.thread = (self.earlier_threads + index) as u32;
        }
    }

    #[inline(always)]
    fn enter(&mut self, _: &Entry, (): &()) {}

    #[inline(always)]
    fn leave(&mut self, call: &Call, (): &(), (): &()) -> Option<Sample<Key>> {
        let group = match call.status {
            CallStatus::Complete => Group::Measured,
            _ if call.continued => return None,
            CallStatus::Unwound if self.options.include_unwound => Group::Measured,
            CallStatus::Unwound => Group::Unwound,
            CallStatus::EntryLost => Group::EntryLost,
            CallStatus::Unfinished => Group::Unfinished,
            _ => Group::Untrusted,
        };
        let value = match group {
            Group::Measured if self.options.self_time => call.self_ticks,
            Group::Measured => call.elapsed_ticks(),
            _ => 0,
        };
        Some(Sample {
            key: Key::new(call.function, self.thread, group),
            value,
            addend: call.self_ticks,
        })
    }
}
