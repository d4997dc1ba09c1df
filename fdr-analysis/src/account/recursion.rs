//! Tells which calls are recursive: inside another call of the same function, or around one.
//!
//! A worker whose part begins inside a call cannot see whether that call has already recursed. So a first
//! pass notes the recursive calls that are open at the end of each part.

use std::collections::hash_map::Entry as Slot;

use fdr_indexer::{Call, CallSource, CallVisitor, Entry, EntryOrigin, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::statistics::{Probe, Sample};

/// The outermost open call of a function.
struct Outermost {
    id: u64,
    is_recursive: bool,
}

/// The functions that are open in one thread.
struct OpenFunctions {
    log: usize,
    outermost: FxHashMap<u32, Outermost>,
}

impl OpenFunctions {
    fn new(log: usize) -> Self {
        Self {
            log,
            outermost: FxHashMap::default(),
        }
    }

    fn open(&mut self, entry: &Entry, is_recursive: bool) {
        let outermost = self.outermost.entry(entry.function);
        outermost
            .and_modify(|outermost| outermost.is_recursive = true)
            .or_insert(Outermost {
                id: entry.id,
                is_recursive,
            });
    }

    /// Whether `call` was recursive.
    fn close(&mut self, call: &Call) -> bool {
        match self.outermost.entry(call.function) {
            Slot::Occupied(outermost) if outermost.get().id == call.id => {
                outermost.remove().is_recursive
            }
            _ => true,
        }
    }
}

/// Visits one part. The recursive calls that are open at its end are added to `found`.
struct OpenRecursions {
    open: OpenFunctions,
    found: Vec<(usize, u64)>,
}

impl<'a> CallVisitor<'a> for OpenRecursions {
    type Frame = ();

    fn begin_thread(&mut self, _: &'a Thread) {}

    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        self.open.open(entry, false);
    }

    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.open.close(call);
    }
}

/// The log and id of each call that is open at the end of a part, and has already recursed.
pub(super) struct SplitRecursions(FxHashSet<(usize, u64)>);

impl SplitRecursions {
    pub(super) fn find(logs: &impl CallSource) -> Result<Self, Error> {
        let begin = |log, found| OpenRecursions {
            open: OpenFunctions::new(log),
            found,
        };
        let end = |OpenRecursions { open, mut found }| {
            let recursive = open
                .outermost
                .into_values()
                .filter(|call| call.is_recursive);
            found.extend(recursive.map(|call| (open.log, call.id)));
            found
        };
        Ok(Self(
            logs.gather(Vec::new, begin, end)?
                .into_iter()
                .flatten()
                .collect(),
        ))
    }
}

/// Keeps only the recursive calls among another probe's.
pub(super) struct RecursiveOnly<'a, P> {
    probe: P,
    open: OpenFunctions,
    split: &'a SplitRecursions,
}

impl<'a, P> RecursiveOnly<'a, P> {
    pub(super) fn new(probe: P, split: &'a SplitRecursions, log: usize) -> Self {
        Self {
            probe,
            open: OpenFunctions::new(log),
            split,
        }
    }
}

impl<P: Probe> Probe for RecursiveOnly<'_, P> {
    type Key = P::Key;
    type Frame = P::Frame;

    fn root(&mut self, thread: &Thread) -> P::Frame {
        self.probe.root(thread)
    }

    fn enter(&mut self, entry: &Entry, parent: &P::Frame) -> P::Frame {
        let is_recursive = entry.origin == EntryOrigin::Resumed
            && self.split.0.contains(&(self.open.log, entry.id));
        self.open.open(entry, is_recursive);
        self.probe.enter(entry, parent)
    }

    fn leave(
        &mut self,
        call: &Call,
        frame: &P::Frame,
        parent: &P::Frame,
    ) -> Option<Sample<P::Key>> {
        let is_recursive = self.open.close(call);
        self.probe
            .leave(call, frame, parent)
            .filter(|_| is_recursive)
    }
}
