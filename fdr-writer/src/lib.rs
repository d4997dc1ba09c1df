//! A flight recorder for function calls, to embed in a program.
//!
//! Mark functions with [`#[trace]`](trace) and call [`start`]. Each thread then writes its calls
//! into a ring in memory that keeps the last moments. [`snapshot`] turns the ring into an LLVM XRay
//! log, with names in it, while the threads go on. [`Config`] starts with other settings.
//!
//! ```
//! #[fdr_writer::trace(arg = id)]
//! fn handle(id: u32) {
//!     fdr_writer::event("cache miss");
//! }
//!
//! fdr_writer::start();
//! handle(7);
//!
//! let mut log = Vec::new();
//! if let Err(error) = fdr_writer::snapshot_to(&mut log) {
//!     eprintln!("no log: {error}");
//! }
//! ```
//!
//! Recording needs Linux and the `record` feature, which is on by default. Without either, the same
//! code compiles, to nothing.

// The layers, from the bottom up. A module uses only those that stand before it.

// Plain values.
mod error;
mod types;

cfg_if::cfg_if! {
    if #[cfg(all(feature = "record", target_os = "linux"))] {
        // The system, and what threads share of a recording.
        mod sys;
        mod state;

        // The way to another copy of the recorder in the process.
        mod abi;
        mod warning;

        // The event path.
        mod thread;
        mod trampolines;

        // What is recorded besides calls.
        mod unwind;
        mod allocation_sampler;
        mod cpu_sampler;
        mod phase_tracker;
        mod span_tracker;
        mod waits;

        // Starts and snapshots, and which copy of the recorder does the work.
        mod control;
        mod discovery;
        mod dispatch;
        mod serve;

        use dispatch as backend;
    } else {
        mod compiled_out;

        use compiled_out as backend;
    }
}

// The API.
pub mod allocations;
mod config;
#[doc(hidden)]
pub mod internal;
pub mod phases;
pub mod sampling;
mod scope;

use std::io::Write;
use std::path::Path;

pub use config::Config;
pub use error::Error;
pub use scope::{Argument, Scope};

/// Records each call of a function, of a method, or of every method in an `impl` block.
///
/// | Option | Effect |
/// |---|---|
/// | `arg = EXPRESSION` | Logs one [`Argument`] with each call. |
/// | `name = "NAME"` | Replaces the function's path as its name. |
/// | `skip` | Leaves out one method of a traced `impl` block. |
///
/// Each poll of an `async fn` is one call. A `const fn` cannot be traced.
///
/// ```
/// use fdr_writer::trace;
///
/// struct Parser(usize);
///
/// #[trace]
/// impl Parser {
///     fn reset(&mut self) { self.0 = 0 }
///
///     #[trace(arg = text.len())]
///     fn feed(&mut self, text: &str) { self.0 += text.len() }
///
///     #[trace(skip)]
///     fn position(&self) -> usize { self.0 }
/// }
/// ```
pub use fdr_macros::trace;

/// What the macros expand to. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::backend::Site;
    pub use crate::scope::{enter, enter_with};
    pub use crate::types::Text;
}

/// Starts recording with the default [`Config`].
///
/// If that fails, the program runs on, and standard error is told why once.
pub fn start() {
    Config::new().start();
}

/// Stops recording, and waits for the snapshots that rules have asked for.
///
/// [`snapshot`] still works, until the next start.
pub fn stop() {
    backend::stop();
}

/// Whether calls are being recorded.
#[inline]
pub fn is_recording() -> bool {
    backend::is_recording()
}

/// Records a custom event on this thread's timeline.
///
/// A payload larger than half of a [buffer](Config::buffer_size) is dropped and counted.
#[inline]
pub fn event(payload: impl AsRef<[u8]>) {
    if is_recording() {
        backend::event(payload.as_ref());
    }
}

/// Records the caller's stack, which needs no frame pointers. A signal handler may call it.
///
/// A stack with more than [`Config::stack_depth`] frames loses its outer ones, and is marked as cut.
#[inline(always)]
pub fn backtrace() {
    backend::backtrace();
}

/// Writes what the ring holds to a log file, which appears whole or not at all. No thread pauses.
pub fn snapshot(path: impl AsRef<Path>) -> Result<(), Error> {
    backend::snapshot(path.as_ref(), "snapshot")
}

/// Writes what the ring holds to `out` as a log, in large pieces. No thread pauses.
pub fn snapshot_to(mut out: impl Write) -> Result<(), Error> {
    backend::snapshot_to(&mut out, "snapshot")
}

/// The Rust blocks of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/reference/allocations.md")]
    struct Allocations;
    #[doc = include_str!("../../docs/reference/phases.md")]
    struct Phases;
    #[doc = include_str!("../../docs/reference/samples.md")]
    struct Samples;
}
