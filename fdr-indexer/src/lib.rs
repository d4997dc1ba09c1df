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

mod archive;
mod calls;
mod clock;
mod code;
mod cut;
mod error;
mod event_cost;
mod events;
mod index;
mod input;
mod log;
mod log_set;
mod map_fit;
mod notes;
mod off;
pub mod overlap;
mod progress;
mod record_filter;
mod records;
mod rewrite;
mod segment;
mod side;
mod steps;
mod tables;
mod thread;
mod warning;

pub use archive::{Archive, CallSource, OpenError};
pub use calls::{Call, CallPart, CallStatus, CallVisitor, Entry, EntryOrigin, MAX_DEPTH, Span};
pub use clock::Clock;
pub use code::{CodeName, Module};
pub use cut::Filter;
pub use error::Error;
pub use event_cost::EventCost;
pub use events::{Event, EventBatch, EventKind, EventOrder};
pub use fdr_format::extension::{
    Frame, Frames, OffReason, Phase as PhaseRecord, PhaseKind, Sample, SampleKind, Stretch,
    ThreadState,
};
pub use index::{Block, BlockIndexer, Index, ThreadIndex};
pub use input::{InputError, SourceFormat, Watch, catch_bus_errors};
pub use log::Log;
pub use log_set::LogSet;
pub use off::{OffStretch, SwitchedOff};
pub use progress::Progress;
pub use record_filter::RecordFilter;
pub use records::RawRecord;
pub use tables::{Losses, Snapshot, Trigger};
pub use thread::Thread;
pub use warning::{Warning, WarningKind};
