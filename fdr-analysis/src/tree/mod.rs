//! Call trees of calls, stack samples, allocations or waits, top-down or bottom-up.
//!
//! A [`Profile`] holds each distinct stack once, with its [`Amount`], and each function's totals. A
//! [`Walker`] makes a tree's nodes only as it reaches them, so memory does not grow with their number.
//!
//! ```no_run
//! use fdr_analysis::tree::{Direction, Options, Profile, Subject};
//!
//! let logs = fdr_indexer::Log::open("run.fdr")?.into();
//! let profile = Profile::of(&logs, Subject::Samples, &Options::default())?;
//! let mut walker = profile.walk(Direction::TopDown);
//! while walker.down() {
//!     println!("{}: {} of {}", walker.name(), walker.amount().count, walker.inclusive().count);
//! }
//! # Ok::<(), fdr_analysis::Error>(())
//! ```

mod calls;
mod leaves;
mod pruned;
pub(crate) mod stacks;
mod walker;

use std::ops::AddAssign;

use fdr_indexer::{LogSet, Sample, SampleKind, SwitchedOff, Thread};
use fdr_symbols::Symbols;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::call_tree::Mark;
use crate::frames::{FrameTable, Lookup};
use calls::Calls;
pub use pruned::{PrunedNode, PrunedTree};
use stacks::Stacks;
pub use walker::Walker;

/// The name of the outermost frame of a stack whose real ones are missing.
pub const CUT: &str = "[cut]";

/// What follows a name in text if its figures are [partial](Walker::is_partial).
pub const PARTIAL: &str = " [partial]";

/// A thread's pid, tid and incarnation.
pub type ThreadKey = (u32, u32, u64);

/// What a tree is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Traced calls.
    #[default]
    Calls,
    /// Both [`Self::Cpu`] and [`Self::Backtraces`].
    Samples,
    /// Samples of CPU time.
    Cpu,
    /// The stacks that the program asked for.
    Backtraces,
    /// Samples of allocations.
    Allocations,
    /// Long waits in the C library. Each stack ends in the function that waited.
    Waits,
    /// Samples of page faults.
    Faults,
}

impl Subject {
    /// The part of an amount that shares are taken of: bytes for allocations, nanoseconds for waits, else the count.
    pub fn size(self, amount: Amount) -> u64 {
        match self {
            Self::Allocations | Self::Waits => amount.value,
            _ => amount.count,
        }
    }

    /// Whether samples of this kind belong to it.
    pub fn includes(self, kind: SampleKind) -> bool {
        matches!(
            (self, kind),
            (Self::Samples | Self::Cpu, SampleKind::Cpu)
                | (Self::Samples | Self::Backtraces, SampleKind::Backtrace)
                | (Self::Allocations, SampleKind::Allocation)
                | (
                    Self::Faults,
                    SampleKind::MinorFault | SampleKind::MajorFault
                )
        )
    }
}

/// Which end of the stacks a tree's roots are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The outermost frames; a node's children are its callees.
    TopDown,
    /// The innermost frames; a node's children are its callers.
    BottomUp,
}

/// Which stacks count, and which of their frames. Only `per_thread` concerns calls.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Gives the frames as machine code has them, without the functions inlined there.
    pub no_inline: bool,
    /// Gives each line of a function a node of its own.
    pub lines: bool,
    /// Keeps only samples of these classes, unless it is empty.
    pub classes: Vec<String>,
    /// Keeps only stacks with this function, and of them nothing outside its outermost frame.
    pub root: Option<String>,
    /// Keeps `malloc`, `operator new`, `Box::new` and their like at the inner end of allocations' stacks.
    pub keep_allocator: bool,
    /// Leaves the names in samples mangled.
    pub mangled: bool,
    /// Keeps the threads apart, for [`Profile::walk_threads`].
    pub per_thread: bool,
    /// Where DWARF comes from.
    pub lookup: Lookup,
}

/// How much of a profile something accounts for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// Nanoseconds for calls; otherwise waits, or samples, each counted by its weight.
    pub count: u64,
    /// Bytes for allocations, nanoseconds for CPU samples, waits and page faults, and 0 for calls.
    pub value: u64,
}

