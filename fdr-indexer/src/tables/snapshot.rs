//! Why and when a log was written.

use fdr_format::Extension;

/// Why and when a log was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The reason, in words. May be empty.
    pub reason: String,
    /// When the snapshot was taken.
    pub tick: u64,
    /// The time of day at that tick, if known.
    pub unix_nanoseconds: Option<u64>,
    /// The slow calls that it was taken for, if a rule asked for it.
    pub triggers: Vec<Trigger>,
    /// How many slow calls had got no snapshot by then.
    pub missed_triggers: u64,
}

/// A call that took longer than a rule allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// Its process.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// See [`Thread::incarnation`](crate::Thread::incarnation).
    pub incarnation: u64,
    /// The function's id.
    pub function: u32,
    /// When it began.
    pub start_tick: u64,
    /// When it ended.
    pub end_tick: u64,
    /// The rule's limit.
    pub limit_ticks: u64,
    /// Its first records were overwritten before they could be saved.
    pub cut_short: bool,
    /// It was still open at `end_tick`.
    pub unfinished: bool,
}

impl Trigger {
    /// How long the call took.
    pub fn duration_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }

    pub(crate) fn to_extension(self) -> Extension<'static> {
        let Self {
            pid,
            tid,
            incarnation,
            function: id,
            start_tick,
            end_tick,
            limit_ticks,
            cut_short,
            unfinished,
        } = self;
        Extension::Trigger {
            pid,
            tid,
            incarnation,
            id,
            cut_short,
            start_tick,
            end_tick,
            limit_ticks,
        }
        .unfinished_if(unfinished)
    }
}
