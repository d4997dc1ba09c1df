//! A log's samples, phases, stretches, waits and wake-ups.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fdr_format::Extension;
use fdr_format::extension::{Phase, Sample, Stretch, Wait, Wake};

use super::Log;

fn as_sample(extension: Extension<'_>) -> Option<Sample<'_>> {
    match extension {
        Extension::Sample(sample) => Some(sample),
        _ => None,
    }
}

impl Log {
    /// The samples, phases, stretches, waits and wake-ups of all threads, in file order.
    pub fn side_records(&self) -> impl Iterator<Item = Extension<'_>> + Send {
        self.side.iter()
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

    /// The long waits of all threads, in file order.
    pub fn waits(&self) -> impl Iterator<Item = Wait<'_>> + Send {
        self.side_records().filter_map(|record| match record {
            Extension::Wait(wait) => Some(wait),
            _ => None,
        })
    }

    /// The releases and signals of objects that threads waited for, in file order.
    pub fn wakes(&self) -> impl Iterator<Item = Wake<'_>> + Send {
        self.wakes_in(0..=u64::MAX)
    }

    /// Those of [`Self::wakes`] that lie in `ticks`. It reads only the blocks that may have some.
    pub fn wakes_in(&self, ticks: RangeInclusive<u64>) -> impl Iterator<Item = Wake<'_>> + Send {
        self.side
            .near(ticks.clone())
            .filter_map(move |record| match record {
                Extension::Wake(wake) if ticks.contains(&wake.tick) => Some(wake),
                _ => None,
            })
    }

    /// The pid, tid and incarnation of each thread that has side records, in order. It reads them all.
    pub fn side_threads(&self) -> Vec<(u32, u32, u64)> {
        let intervals = self
            .side_records()
            .filter_map(|record| record.thread_interval());
        let mut keys = BTreeSet::new();
        keys.extend(intervals.map(|interval| (interval.pid, interval.tid, interval.incarnation)));
        keys.into_iter().collect()
    }
}
