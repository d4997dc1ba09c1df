//! What `fdr` adds to XRay's format, in the payloads of custom events.
//!
//! `docs/format.md` specifies the bytes.

mod block_start;
mod encode;
mod off;
mod parse;
mod phase;
mod sample;
mod side;
mod span;
mod stretch;
mod wait;

pub use block_start::{BlockStart, OpenCall, OpenCalls};
pub use off::OffReason;
pub use phase::{Phase, PhaseKind};
pub use sample::{Frame, Frames, Sample, SampleKind};
pub use side::{SideKind, ThreadInterval};
pub use span::SpanEnd;
pub use stretch::{Stretch, ThreadState};
pub use wait::{Wait, WaitKind, Wake, WakeKind};

use crate::arguments::Arguments;
use crate::record::FunctionKind;

/// The first bytes of every extension. No UTF-8 text holds `0xFF`, so no text is taken for one.
pub const MAGIC: [u8; 4] = *b"FDR\xFF";
/// The version of the extensions that this release writes.
pub const VERSION: u16 = 1;

/// The numbers of the extensions. They are never reused.
mod kind {
    pub(super) const BLOCK_START: u16 = 1;
    pub(super) const USER_EVENT: u16 = 2;
    pub(super) const UNWOUND: u16 = 3;
    pub(super) const DROPPED: u16 = 4;
    pub(super) const WIDE_FUNCTION: u16 = 5;
    pub(super) const LOG_START: u16 = 6;
    pub(super) const FUNCTION_NAME: u16 = 7;
    pub(super) const THREAD_NAME: u16 = 8;
    pub(super) const LOG_END: u16 = 9;
    pub(super) const TRIGGER: u16 = 10;
    pub(super) const MISSED_TRIGGERS: u16 = 11;
    pub(super) const MODULE: u16 = 12;
    pub(super) const CODE_NAME: u16 = 13;
    pub(super) const SAMPLE: u16 = 14;
    pub(super) const PHASE: u16 = 15;
    pub(super) const LOST: u16 = 16;
    pub(super) const SPAN_END: u16 = 17;
    pub(super) const EVENT_COST: u16 = 32;
    pub(super) const STRETCH: u16 = 22;
    pub(super) const STRETCH_WITH_SLACK: u16 = 23;
    pub(super) const FUNCTION_OFF: u16 = 20;
    pub(super) const RECORD_FILTER: u16 = 31;
    pub(super) const WAIT: u16 = 24;
    pub(super) const WAKE: u16 = 25;
    pub(super) const DROPPED_FOR_RULE: u16 = 26;
}

