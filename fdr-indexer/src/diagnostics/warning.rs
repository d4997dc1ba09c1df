//! Problems that do not stop a log from being read.

use std::fmt;

/// The kinds of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// The file ends too early.
    Truncated,
    /// Bytes that belong to no block, or to no record, were skipped.
    SkippedBytes,
    /// A block holds something that is no record; the rest of it was skipped.
    DamagedBlock,
    /// A record stands where it does not belong. Only a check of the records' order finds this.
    MisplacedRecord,
    /// A block repeats another byte for byte.
    DuplicateBlock,
    /// A block is larger than the buffer that held it.
    OversizeBlock,
    /// LLVM's runtime left out the end of a block that holds typed events.
    ShortBlock,
    /// The header's tick rate is wrong or missing.
    TickRate,
    /// A thread's clock went backwards.
    ClockWentBackwards,
    /// The recorder could not keep some events or names.
    Dropped,
    /// A later release wrote data that this one does not know.
    UnknownExtension,
    /// The instrumentation map does not fit the log.
    MapMismatch,
    /// The output format has no place for something that the log holds.
    LeftOut,
    /// A timeline shows some calls later than the log has them, to keep them in order.
    Shifted,
    /// The output shows some incomplete calls without their marks.
    Unmarked,
    /// Calls nest deeper than the output's viewer shows.
    TooDeep,
    /// A program left no events in its log.
    NothingRecorded,
    /// One of several logs could not be read, and the result is that of the others.
    Unreadable,
    /// The output is whole, but likely more than its viewer can load.
    TooLarge,
    /// Functions were switched off for a time, so their counts are partial.
    FunctionsOff,
}

/// All problems of one kind: the message of the first, and how many there are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What kind of problem this is.
    pub kind: WarningKind,
    /// The first problem of this kind, and what it means for the results.
    pub message: String,
    /// The byte offset of the first, where it has one.
    pub offset: Option<u64>,
    /// How many there are.
    pub count: u64,
}

impl Warning {
    /// One problem.
    pub fn new(kind: WarningKind, offset: Option<u64>, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            offset,
            count: 1,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(offset) = self.offset {
            write!(f, "at byte {offset}: ")?;
        }
        f.write_str(&self.message)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        Ok(())
    }
}
