//! What an event is.

use fdr_format::{Arguments, FunctionKind};

use crate::steps::Step;
use crate::threads::Thread;

/// An entry, an exit, or an event that the program logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The CPU, as far as the recorder looked.
    pub cpu: u16,
    /// When it happened.
    pub tick: u64,
    /// The function's id. A program's event has that of the thread's last entry or exit, as in
    /// `llvm-xray`, or, for a [`CallVisitor`](crate::CallVisitor), of the innermost call; 0 if none.
    pub function: u32,
    /// What happened.
    pub kind: EventKind<'a>,
}

/// What an [`Event`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum EventKind<'a> {
    /// An entry or an exit.
    #[non_exhaustive]
    Function {
        kind: FunctionKind,
        arguments: Arguments<'a>,
    },
    /// A custom event or, with an `event_type`, a typed event.
    #[non_exhaustive]
    User {
        event_type: Option<u16>,
        payload: &'a [u8],
    },
}

impl<'a> Event<'a> {
    #[inline]
    pub(crate) fn new(
        thread: &Thread,
        step: &Step<'_>,
        function: u32,
        kind: EventKind<'a>,
    ) -> Self {
        Self {
            pid: thread.pid(),
            tid: thread.tid(),
            cpu: step.cpu,
            tick: step.tick,
            function,
            kind,
        }
    }
}

/// The order of a log's events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventOrder {
    /// By tick. A thread's events keep their order even where its clock steps back.
    #[default]
    Time,
    /// One thread after another.
    Thread,
}
