//! The side blocks, which hold the samples, phases, stretches, waits and wake-ups of all threads.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fdr_format::Extension;
use fdr_format::extension::ThreadInterval;
use rustc_hash::FxHashMap;

use super::partition::{Partition, owns};
use crate::blocks::{BlockRef, ThreadKey};
use crate::clock::TickRanges;
use crate::steps::{Action, Steps};

/// A log's side blocks, and the filters that are applied to their records as they are read.
#[derive(Clone)]
pub(crate) struct SideRecords {
    /// In file order.
    pub blocks: Vec<BlockRef>,
    tids: Option<Vec<u32>>,
    window: RangeInclusive<u64>,
    /// If given, samples, waits and wake-ups count only inside these.
    calls: Option<Arc<BTreeMap<ThreadKey, TickRanges>>>,
    /// When the kept waits awaited each object. A wake-up in such a time passes every filter.
    awaited: Arc<FxHashMap<u64, TickRanges>>,
    /// If given, only the records that this log owns count.
    pub partition: Option<Arc<Partition>>,
}

impl SideRecords {
    pub(crate) fn new(listed: &[BlockRef]) -> Self {
        let blocks = listed.iter().filter(|block| block.info.side_span.is_some());
        Self {
            blocks: blocks.cloned().collect(),
            tids: None,
            window: 0..=u64::MAX,
            calls: None,
            awaited: Arc::default(),
            partition: None,
        }
    }

    /// The earlier of `known` and the first record. A wait counts by its end, since an idle thread's may have
    /// begun hours before all else.
    pub(crate) fn start_tick(&self, known: Option<u64>) -> Option<u64> {
        self.blocks.iter().fold(known, |start, block| {
            let (first, _) = block.info.side_span.unwrap_or_default();
            if start.is_some_and(|start| start <= first) {
                return start;
            }
            let ticks = self.records(block).filter_map(|record| match record {
                Extension::Wait(wait) => Some(wait.end_tick),
                _ => Some(record.thread_interval()?.first_tick),
            });
            ticks.chain(start).min()
        })
    }

    pub(crate) fn keep_threads(&mut self, tids: &[u32]) {
        let kept = self.tids.get_or_insert_with(|| tids.to_vec());
        kept.retain(|tid| tids.contains(tid));
    }

    pub(crate) fn keep_window(&mut self, window: &RangeInclusive<u64>) {
        let (from, to) = (
            *window.start().max(self.window.start()),
            *window.end().min(self.window.end()),
        );
        self.window = from..=to;
    }

    /// Ends a cut: keeps the wake-ups inside the waits that are left, and drops the blocks with nothing to give.
    pub(crate) fn end_cut(&mut self) {
        let (mut from, mut to) = self.window.clone().into_inner();
        let mut awaited = FxHashMap::<_, TickRanges>::default();
        for record in self.near(self.window.clone()) {
            let Extension::Wait(wait) = record else {
                continue;
            };
            for object in [wait.object, wait.mutex].into_iter().filter(|&it| it != 0) {
                (from, to) = (from.min(wait.start_tick), to.max(wait.end_tick));
                let ranges = awaited.entry(object).or_default();
                ranges.push((wait.start_tick, wait.end_tick));
            }
        }
        for ranges in awaited.values_mut() {
            ranges.sort_unstable();
            ranges.dedup_by(|next, joined| {
                let overlap = next.0 <= joined.1;
                if overlap {
                    joined.1 = joined.1.max(next.1);
                }
                overlap
            });
        }
        self.awaited = Arc::new(awaited);
        self.blocks.retain(|block| overlaps(block, &(from..=to)));
    }

    /// Keeps the samples, waits and wake-ups that began within the times of `calls`.
    pub(crate) fn keep_inside_calls(&mut self, calls: BTreeMap<ThreadKey, TickRanges>) {
        self.calls = Some(Arc::new(calls));
    }

    /// The records that are kept, in file order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Extension<'_>> + Send {
        self.blocks.iter().flat_map(|block| self.records(block))
    }

    /// Those in the blocks that overlap `window`.
    pub(crate) fn near(
        &self,
        window: RangeInclusive<u64>,
    ) -> impl Iterator<Item = Extension<'_>> + Send {
        let blocks = self.blocks.iter().filter(move |it| overlaps(it, &window));
        blocks.flat_map(|block| self.records(block))
    }

    fn keeps(&self, extension: &Extension<'_>) -> bool {
        if let Extension::Wake(wake) = extension
            && (self.awaited.get(&wake.object)).is_some_and(|ranges| holds(ranges, wake.tick))
        {
            return true;
        }
        let has_stack = matches!(
            extension,
            Extension::Sample(_) | Extension::Wait(_) | Extension::Wake(_)
        );
        extension.thread_interval().is_some_and(|interval| {
            self.tids
                .as_ref()
                .is_none_or(|tids| tids.contains(&interval.tid))
                && !self.window.is_empty()
                && interval.first_tick <= *self.window.end()
                && interval.last_tick >= *self.window.start()
                && (!has_stack || self.is_inside_calls(&interval))
                && (self.partition.as_ref()).is_none_or(|partition| owns(partition, extension))
        })
    }

    fn is_inside_calls(&self, interval: &ThreadInterval) -> bool {
        let Some(calls) = &self.calls else {
            return true;
        };
        calls
            .get(&(interval.pid, interval.tid, interval.incarnation))
            .is_some_and(|ranges| holds(ranges, interval.first_tick))
    }

    fn records<'a>(&'a self, block: &'a BlockRef) -> impl Iterator<Item = Extension<'a>> + Send {
        Steps::new(block).filter_map(|step| match step.action {
            Action::Other(extension) => self.keeps(&extension).then_some(extension),
            _ => None,
        })
    }
}

fn overlaps(block: &BlockRef, window: &RangeInclusive<u64>) -> bool {
    (block.info.side_span)
        .is_some_and(|(first, last)| first <= *window.end() && last >= *window.start())
}

fn holds(ranges: &TickRanges, tick: u64) -> bool {
    let begun = ranges.partition_point(|&(start, _)| start <= tick);
    ranges[..begun].last().is_some_and(|&(_, end)| tick <= end)
}
