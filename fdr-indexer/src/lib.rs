//! Opens XRay logs, and reads their blocks, events and calls.
//!
//! [`Log::open`] maps a file and reads only the preamble of each [`Block`], through the
//! [`BlockIndexer`]. It puts each [`Thread`]'s blocks in order. A thread yields [`Event`]s, which are
//! records with absolute ticks, or [`Call`]s, which are entries paired with exits. Both are decoded
//! as they are asked for, and borrow from the file.
//!
//! ```no_run
//! let log = fdr_indexer::Log::open("run.fdr")?;
//! for call in log.threads().iter().flat_map(|thread| thread.calls()) {
//!     if let Some(ticks) = call.duration_ticks() {
//!         println!("{} {}", log.symbols().name(call.function), log.clock().nanoseconds(ticks));
//!     }
//! }
//! # Ok::<(), fdr_indexer::Error>(())
//! ```
//!
//! For speed, [`Log::fold_calls`] runs a [`CallVisitor`] on every core, and [`Log::call_parts`] and
//! [`Log::event_batches`] cut the log into pieces that can be worked on in parallel. [`Log::cut`]
//! narrows a log to some threads, times or calls.
//!
//! Damage is no error. A reader gives all that survives, and [`Log::warnings`] tells what was found
//! in the parts read so far.

#![deny(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

// The layers, lowest first. A module imports only from those that stand before it.

mod clock;
mod diagnostics;

mod input;

mod blocks;

mod steps;

mod tables;

mod threads;

mod events;

mod calls;

mod log;

mod cut;
mod rewrite;

pub mod overlap;

mod log_set;

mod archive;

pub use archive::{Archive, CallSource, OpenError};
pub use blocks::{Block, BlockIndexer};
pub use calls::{Call, CallPart, CallStatus, CallVisitor, Entry, EntryOrigin, Span};
pub use clock::Clock;
pub use cut::Filter;
pub use diagnostics::{Error, MAX_DEPTH, Progress, Warning, WarningKind};
pub use events::{Event, EventBatch, EventKind, EventOrder};
pub use fdr_format::extension::{
    Frame, Frames, OffReason, Phase as PhaseRecord, PhaseKind, Sample, SampleKind, Stretch,
    ThreadState,
};
pub use input::{InputError, SourceFormat, Watch, catch_bus_errors};
pub use log::{Index, Log, RawRecord, SwitchedOff, ThreadIndex};
pub use log_set::LogSet;
pub use tables::{
    CodeName, EventCost, Losses, Module, OffStretch, RecordFilter, Snapshot, Trigger,
};
pub use threads::Thread;
