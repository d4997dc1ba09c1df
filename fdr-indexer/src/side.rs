//! Reads the side blocks, which hold samples, phases and stretches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use fdr_format::Extension;
use fdr_format::extension::{Phase, Sample, Stretch, ThreadInterval};

use crate::log::Log;
use crate::overlap::{self, Partition};
use crate::segment::Segment;
use crate::steps::{Action, Steps};
use crate::thread::Thread;

/// A pid, a tid and an incarnation.
pub(crate) type ThreadKey = (u32, u32, u64);

/// First and last ticks, in order.
pub(crate) type TickRanges = Vec<(u64, u64)>;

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

    /// Keeps the samples that were taken while one of the calls of `threads` was open.
    pub(crate) fn keep_inside_calls(&mut self, threads: &[Thread]) {
        if self.segments.is_empty() {
            return;
        }
        let ranges = threads.iter().map(|thread| {
            let outermost = thread.calls().filter(|call| call.depth == 0);
            let mut ranges: Vec<_> = outermost
                .map(|call| match call.status {
                    crate::CallStatus::Unfinished => (call.start_tick, u64::MAX),
                    _ => (call.start_tick, call.end_tick),
                })
                .collect();
            ranges.sort_unstable();
            (thread.key(), ranges)
        });
        self.calls = Some(Arc::new(ranges.collect()));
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
                && (self.share.as_ref()).is_none_or(|share| overlap::holds(share, extension))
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

fn as_sample(extension: Extension<'_>) -> Option<Sample<'_>> {
    match extension {
        Extension::Sample(sample) => Some(sample),
        _ => None,
    }
}

impl Log {
    /// The samples, phases and stretches of all threads, in file order.
    pub fn side_records(&self) -> impl Iterator<Item = Extension<'_>> + Send {
        self.side
            .segments
            .iter()
            .flat_map(|segment| self.side.records(segment))
    }

    /// The stacks of all threads and kinds, in file order.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> + Send {
        self.side_records().filter_map(as_sample)
    }

    /// The cycles and phases of all threads, in file order.
    pub fn phases(&self) -> impl Iterator<Item = Phase<'_>> + Send {
        self.side_records().filter_map(|record| match record {
            Extension::Phase(phase) => Some(phase),
            _ => None,
        })
    }

    /// The times in which threads ran, were blocked or were preempted, in file order.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> + Send {
        self.side_records().filter_map(|record| match record {
            Extension::Stretch(stretch) => Some(stretch),
            _ => None,
        })
    }

    /// The pid, tid and incarnation of each thread that has side records, in order. It reads them all.
    pub fn side_threads(&self) -> Vec<(u32, u32, u64)> {
        let places = self
            .side_records()
            .filter_map(|record| record.thread_interval());
        let mut keys = BTreeSet::new();
        keys.extend(places.map(|place| (place.pid, place.tid, place.incarnation)));
        keys.into_iter().collect()
    }
}
