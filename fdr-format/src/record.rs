//! The records of FDR mode.

/// What happened to a function. XRay fixes these four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    /// It was entered.
    Enter = 0,
    /// It returned.
    Exit = 1,
    /// It left by a tail call. The callee's entry follows.
    TailExit = 2,
    /// It was entered, and its arguments follow.
    EnterWithArguments = 3,
}

impl FunctionKind {
    /// The kind that a log stores as `code`.
    #[inline]
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        match code {
            0 => Some(Self::Enter),
            1 => Some(Self::Exit),
            2 => Some(Self::TailExit),
            3 => Some(Self::EnterWithArguments),
            _ => None,
        }
    }

    /// Whether this begins a call.
    #[inline]
    pub fn is_entry(self) -> bool {
        matches!(self, Self::Enter | Self::EnterWithArguments)
    }
}

/// An entry or an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionRecord {
    /// What happened.
    pub kind: FunctionKind,
    /// The function, in 28 bits.
    pub id: u32,
    /// Ticks since the record before.
    pub delta: u32,
}

impl FunctionRecord {
    /// The size of a function record in bytes.
    pub const SIZE: usize = 8;
    /// The largest id that fits.
    pub(crate) const MAX_ID: u32 = (1 << 28) - 1;
}

/// A reading of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wallclock {
    /// Whole seconds.
    pub seconds: u64,
    /// The rest. LLVM's source calls them nanoseconds, but they are not.
    pub microseconds: u32,
}

impl Wallclock {
    /// Rounds down to a microsecond.
    pub fn from_nanoseconds(nanoseconds: u64) -> Self {
        Self {
            seconds: nanoseconds / 1_000_000_000,
            microseconds: (nanoseconds % 1_000_000_000 / 1000) as u32,
        }
    }
}

/// When a custom event happened, as its log's version says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventTime {
    /// Versions 1 to 4. The time base stays as it is.
    Absolute {
        /// The event's tick.
        tick: u64,
        /// The CPU, in version 4.
        cpu: Option<u16>,
    },
    /// Version 5: ticks since the record before.
    Delta(i32),
}

/// One record of an FDR log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Record<'a> {
    /// Starts a block of `size` further bytes. From version 2.
    BufferExtents { size: u64 },
    /// Names the block's thread.
    NewBuffer { tid: u32 },
    /// When the block began.
    Wallclock(Wallclock),
    /// Names the block's process. From version 3.
    Pid { pid: u32 },
    /// The thread runs on `cpu`, and the time base is `tick`.
    NewCpu { cpu: u16, tick: u64 },
    /// The time base is `tick`.
    TscWrap { tick: u64 },
    /// An entry or an exit.
    Function(FunctionRecord),
    /// An argument of the entry before it.
    CallArgument { value: u64 },
    /// Bytes from the program, or an [`Extension`](crate::Extension).
    CustomEvent { time: EventTime, payload: &'a [u8] },
    /// Bytes from the program, with a type of its choosing. Version 5.
    TypedEvent {
        delta: i32,
        event_type: u16,
        payload: &'a [u8],
    },
    /// Ends a block. Version 1.
    EndOfBuffer,
}

/// A [`Record`] without its fields. A metadata record's number is its kind in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "see Record")]
pub enum RecordKind {
    NewBuffer = 0,
    EndOfBuffer = 1,
    NewCpu = 2,
    TscWrap = 3,
    Wallclock = 4,
    CustomEvent = 5,
    CallArgument = 6,
    BufferExtents = 7,
    TypedEvent = 8,
    Pid = 9,
    Function = 127,
}

impl RecordKind {
    /// The first byte of a metadata record of this kind.
    pub const fn tag(self) -> u8 {
        (self as u8) << 1 | 1
    }

    /// The records that open a block of this version, in order.
    pub fn preamble(version: u16) -> &'static [Self] {
        use RecordKind::{BufferExtents, NewBuffer, NewCpu, Pid, Wallclock};
        match version {
            1 => &[NewBuffer, Wallclock, NewCpu],
            2 => &[BufferExtents, NewBuffer, Wallclock, NewCpu],
            _ => &[BufferExtents, NewBuffer, Wallclock, Pid, NewCpu],
        }
    }
}

impl Record<'_> {
    /// The size of a metadata record in bytes, without an event's payload.
    pub const METADATA_SIZE: usize = 16;

    /// Which record this is.
    #[inline]
    pub fn kind(&self) -> RecordKind {
        match self {
            Self::BufferExtents { .. } => RecordKind::BufferExtents,
            Self::NewBuffer { .. } => RecordKind::NewBuffer,
            Self::Wallclock(_) => RecordKind::Wallclock,
            Self::Pid { .. } => RecordKind::Pid,
            Self::NewCpu { .. } => RecordKind::NewCpu,
            Self::TscWrap { .. } => RecordKind::TscWrap,
            Self::Function(_) => RecordKind::Function,
            Self::CallArgument { .. } => RecordKind::CallArgument,
            Self::CustomEvent { .. } => RecordKind::CustomEvent,
            Self::TypedEvent { .. } => RecordKind::TypedEvent,
            Self::EndOfBuffer => RecordKind::EndOfBuffer,
        }
    }

    /// The record's size in a file, payload included.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Function(_) => FunctionRecord::SIZE,
            Self::CustomEvent { payload, .. } | Self::TypedEvent { payload, .. } => {
                Self::METADATA_SIZE + payload.len()
            }
            _ => Self::METADATA_SIZE,
        }
    }
}
