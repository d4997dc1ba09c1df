//! What the program thinks it is doing: named cycles that hold nested, named phases.
//!
//! A cycle is one collection, compaction, frame or batch. Each of its phases is a pause, which holds
//! up other work, or concurrent. `fdr phases` shows them, and `fdr explain` finds the slow calls
//! that overlap a pause.
//!
//! ```
//! use fdr_writer::phases::{self, Kind};
//!
//! let _cycle = phases::cycle("young collection");
//! {
//!     let _pause = phases::pause("mark roots");
//! }
//! let start = phases::now();
//! // Whether it is worth recording may be known only afterwards.
//! phases::begin_at(Kind::Concurrent, "sweep", start)?;
//! phases::end(Kind::Concurrent)?;
//! # Ok::<(), phases::Error>(())
//! ```
//!
//! Each thread has its own nesting. Every begin needs its end, also one that returned an error.

#[cfg(all(feature = "record", target_os = "linux"))]
use crate::link::phases as front;
#[cfg(not(all(feature = "record", target_os = "linux")))]
#[path = "off.rs"]
mod front;
#[cfg(all(feature = "record", target_os = "linux"))]
pub(crate) mod nesting;

use std::marker::PhantomData;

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
    /// The recorder that this process was given is of a release without phases.
    #[error("the process's libfdr_runtime is too old for phases")]
    Unsupported,
}

/// The present tick of the recorder's clock, for [`begin_at`] and [`end_at`].
#[inline]
pub fn now() -> u64 {
    front::now()
}

/// The rate of [`now`], or 0 before the first start.
#[inline]
pub fn ticks_per_second() -> u64 {
    front::ticks_per_second()
}

/// Begins a cycle or a phase, inside the innermost that is open on this thread.
#[inline]
pub fn begin(kind: Kind, name: &str) -> Result<(), Error> {
    front::begin(kind, name.as_bytes(), None)
}

/// Like [`begin`], at a tick of the recorder's [clock](now).
#[inline]
pub fn begin_at(kind: Kind, name: &str, tick: u64) -> Result<(), Error> {
    front::begin(kind, name.as_bytes(), Some(tick))
}

/// Ends this thread's innermost cycle, or the innermost phase of that `kind` in it.
#[inline]
pub fn end(kind: Kind) -> Result<(), Error> {
    front::end(kind, None)
}

/// Like [`end`], at a tick of the recorder's [clock](now).
#[inline]
pub fn end_at(kind: Kind, tick: u64) -> Result<(), Error> {
    front::end(kind, Some(tick))
}

/// Begins a cycle that lasts as long as the guard.
#[inline]
pub fn cycle(name: &str) -> Guard {
    Guard::begin(Kind::Cycle, name)
}

/// Begins a pause that lasts as long as the guard.
#[inline]
pub fn pause(name: &str) -> Guard {
    Guard::begin(Kind::Pause, name)
}

/// Begins a concurrent phase that lasts as long as the guard.
#[inline]
pub fn concurrent(name: &str) -> Guard {
    Guard::begin(Kind::Concurrent, name)
}

/// Ends its cycle or phase when it is dropped, also by a panic.
#[derive(Debug)]
#[must_use = "the phase ends when the guard is dropped"]
pub struct Guard {
    /// `None` if nothing was begun.
    kind: Option<Kind>,
    on_its_thread: PhantomData<*const ()>,
}

impl Guard {
    #[inline]
    fn begin(kind: Kind, name: &str) -> Self {
        Self {
            kind: (begin(kind, name) != Err(Error::Interrupted)).then_some(kind),
            on_its_thread: PhantomData,
        }
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        if let Some(kind) = self.kind {
            // What went wrong shows in the log.
            let _ = end(kind);
        }
    }
}