/// The payload of one of our custom events. Names are bytes, as the system gave them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Extension<'a> {
    /// Opens each of our blocks.
    BlockStart(BlockStart<'a>),
    /// A program's event that is empty or starts with [`MAGIC`].
    UserEvent {
        event_type: Option<u16>,
        payload: &'a [u8],
    },
    /// The innermost `frames` open calls were left without an exit.
    Unwound { frames: u32 },
    /// The recorder could not keep `events` here. With `gap`, entries or exits of open calls may be among them.
    Dropped { events: u64, gap: bool },
    /// A function record whose id is 0 or needs more than 28 bits.
    WideFunction {
        kind: FunctionKind,
        id: u32,
        arguments: Arguments<'a>,
    },
    /// Why the log was written, and the time of day (0 if unknown) at `tick`.
    LogStart {
        tick: u64,
        unix_nanoseconds: u64,
        reason: &'a [u8],
    },
    /// A function's name, perhaps mangled, and its place in the source (empty and 0 if unknown).
    FunctionName {
        id: u32,
        line: u32,
        name: &'a [u8],
        file: &'a [u8],
    },
    /// A function without a symbol: a name such as `app+0x11d0`, and its module's build id, which is not empty.
    ///
    /// It is stored as a [`Self::FunctionName`] with one more field, so that earlier readers get the name.
    StrippedFunction {
        id: u32,
        name: &'a [u8],
        build_id: &'a [u8],
    },
    /// A thread's name.
    ThreadName {
        pid: u32,
        tid: u32,
        incarnation: u64,
        name: &'a [u8],
    },
    /// Ends the log, and counts the losses that no block accounts for.
    LogEnd {
        overwritten_events: u64,
        dropped_events: u64,
        dropped_names: u64,
    },
    /// A call of the function `id` that the log was written for, because it took over `limit_ticks`.
    /// With `cut_short`, its first records were overwritten.
    Trigger {
        pid: u32,
        tid: u32,
        incarnation: u64,
        id: u32,
        cut_short: bool,
        start_tick: u64,
        end_tick: u64,
        limit_ticks: u64,
    },
    /// A Trigger with the flag for a call that was still open at `end_tick`. It may have ended later.
    UnfinishedTrigger {
        pid: u32,
        tid: u32,
        incarnation: u64,
        id: u32,
        cut_short: bool,
        start_tick: u64,
        end_tick: u64,
        limit_ticks: u64,
    },
    /// What recording an entry or an exit cost, in thousandths of a tick.
    EventCost { milliticks: u64 },
    /// How many calls had broken a rule by then, and got no snapshot.
    MissedTriggers { count: u64 },
    /// The settings by which the recorder left calls out. Several add up, and an empty pattern is none.
    RecordFilter {
        min_duration_ns: u64,
        only: &'a [u8],
        skip: &'a [u8],
    },
    /// An executable or a shared library that [`Frame`]s refer to by `id`.
    Module {
        id: u16,
        build_id: &'a [u8],
        path: &'a [u8],
    },
    /// The name, perhaps mangled, of the `size` bytes of code from `start`.
    CodeName {
        start: Frame,
        size: u64,
        name: &'a [u8],
    },
    /// A stack. It is stored in a side block.
    Sample(Sample<'a>),
    /// A cycle, or a phase of one. It is stored in a side block.
    Phase(Phase<'a>),
    /// A time in which a thread ran, or did not. It is stored in a side block.
    Stretch(Stretch),
    /// A long wait in the C library. It is stored in a side block.
    Wait(Wait<'a>),
    /// A release or a signal of an object that a thread waited for. It is stored in a side block.
    Wake(Wake<'a>),
    /// Counts side records that newer ones replaced, and those that could not be kept. Several add up.
    Lost {
        kind: SideKind,
        overwritten: u64,
        dropped: u64,
    },
    /// Only a rule had asked for the dropped records of this kind, so the [`Self::Lost`] that follows is no warning.
    DroppedForRule { kind: SideKind },
    /// A span ends here. It stands among calls.
    SpanEnd(SpanEnd),
    /// Between these ticks, any event of the function `id` may be missing; of every function, if `id` is 0.
    /// `to_tick` is `u64::MAX` if it is still off. It is stored in tables, and several may overlap.
    FunctionOff {
        id: u32,
        reason: OffReason,
        from_tick: u64,
        to_tick: u64,
    },
}

/// Why a payload that starts with [`MAGIC`] could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "the messages describe the variants and their fields"
)]
pub enum ExtensionError {
    #[error("an extension of version {version} and kind {kind} is unknown to this release")]
    Unknown { version: u16, kind: u16 },
    #[error("an extension's fields do not fit its size")]
    Malformed,
}

impl Extension<'_> {
    /// Makes a [`Self::Trigger`] a [`Self::UnfinishedTrigger`], if `is_unfinished`.
    #[must_use]
    pub fn unfinished_if(self, is_unfinished: bool) -> Self {
        match self {
            Self::Trigger {
                pid,
                tid,
                incarnation,
                id,
                cut_short,
                start_tick,
                end_tick,
                limit_ticks,
            } if is_unfinished => Self::UnfinishedTrigger {
                pid,
                tid,
                incarnation,
                id,
                cut_short,
                start_tick,
                end_tick,
                limit_ticks,
            },
            other => other,
        }
    }
}