impl Amount {
    pub(crate) fn of(sample: &Sample<'_>) -> Self {
        let is_measured = sample.kind != SampleKind::Backtrace;
        Self {
            count: sample.weight,
            value: if is_measured {
                sample.weight.saturating_mul(sample.value)
            } else {
                0
            },
        }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.value = self.value.saturating_add(other.value);
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    inclusive: Amount,
    exclusive: Amount,
}

/// What is known once the stacks are summed. For calls, counts are still in ticks.
#[derive(Debug, Default)]
struct Sums {
    total: Amount,
    cut: Amount,
    functions: FxHashMap<u32, Totals>,
}

#[derive(Debug)]
enum Content<'a> {
    Calls(Calls<'a>),
    Stacks(Stacks<'a>),
}

/// The stacks of some logs, ready to be walked as a tree in either direction.
#[derive(Debug)]
pub struct Profile<'a> {
    logs: &'a LogSet,
    subject: Subject,
    content: Content<'a>,
    sums: Sums,
    /// Nothing for samples, which no switch affects.
    off: SwitchedOff,
}

impl<'a> Profile<'a> {
    /// Reads the calls, samples or waits of `logs`.
    pub fn of(logs: &'a LogSet, subject: Subject, options: &Options) -> Result<Self, Error> {
        let (sums, content) = if subject == Subject::Calls {
            let calls = Calls::of(logs, options.per_thread)?;
            (calls.sums(), Content::Calls(calls))
        } else {
            let (stacks, sums) = Stacks::of(logs, subject, options)?;
            (sums, Content::Stacks(stacks))
        };
        Ok(Self {
            logs,
            subject,
            content,
            sums,
            off: if subject == Subject::Calls {
                logs.switched_off()
            } else {
                SwitchedOff::default()
            },
        })
    }

    /// A walker that stands above the tree's roots. SlowestCalls-down, [`Options::per_thread`] repeats the roots of calls.
    pub fn walk(&self, direction: Direction) -> Walker<'_> {
        Walker::new(self, direction)
    }

    /// A top-down walker for each thread with [`Options::per_thread`], and otherwise one for all.
    pub fn walk_threads(&self) -> impl Iterator<Item = (Option<ThreadKey>, Walker<'_>)> {
        let walkers: Box<dyn Iterator<Item = _>> = match &self.content {
            Content::Calls(calls) => Box::new(calls.tree.roots().map(|root| {
                let key = |thread: &Thread| (thread.pid(), thread.tid(), thread.incarnation());
                (root.thread().map(key), Walker::of_root(self, root))
            })),
            Content::Stacks(stacks) => Box::new(
                (stacks.by_thread())
                    .map(|(thread, range)| (thread, Walker::of_stacks(self, stacks, range))),
            ),
        };
        walkers
    }

    /// The logs that it was made of.
    pub fn logs(&self) -> &'a LogSet {
        self.logs
    }

    /// What it holds.
    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// The sum of all stacks.
    pub fn total(&self) -> Amount {
        self.in_units(self.sums.total)
    }

    /// The part of the total whose stacks lack their outer frames. They end in a frame named [`CUT`].
    pub fn cut(&self) -> Amount {
        self.sums.cut
    }

    /// The stacks that were left out because they lack [`Options::root`], but are cut and so may have had
    /// it.
    pub fn cut_before_root(&self) -> Amount {
        match &self.content {
            Content::Calls(_) => Amount::default(),
            Content::Stacks(stacks) => stacks.cut_before_root,
        }
    }

    /// Whether it is a profile of calls in which a function was switched off. That function's time and
    /// callees may then count as its caller's.
    pub fn includes_off(&self) -> bool {
        self.off.any()
    }

    /// How many calls have this mark.
    pub fn marked(&self, mark: Mark) -> u64 {
        match &self.content {
            Content::Calls(calls) => calls.tree.marked(mark),
            Content::Stacks(_) => 0,
        }
    }

    /// The stacks' addresses, and the binaries that were missing. Calls have none.
    pub fn frames(&self) -> Option<&FrameTable> {
        match &self.content {
            Content::Calls(_) => None,
            Content::Stacks(stacks) => Some(&stacks.frames.table),
        }
    }

    /// The names of the functions that [`Walker::function`] gives.
    pub fn functions(&self) -> &Symbols {
        match &self.content {
            Content::Calls(calls) => calls.names.as_ref().unwrap_or(self.logs.symbols()),
            Content::Stacks(stacks) => stacks.frames.table.functions(),
        }
    }

    fn in_units(&self, mut amount: Amount) -> Amount {
        if self.subject == Subject::Calls {
            amount.count = self.logs.clock().nanoseconds(amount.count);
        }
        amount
    }
}
