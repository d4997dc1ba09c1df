//! An open log, which puts the layers below it together.

mod index;
mod instrumentation_map;
mod open;
mod raw_records;
mod read;
mod side_records;
mod switched_off;
mod tick_rate;

pub use index::{Index, ThreadIndex};
pub use raw_records::RawRecord;
pub use switched_off::SwitchedOff;

use std::fmt;
use std::sync::Arc;

use fdr_format::Header;
use fdr_format::extension::Frame;
use fdr_symbols::Symbols;

use crate::blocks::{BlockRef, BlockStore};
use crate::clock::Clock;
use crate::diagnostics::{Progress, Warning, WarningKind};
use crate::input::{Bytes, SourceFormat, Watch};
use crate::steps::take_block_start;
use crate::tables::{CodeName, EventCost, Losses, Module, RecordFilter, Snapshot, Tables};
use crate::threads::{SideRecords, Thread};

/// A log in any format that `fdr` reads, ready to give its threads' events and calls.
///
/// The file is mapped. Clones share it, and their warnings. If it is written over while the log is open, what
/// is read is invalid, which [`Self::watch`] tells. If it is cut short, a read raises `SIGBUS`, unless
/// [`catch_bus_errors`](crate::catch_bus_errors) was called.
#[derive(Clone)]
pub struct Log {
    /// The FDR blocks: the file's, or those made from it.
    pub(crate) store: Arc<BlockStore>,
    /// The file, where it is not FDR.
    pub(crate) original: Option<Arc<Bytes>>,
    format: SourceFormat,
    header: Header,
    /// The file's blocks, in file order.
    pub(crate) file_blocks: Vec<BlockRef>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) side: SideRecords,
    pub(crate) tables: Tables,
    clock: Clock,
}

impl Log {
    /// Replaces the threads, and gives every record a position of its own.
    pub(crate) fn set_threads(&mut self, threads: Vec<Thread>) {
        self.threads = threads;
        let mut position = 0;
        for block in self
            .threads
            .iter_mut()
            .flat_map(|thread| &mut thread.blocks)
        {
            block.position = position;
            position += block.range.len() as u64;
        }
    }

    /// A copy with the log's name, threads, clock and warnings but no records, which takes little memory.
    pub(crate) fn without_records(&self) -> Self {
        let store = BlockStore {
            name: Arc::clone(&self.store.name),
            bytes: Vec::new().into(),
            warnings: Arc::clone(&self.store.warnings),
            progress: Progress::default(),
            ..*self.store
        };
        let threads = self
            .threads
            .iter()
            .map(|thread| thread.with_blocks(Vec::new()));
        Self {
            store: Arc::new(store),
            original: None,
            file_blocks: Vec::new(),
            threads: threads.collect(),
            side: SideRecords::new(&[]),
            tables: Tables {
                event_cost: self.tables.event_cost,
                off: self.tables.off.clone(),
                filter: self.tables.filter.clone(),
                symbols: self.off_symbols(),
                ..Tables::default()
            },
            ..*self
        }
    }

    /// Takes over the warnings of `again`, which is the same file opened once more.
    pub(crate) fn take_warnings_of(&self, again: &Self) {
        for warning in again.store.warnings.to_vec() {
            self.store.warnings.remove(warning.kind);
            self.store.warnings.add(warning);
        }
    }

    pub(crate) fn add_warning(&self, warning: Warning) {
        self.store.warnings.add(warning);
    }

    /// The bytes of the whole log as FDR blocks, decompressed.
    pub fn size(&self) -> u64 {
        self.store.bytes.len() as u64
    }

    /// Tells whether the file is still what it was. Ask after reading events or calls through an iterator;
    /// [`Self::fold_calls`] and an [`Archive`](crate::Archive) do so themselves.
    pub fn watch(&self) -> Watch {
        self.original
            .as_deref()
            .unwrap_or(&self.store.bytes)
            .watch()
    }

    /// The path, or the name that the log was opened under.
    pub fn name(&self) -> &str {
        &self.store.name
    }

    /// The file's format.
    pub fn format(&self) -> SourceFormat {
        self.format
    }

    /// The header as the file has it. [`Self::clock`] has the tick rate to use.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The threads, in order of pid, tid and incarnation.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// The name of any thread, also of one that has only samples or phases.
    pub fn thread_name(&self, pid: u32, tid: u32, incarnation: u64) -> Option<&str> {
        self.tables
            .thread_names
            .get(&(pid, tid, incarnation))
            .map(String::as_str)
    }

    /// The losses that no block accounts for. [`Thread::overwritten_events`] has a thread's.
    pub fn losses(&self) -> Losses {
        self.tables.losses
    }

    /// Turns this log's ticks into nanoseconds.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The earliest start of any call. It lies before the log's start if a call was open by then.
    pub fn earliest_tick(&self) -> u64 {
        let first_blocks = self
            .threads
            .iter()
            .filter_map(|thread| thread.blocks.first());
        let outermost = first_blocks.filter_map(|block| take_block_start(block).0?.iter().next());
        outermost
            .map(|call| call.start_tick)
            .fold(self.clock.start_tick(), u64::min)
    }

    /// Overrides the tick rate, both the header's and a measured one.
    pub fn set_tick_rate(&mut self, ticks_per_second: u64) {
        self.clock = Clock::new(ticks_per_second, self.clock.start_tick());
        self.store.warnings.remove(WarningKind::TickRate);
    }

    /// The functions' names: the log's own, and those from [`Self::use_map`].
    pub fn symbols(&self) -> &Symbols {
        &self.tables.symbols
    }

    /// The names, to add to them or to switch demangling off.
    pub fn symbols_mut(&mut self) -> &mut Symbols {
        &mut self.tables.symbols
    }

    /// Why and when the log was written, if `fdr` wrote it.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.tables.snapshot.as_ref()
    }

    /// The modules that the log's stacks refer to, in order of id.
    pub fn modules(&self) -> impl ExactSizeIterator<Item = &Module> {
        self.tables.code.modules()
    }

    /// The symbol that the log has for `frame`.
    pub fn code_name(&self, frame: Frame) -> Option<&CodeName> {
        self.tables.code.name(frame)
    }

    /// What the recorder measured as the cost of an event.
    pub fn event_cost(&self) -> EventCost {
        self.tables.event_cost
    }

    /// Which calls the recorder or a copy left out. Their time is part of their callers' self time.
    pub fn record_filter(&self) -> &RecordFilter {
        &self.tables.filter
    }

    /// One warning for each kind of problem in what has been read so far.
    ///
    /// Opening reads only each block's preamble, so ask after reading the events or calls.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.store.warnings.to_vec();
        warnings.extend(self.off_warning());
        warnings
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log")
            .field("name", &self.name())
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
