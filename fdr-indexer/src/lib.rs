//! Opens XRay logs, and reads their blocks, events and calls.
//!
//! A [`Log`] is an open file. It has [`Thread`]s, a [`Clock`] that turns ticks into nanoseconds, and
//! the names of its functions. A thread is a sequence of [`Block`]s, and yields [`Event`]s, which are
//! records with absolute ticks, or [`Call`]s, which are entries paired with exits. Opening reads only
//! each block's preamble: events and calls are decoded as they are asked for, and borrow from the file.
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
//! applies a [`Filter`], and returns another log.
//!
//! A [`LogSet`] gives several logs common function ids and a common clock. An [`Archive`] does so for
//! more logs than can be open at once. An analysis that reads a [`CallSource`] serves both.
//!
//! Damage is no error. A reader gives all that survives, and [`Log::warnings`] tells what was found
//! in the parts read so far.

#![deny(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

// The layers, lowest first. A module uses only those that stand before it.

// Ticks, errors and warnings, which every layer needs.
mod clock;
mod diagnostics;

// A file or a stream, as the bytes of an FDR log.
mod input;

// Where the blocks lie in those bytes, and their preambles.
mod blocks;

// One block's records, decoded.
mod steps;

// Names, losses and settings, from the blocks that hold no calls.
mod tables;

// Each thread's blocks, in order.
mod threads;

// Steps as events, merged across threads by time.
mod events;

// Entries paired with exits.
mod calls;

// `Log`, which holds all of the above.
mod log;

// What works on one log: filters, and writing it out.
mod cut;
mod rewrite;

// What works on several: dividing their overlap, reading them as one, and reading any number of them.
pub mod overlap;

mod log_set;

mod archive;

pub use archive::{Archive, CallSource, OpenError};
pub use blocks::{Block, BlockIndexer};
pub use calls::{Call, CallPart, CallStatus, CallVisitor, Entry, EntryOrigin, Span};
pub use clock::Clock;
pub use cut::Filter;
pub use diagnostics::{Error, InputError, MAX_DEPTH, Progress, Warning, WarningKind};
pub use events::{Event, EventBatch, EventKind, EventOrder};
pub use fdr_format::Extension;
pub use fdr_format::extension::{
    Frame, Frames, OffReason, Phase as PhaseRecord, PhaseKind, Sample, SampleKind, Stretch,
    ThreadState, Wait, WaitKind, Wake, WakeKind,
};
pub use input::{SourceFormat, Watch, catch_bus_errors};
pub use log::{Index, Log, RawRecord, SwitchedOff, ThreadIndex};
pub use log_set::LogSet;
pub use tables::{
    CodeName, EventCost, Losses, Module, OffStretch, RecordFilter, Snapshot, Trigger,
};
pub use threads::Thread;
