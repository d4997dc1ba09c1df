//! Spans: work that may pause, and go on in another thread. `fdr-tracing` is built on this.
//!
//! Each poll is an ordinary call, whose argument is the span's number. The caller keeps the span's
//! state between polls, and hands it back at the end for one record of the whole lifetime.

use super::Text;

/// What a `SpanSite` is called, and where it is.
#[repr(C)]
pub struct Description {
    /// Goes before the name and `::`, unless it is empty.
    pub scope: Text,
    /// The spans' name.
    pub name: Text,
    /// Empty if unknown.
    pub file: Text,
    /// 0 if unknown.
    pub line: u32,
}

/// When a span began.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Beginning {
    /// Its start.
    pub tick: u64,
    /// The recording that it belongs to, or 0 if it is not recorded.
    pub epoch: u32,
}

/// An open poll.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Poll {
    /// Names the call on its thread, or is 0 if it is not recorded.
    pub token: u64,
    /// Its start.
    pub tick: u64,
}

/// All that is known of a span at its end.
#[repr(C)]
pub struct Lifetime {
    /// What `begin` returned.
    pub beginning: Beginning,
    /// What `enter` was given.
    pub number: u64,
    /// How often it was entered.
    pub polls: u64,
    /// The sum of what `exit` returned.
    pub running_ticks: u64,
    /// A value of the program's own.
    pub argument: u64,
    /// Whether there is one.
    pub has_argument: bool,
}
