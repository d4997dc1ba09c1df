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

use std::marker::PhantomData;

use crate::backend::phases as backend;

pub use crate::types::phases::{Error, Kind, MAX_DEPTH, MAX_NAME_BYTES};

/// The present tick of the recorder's clock, for [`begin_at`] and [`end_at`].
#[inline]
pub fn now() -> u64 {
    backend::now()
}

/// The rate of [`now`], or 0 before the first start.
#[inline]
pub fn ticks_per_second() -> u64 {
    backend::ticks_per_second()
}

/// Begins a cycle or a phase, inside the innermost that is open on this thread.
#[inline]
pub fn begin(kind: Kind, name: &str) -> Result<(), Error> {
    backend::begin(kind, name.as_bytes(), None)
}

/// Like [`begin`], at a tick of the recorder's [clock](now).
#[inline]
pub fn begin_at(kind: Kind, name: &str, tick: u64) -> Result<(), Error> {
    backend::begin(kind, name.as_bytes(), Some(tick))
}

/// Ends this thread's innermost cycle, or the innermost phase of that `kind` in it.
#[inline]
pub fn end(kind: Kind) -> Result<(), Error> {
    backend::end(kind, None)
}

/// Like [`end`], at a tick of the recorder's [clock](now).
#[inline]
pub fn end_at(kind: Kind, tick: u64) -> Result<(), Error> {
    backend::end(kind, Some(tick))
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
