//! What is known of a block.

use fdr_format::{Preamble, Wallclock};

/// A pid, a tid and an incarnation.
pub(crate) type ThreadKey = (u32, u32, u64);

/// What one thread wrote into one buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Where the block starts in the file.
    pub offset: u64,
    /// Its size in bytes.
    pub bytes: u64,
    /// Its process; 0 before version 3.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// `CLOCK_MONOTONIC` when it began.
    pub wallclock: Wallclock,
    /// Its first time base, if it has one.
    pub first_tick: Option<u64>,
    /// Its largest tick.
    pub last_tick: u64,
    /// All of its records but BufferExtents.
    pub records: u64,
    /// Its entries and exits.
    pub function_records: u64,
    /// The program's custom and typed events.
    pub user_events: u64,
    /// The thread's events in blocks that the ring overwrote just before this one.
    pub overwritten_events: u64,
    /// Events that the recorder could not keep.
    pub dropped_events: u64,
    /// It holds our tables of names and losses, and no calls.
    pub is_tables: bool,
    /// In a side block, the first and last tick of its samples, phases and stretches, which may be any thread's.
    pub side_span: Option<(u64, u64)>,
    /// Its stacks.
    pub samples: u64,
    pub(crate) cpu: u16,
    pub(crate) block_start: Option<BlockStartInfo>,
}

/// What the BlockStart extension says. Our blocks open with one, and LLVM's have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockStartInfo {
    pub incarnation: u64,
    pub sequence: u64,
    pub gap_before: bool,
    /// It names every call that is open at its start, so a reader needs no earlier block.
    pub lists_open_calls: bool,
}

impl Block {
    pub(crate) fn preamble(&self) -> Preamble {
        let &Self {
            pid,
            tid,
            cpu,
            wallclock,
            ..
        } = self;
        Preamble {
            pid,
            tid,
            cpu,
            tick: self.first_tick.unwrap_or(0),
            wallclock,
        }
    }
}
