//! The tracks of a trace.
//!
//! Each process has a track for each thread, with its calls and events. What may not nest with the calls
//! goes in a [`Lane`]: a child track of the thread, declared on first use.

use std::collections::BTreeMap;

use fdr_indexer::Log;

use super::packet::{Edge, event, packet};
use crate::protobuf::Fields;
use crate::timeline::{ThreadKey, Timeline, key_of};

/// A field of `TracePacket`.
const TRACK_DESCRIPTOR: u32 = 60;

/// Fields of `TrackDescriptor`.
const UUID: u32 = 1;
const NAME: u32 = 2;
const PROCESS: u32 = 3;
const THREAD: u32 = 4;
const PARENT: u32 = 5;

/// What a track under a thread holds. A new kind needs only a variant, its number and its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Gaps,
    CpuSamples,
    Backtraces,
    Allocations,
    PageFaults,
    States,
    /// Only where calls are shifted, so that waits would not nest in them.
    Waits,
    /// Cycles that overlap need separate lanes.
    Phases(u32),
}

impl Lane {
    /// Number 0 is for the thread's process.
    fn number_and_name(self) -> (u64, &'static str) {
        match self {
            Self::Gaps => (1, "gaps"),
            Self::CpuSamples => (2, "CPU samples"),
            Self::Backtraces => (3, "backtraces"),
            Self::Allocations => (4, "allocations"),
            Self::PageFaults => (6, "page faults"),
            Self::States => (5, "thread state"),
            Self::Waits => (8, "waits"),
            Self::Phases(index) => (16 + u64::from(index), "phases"),
        }
    }
}

/// The ids of the threads' tracks. They count from 1 to keep them short, since every call carries one
/// twice.
pub(super) struct Tracks(BTreeMap<ThreadKey, u64>);

impl Tracks {
    pub(super) fn of(log: &Log) -> Self {
        let threads = log.threads().iter().map(key_of).chain(log.side_threads());
        let mut ids: BTreeMap<_, _> = threads.map(|thread| (thread, 0)).collect();
        ids.values_mut().zip(1..).for_each(|(id, next)| *id = next);
        Self(ids)
    }

    pub(super) fn of_thread(&self, thread: ThreadKey) -> u64 {
        self.0.get(&thread).copied().unwrap_or(0)
    }

    /// An id that no thread has.
    fn beside(&self, thread_track: u64, number: u64) -> u64 {
        (number + 1) * (self.0.len() as u64 + 1) + thread_track
    }

    /// Declares the processes and the threads.
    pub(super) fn describe(&self, log: &Log, timeline: &Timeline<'_>, out: &mut Vec<u8>) {
        let mut last_pid = None;
        for (&thread, &id) in &self.0 {
            let (pid, tid) = system_ids(thread);
            if last_pid.replace(pid) != Some(pid) {
                declare(out, self.beside(id, 0), |track| {
                    track.message(PROCESS, |process| _ = process.integer(1, pid));
                });
            }
            declare(out, id, |track| {
                track.message(THREAD, |fields| {
                    fields.integer(1, pid).integer(2, tid);
                    if let Some(name) = log.thread_name(thread.0, thread.1, thread.2) {
                        fields.bytes(5, name);
                    }
                });
            });
        }
        // `--from` and `--to` count from here.
        let start = timeline.time(log.clock().start_tick());
        if start > 0 {
            let id = self.beside(0, 0);
            declare(out, id, |track| _ = track.bytes(NAME, "log"));
            event(out, id, Edge::Instant, start, |mark| {
                mark.name("start of the log");
            });
        }
    }

    /// Declares a lane, which may be done again, and returns its id.
    pub(super) fn open(&self, thread_track: u64, lane: Lane, out: &mut Vec<u8>) -> u64 {
        let (number, name) = lane.number_and_name();
        let id = self.beside(thread_track, number);
        declare(out, id, |track| {
            track.bytes(NAME, name).integer(PARENT, thread_track);
        });
        id
    }
}

/// The pid and the tid. Old logs have no pid, and to Perfetto process 0 is the kernel's idle task.
pub(super) fn system_ids((pid, tid, _): ThreadKey) -> (u64, u64) {
    (if pid == 0 { tid } else { pid }.into(), tid.into())
}

fn declare(out: &mut Vec<u8>, id: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    packet(out, |packet| {
        packet.message(TRACK_DESCRIPTOR, |track| fill(track.integer(UUID, id)));
    });
}
