//! The limits, kinds and errors of [`crate::phases`].

/// How many cycles and phases may be open on one thread.
pub const MAX_DEPTH: usize = 32;
/// Longer names are cut.
pub const MAX_NAME_BYTES: usize = 56;

/// What is begun or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A whole cycle, which holds phases.
    Cycle = 0,
    /// A phase that holds up the program's other work.
    Pause = 1,
    /// A phase that runs beside it.
    Concurrent = 2,
}

/// A mistake in the use of phases. None harms the phases that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An end has no start. Nothing has changed.
    #[error("no cycle or phase of this kind is open on this thread")]
    NotOpen,
    /// An end came while phases inside were open. It holds, and those are recorded as unfinished.
    #[error("phases inside were still open, and are recorded as unfinished")]
    LeftOpen,
    /// A time lies before one that its cycle already has. Such a start is counted as dropped, and
    /// such an end leaves the phase unfinished.
    #[error("the time lies before an earlier one of the same cycle")]
    OutOfOrder,
    /// [`MAX_DEPTH`] are open. This one is counted as dropped.
    #[error("more than {MAX_DEPTH} cycles and phases are open on this thread")]
    TooDeep,
    /// A signal handler has interrupted a begin or an end. Nothing has changed.
    #[error("a signal handler cannot begin or end a phase")]
    Interrupted,
    /// The process's `libfdr_runtime` is of another release, and has given an error that this one does not know.
    #[error("the process's libfdr_runtime is too old for phases")]
    Unsupported,
}
