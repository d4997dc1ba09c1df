//! The ring: one array of atomic words, shared between threads and processes.
//!
//! `fdr-ring/README.md` specifies it.
//! Unless it is streamed, nothing here waits, allocates or makes a system call on the writing
//! side, and nothing trusts a word that it reads: any process that maps the ring may have died at
//! any point, or scribbled on it.

mod buffer;
mod clock_region;
mod control;
mod entries;
mod evicted_toggles;
pub mod flags;
mod head;
mod labels;
mod layout;
mod libc_calls;
#[cfg(all(loom, test))]
mod loom_tests;
mod modules;
mod names;
mod off_cpu;
mod phases;
mod placeholder;
mod pool;
mod processes;
mod record;
mod reuse;
mod sample_reader;
mod samples;
mod slices;
mod stamps;
mod threads;
pub mod toggles;
mod triggers;
mod waiters;
mod waits;
pub mod writer;

use std::sync::atomic::Ordering::Relaxed;

use crate::atomic::{acquire, fence, spin_loop};

pub use crate::atomic::Word;
pub use buffer::{Buffer, BufferCopy, OpenCall, Owner};
pub use control::MAX_SETTINGS_BYTES;
pub use entries::MAX_TEXT_BYTES;
pub use evicted_toggles::EvictedToggles;
pub use flags::{Flags, FunctionFlags};
pub use head::Head;
pub use labels::Labels;
pub use layout::{Geometry, LayoutError, MAGIC};
pub use libc_calls::LibcCall;
pub use modules::{Holder, Module, ModuleEntry};
pub use names::FunctionName;
pub use off_cpu::{Delay, StateChange, StateQueue};
pub use phases::{Ending, MAX_PHASE_NAME_BYTES, PhaseRecord, Phases, Queued};
pub use placeholder::Placeholder;
pub use pool::Pool;
pub use processes::{Access, Process, ProcessSlot};
pub use record::{Record, Records, entry_word, exit_word, tail_exit_word};
pub use reuse::LEASE;
pub use sample_reader::SampleReader;
pub use samples::{SampleCopies, SampleHeader, SampleRing, mix};
pub use slices::POOLS;
pub use stamps::{Stamp, Stamps};
pub use threads::{
    Caller, Losses, OpenWait, Position, Progress, ThreadSlot, ThreadSummary, WaitCell,
};
pub use triggers::Trigger;
pub use waiters::{Waiter, WaiterTable, Waiters};
pub use waits::{MAX_TARGET_BYTES, Outcome, WaitRecord, WaitRing};
pub use writer::{Stack, Writer};

/// Bounds each retry loop. In a sound ring, a retry means that another thread made progress.
const MAX_RETRIES: usize = 1 << 16;

/// A checked view of a ring's regions. One that the ring or its mapping lacks is empty.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    head: Head<'a>,
    counters: &'a [Word],
    clock: &'a [Word],
    names: &'a [Word],
    pool: &'a [Word],
    /// The pool of each size of slice.
    slices: [&'a [Word]; 2],

    threads: Items<'a>,
    triggers: Items<'a>,
    toggles: &'a [Word],
    flags: &'a [Word],
    processes: Items<'a>,
    buffers: Items<'a>,
    stamps: &'a [Word],
    phases: Items<'a>,
    samples: &'a [Word],
    waits: &'a [Word],
    waiters: &'a [Word],
    off_cpu: &'a [Word],
    evicted_toggles: &'a [Word],
    symbols: &'a [Word],
    is_cut_short: bool,
}

/// The words of the counters region. Those that each buffer switch changes share a cache line.
#[derive(Clone, Copy)]
enum Counter {
    PoolHead = 0,
    PoolTail = 1,
    Generations = 2,
    Releases = 3,

    Incarnations = 8,
    NextId = 9,
    NamesEnd = 10,
    DroppedNames = 11,
    RetiredEvents = 12,
    RetiredDrops = 13,
    ClaimHand = 14,
    ReapHand = 15,
    NewestModule = 33,
    SymbolsEnd = 34,
    ProcessSlotsUsed = 35,
    ProcessSerials = 36,
    ThreadSlotsUsed = 37,

    Lease = 16,
    Drained = 17,
    Tickets = 24,
    TicketsDone = 25,
    Pinned = 26,
    MissedTriggers = 27,
    TriggersClosed = 28,
    TicketsSaved = 29,
}

impl<'a> Ring<'a> {
    fn counter(&self, counter: Counter) -> &'a Word {
        &self.counters[counter as usize]
    }

    /// The part that every process maps.
    pub fn head(&self) -> Head<'a> {
        self.head
    }

    /// Grows whenever a name or a module is added.
    pub fn names_size(&self) -> u64 {
        self.counter(Counter::NamesEnd).load(Relaxed)
    }
}

/// A region made of items of one size.
#[derive(Clone, Copy)]
struct Items<'a> {
    words: &'a [Word],
    item_words: usize,
}

impl<'a> Items<'a> {
    const NONE: Self = Self {
        words: &[],
        item_words: 1,
    };

    fn count(&self) -> usize {
        self.words.len() / self.item_words
    }

    fn get(&self, index: usize) -> Option<&'a [Word]> {
        let start = index.checked_mul(self.item_words)?;
        self.words.get(start..)?.get(..self.item_words)
    }
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// Packs bytes into words, with zeros after the last.
#[inline(always)]
fn pack(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| {
        let reversed = rest.iter().rev();
        reversed.fold(0, |word, &byte| word << 8 | u64::from(byte))
    });
    whole.iter().copied().map(u64::from_le_bytes).chain(last)
}

fn store_all(words: &[Word], values: impl IntoIterator<Item = u64>) {
    for (word, value) in words.iter().zip(values) {
        word.store(value, Relaxed);
    }
}
