//! What a call is.

use fdr_format::Arguments;

/// How much the log knows of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CallStatus {
    /// Its start and its end are known.
    Complete,
    /// An exception, a panic or a `longjmp` left it without an exit. Its end is an upper bound.
    Unwound,
    /// Only its exit is in the log. Its start is given as its end.
    EntryLost,
    /// It was still open at the thread's last record, which is given as its end.
    Unfinished,
    /// It spans a gap in the log or a step back of the clock, or its function was switched off.
    Untrusted,
}

impl CallStatus {
    /// The word for it in output formats.
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Unwound => "unwound",
            Self::EntryLost => "entry_lost",
            Self::Unfinished => "unfinished",
            Self::Untrusted => "untrusted",
        }
    }
}

/// An entry paired with its exit, as far as the log has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The function's id.
    pub function: u32,
    /// How far the times can be trusted.
    pub status: CallStatus,
    /// When it began.
    pub start_tick: u64,
    /// When it ended.
    pub end_tick: u64,
    /// The recorded time in which it was the innermost call.
    pub self_ticks: u64,
    /// Its logged arguments.
    pub arguments: Arguments<'a>,
    /// Unique in the log, and rising with the order of a thread's entries.
    pub id: u64,
    /// The id of the call that it was made in.
    pub parent: Option<u64>,
    /// How many known calls surround it.
    pub depth: u32,
    /// It began before the oldest record that survives, so some of its callees and self time are missing.
    pub cut_short: bool,
    /// The log does not say when it was unwound, so calls seen under it may really belong further out.
    pub uncertain_parent: bool,
    /// It ended in a tail call.
    pub tail_exit: bool,
    /// It goes on in a later snapshot that is read with this one, and counts there. Its self time here still adds up.
    pub continued: bool,
    pub(crate) has_exit: bool,
    pub(crate) end_cpu: u16,
}

impl Call<'_> {
    /// The duration of a complete call.
    #[inline]
    pub fn duration_ticks(&self) -> Option<u64> {
        (self.status == CallStatus::Complete).then(|| self.elapsed_ticks())
    }

    /// The time from the start to the end, whatever the status; 0 if the clock ran backwards.
    #[inline]
    pub fn elapsed_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }
}

/// How the reader knows that a call began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryOrigin {
    /// From its entry record.
    Recorded,
    /// From a block's list of open calls.
    Listed,
    /// From its exit, which follows at once.
    Lost,
    /// Another visitor saw it begin, in an earlier part of the thread.
    Resumed,
}

/// The beginning of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The function's id.
    pub function: u32,
    /// When it began.
    pub tick: u64,
    /// Its logged arguments.
    pub arguments: Arguments<'a>,
    /// See [`Call::id`].
    pub id: u64,
    /// How many known calls surround it.
    pub depth: u32,
    /// How the reader knows of it.
    pub origin: EntryOrigin,
    /// The thread's time when this visitor learns of it: later than `tick`, unless it is recorded.
    pub seen_tick: u64,
    pub(crate) cpu: u16,
}
