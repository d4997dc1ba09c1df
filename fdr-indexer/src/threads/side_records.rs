//! Reads the side blocks, which hold samples, phases and stretches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fdr_format::Extension;
use fdr_format::extension::ThreadInterval;

use super::partition::{Partition, owns};
use crate::blocks::{Segment, ThreadKey};
use crate::clock::TickRanges;
use crate::steps::{Action, Steps};

/// A log's side blocks, and what its cuts have left of them.
#[derive(Clone)]
pub(crate) struct Side {
    /// In file order.
    pub segments: Vec<Segment>,
    tids: Option<Vec<u32>>,
    span: RangeInclusive<u64>,
    /// If given, samples count only inside these.
    calls: Option<Arc<BTreeMap<ThreadKey, TickRanges>>>,
    /// If given, other logs count the rest.
    pub share: Option<Arc<Partition>>,
}

impl Side {
    pub(crate) fn new(listed: &[Segment]) -> Self {
        let segments = listed
            .iter()
            .filter(|segment| segment.block.side_span.is_some());
        Self {
            segments: segments.cloned().collect(),
            tids: None,
            span: 0..=u64::MAX,
            calls: None,
            share: None,
        }
    }

    pub(crate) fn keep_threads(&mut self, tids: &[u32]) {
        let kept = self.tids.get_or_insert_with(|| tids.to_vec());
        kept.retain(|tid| tids.contains(tid));
    }

    pub(crate) fn keep_span(&mut self, span: &RangeInclusive<u64>) {
        let (from, to) = (
            *span.start().max(self.span.start()),
            *span.end().min(self.span.end()),
        );
        self.span = from..=to;
        self.segments.retain(|segment| {
            segment
                .block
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
        self.segments
            .iter()
            .flat_map(|segment| self.records(segment))
    }

    fn keeps(&self, extension: &Extension<'_>) -> bool {
        extension.thread_interval().is_some_and(|place| {
            self.tids
                .as_ref()
                .is_none_or(|tids| tids.contains(&place.tid))
                && !self.span.is_empty()
                && place.first_tick <= *self.span.end()
                && place.last_tick >= *self.span.start()
                && (!matches!(extension, Extension::Sample(_)) || self.is_inside_calls(&place))
                && (self.share.as_ref()).is_none_or(|share| owns(share, extension))
        })
    }

    fn is_inside_calls(&self, place: &ThreadInterval) -> bool {
        let Some(calls) = &self.calls else {
            return true;
        };
        calls
            .get(&(place.pid, place.tid, place.incarnation))
            .is_some_and(|ranges| {
                let begun = ranges.partition_point(|&(start, _)| start <= place.first_tick);
                ranges[..begun]
                    .last()
                    .is_some_and(|&(_, end)| place.first_tick <= end)
            })
    }

    fn records<'a>(&'a self, segment: &'a Segment) -> impl Iterator<Item = Extension<'a>> + Send {
        Steps::new(segment).filter_map(|step| match step.action {
            Action::Other(extension) => self.keeps(&extension).then_some(extension),
            _ => None,
        })
    }
}
