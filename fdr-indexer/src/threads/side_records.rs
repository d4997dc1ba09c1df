//! The side blocks, which hold the samples, phases and stretches of all threads.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fdr_format::Extension;
use fdr_format::extension::ThreadInterval;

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
    /// If given, samples count only inside these.
    calls: Option<Arc<BTreeMap<ThreadKey, TickRanges>>>,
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
            partition: None,
        }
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
        self.blocks.retain(|block| {
            block
                .info
                .side_span
                .is_some_and(|(first, last)| first <= to && last >= from)
        });
    }

    /// Keeps the samples that were taken within the times of `calls`.
    pub(crate) fn keep_inside_calls(&mut self, calls: BTreeMap<ThreadKey, TickRanges>) {
        self.calls = Some(Arc::new(calls));
    }

    /// The records that are kept, in file order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Extension<'_>> + Send {
        self.blocks.iter().flat_map(|block| self.records(block))
    }

    fn keeps(&self, extension: &Extension<'_>) -> bool {
        extension.thread_interval().is_some_and(|interval| {
            self.tids
                .as_ref()
                .is_none_or(|tids| tids.contains(&interval.tid))
                && !self.window.is_empty()
                && interval.first_tick <= *self.window.end()
                && interval.last_tick >= *self.window.start()
                && (!matches!(extension, Extension::Sample(_)) || self.is_inside_calls(&interval))
                && (self.partition.as_ref()).is_none_or(|partition| owns(partition, extension))
        })
    }

    fn is_inside_calls(&self, interval: &ThreadInterval) -> bool {
        let Some(calls) = &self.calls else {
            return true;
        };
        calls
            .get(&(interval.pid, interval.tid, interval.incarnation))
            .is_some_and(|ranges| {
                let begun = ranges.partition_point(|&(start, _)| start <= interval.first_tick);
                ranges[..begun]
                    .last()
                    .is_some_and(|&(_, end)| interval.first_tick <= end)
            })
    }

    fn records<'a>(&'a self, block: &'a BlockRef) -> impl Iterator<Item = Extension<'a>> + Send {
        Steps::new(block).filter_map(|step| match step.action {
            Action::Other(extension) => self.keeps(&extension).then_some(extension),
            _ => None,
        })
    }
}
