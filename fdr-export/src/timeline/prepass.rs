//! A first pass over a log, for what must be known before its first call is drawn.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, Event, Log, Thread};
use rayon::iter::{ParallelBridge, ParallelIterator};
use rustc_hash::FxHashMap;

use super::{Cursor, PART_BYTES, ThreadKey, key_of};
use crate::Error;

/// Bounds the memory of the incomplete calls, at about 50 MB.
const MAX_STATUSES: usize = 1_800_000;

/// A function, and the status of some of its calls.
type Label = (u32, CallStatus);

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub calls: u64,
    pub events: u64,
    pub depth: u32,
}

#[derive(Default)]
pub(super) struct Prepass {
    pub labels: Vec<Label>,
    indices: FxHashMap<Label, u32>,
    /// By id, the status of each incomplete call. A lost entry shows at the call's start, and is not
    /// listed.
    statuses: FxHashMap<u64, CallStatus>,
    /// How many incomplete calls did not fit in `statuses`.
    pub unmarked: u64,
    /// For each part, the cursor of its first thread at its start.
    pub cursors: Vec<Cursor>,
    /// Each thread's first and last edge, in shifted ticks.
    pub spans: BTreeMap<ThreadKey, (u64, u64)>,
    pub longest_shift: u64,
    pub counts: Counts,
}

impl Prepass {
    pub(super) fn of(log: &Log) -> Result<Self, Error> {
        let shared = Mutex::new((Self::default(), FxHashMap::default(), BTreeMap::new()));
        let parts = log.call_parts(PART_BYTES).enumerate().par_bridge();
        parts.try_for_each(|(number, part)| -> Result<(), Error> {
            let mut found = PartScan::default();
            part?.visit(&mut found)?;
            let (prepass, uses, threads) =
                &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            prepass.add(&found);
            for (label, count) in found.uses {
                *uses.entry(label).or_default() += count;
            }
            threads.insert(number, found.threads);
            Ok(())
        })?;
        let (mut prepass, uses, threads) =
            shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        prepass.number_labels(uses);
        prepass.join(threads.into_values());
        Ok(prepass)
    }

    fn add(&mut self, found: &PartScan) {
        let kept = found.statuses.len().min(MAX_STATUSES - self.statuses.len());
        self.statuses.extend(found.statuses[..kept].iter().copied());
        self.unmarked += found.incomplete - kept as u64;
        self.counts.calls += found.uses.values().sum::<u64>();
        self.counts.events += found.counts.events;
        self.counts.depth = self.counts.depth.max(found.counts.depth);
    }

    /// The most frequent get the smallest numbers, which take the fewest bytes.
    fn number_labels(&mut self, mut uses: FxHashMap<Label, u64>) {
        if self.unmarked > 0 {
            for (function, _) in Vec::from_iter(uses.keys().copied()) {
                uses.entry((function, CallStatus::Complete)).or_default();
            }
        }
        self.labels = uses.keys().copied().collect();
        self.labels
            .sort_unstable_by_key(|label| (Reverse(uses[label]), *label));
        self.indices = self.labels.iter().copied().zip(0..).collect();
    }

    /// Carries each thread's cursor from part to part.
    fn join(&mut self, parts: impl Iterator<Item = Vec<ThreadEdges>>) {
        let (mut thread, mut cursor) = (None, Cursor::default());
        for threads in parts {
            for (index, edges) in threads.iter().enumerate() {
                if thread.replace(edges.thread) != Some(edges.thread) {
                    cursor = Cursor::default();
                }
                if index == 0 {
                    self.cursors.push(cursor);
                }
                let Some((first, last)) = edges.first_tick.zip(edges.cursor.last_tick) else {
                    continue;
                };
                let start = cursor.advance(first);
                cursor = Cursor {
                    last_tick: Some(last),
                    shift: cursor.shift.saturating_add(edges.cursor.shift),
                };
                let span = self.spans.entry(edges.thread).or_insert((start, start));
                span.1 = cursor.place(last);
                self.longest_shift = self.longest_shift.max(cursor.shift);
            }
        }
    }

    /// The index of the label of the call that begins with `entry`.
    #[inline]
    pub(super) fn label(&self, entry: &Entry<'_>) -> u32 {
        let status = match entry.origin {
            EntryOrigin::Lost => CallStatus::EntryLost,
            _ => *self
                .statuses
                .get(&entry.id)
                .unwrap_or(&CallStatus::Complete),
        };
        // Only a file that changed between the two readings has a label that is not known.
        *self.indices.get(&(entry.function, status)).unwrap_or(&0)
    }
}

/// The edges that one part has of one thread.
struct ThreadEdges {
    thread: ThreadKey,
    first_tick: Option<u64>,
    cursor: Cursor,
}

#[derive(Default)]
struct PartScan {
    uses: FxHashMap<Label, u64>,
    statuses: Vec<(u64, CallStatus)>,
    incomplete: u64,
    threads: Vec<ThreadEdges>,
    counts: Counts,
}

impl PartScan {
    #[inline]
    fn edge(&mut self, tick: u64) {
        if let Some(edges) = self.threads.last_mut() {
            edges.first_tick.get_or_insert(tick);
            edges.cursor.advance(tick);
        }
    }
}

impl<'a> CallVisitor<'a> for PartScan {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.threads.push(ThreadEdges {
            thread: key_of(thread),
            first_tick: None,
            cursor: Cursor::default(),
        });
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        if entry.origin != EntryOrigin::Resumed {
            self.edge(entry.tick);
        }
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.edge(call.end_tick);
        *self.uses.entry((call.function, call.status)).or_default() += 1;
        self.counts.depth = self.counts.depth.max(call.depth + 1);
        if !matches!(call.status, CallStatus::Complete | CallStatus::EntryLost) {
            self.incomplete += 1;
            if self.statuses.len() < MAX_STATUSES {
                self.statuses.push((call.id, call.status));
            }
        }
    }

    fn user_event(&mut self, _: &Event<'a>) {
        self.counts.events += 1;
    }
}
