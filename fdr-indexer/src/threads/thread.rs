//! One thread of a log.

use std::fmt;
use std::sync::Arc;

use super::partition::SharedCall;
use crate::blocks::{Provenance, Segment, ThreadKey};
use crate::clock::TickRanges;
use crate::steps::Steps;
use crate::tables::Schedule;

/// One thread's life in a log. A reused tid makes two threads, where the log can tell.
#[derive(Clone)]
pub struct Thread {
    pid: u32,
    tid: u32,
    incarnation: u64,
    pub(crate) name: Option<String>,
    /// In the order in which they were written.
    pub(crate) segments: Vec<Segment>,
    /// When functions were off, if any ever was.
    pub(crate) off: Option<Arc<Schedule>>,
    /// The calls of which other logs have parts too.
    pub(crate) shared_calls: Arc<[SharedCall]>,
    pub(crate) undivided: Option<Arc<Undivided>>,
}

/// A thread before it was cut to its share, and the times that it was cut to.
pub(crate) struct Undivided {
    pub thread: Thread,
    pub windows: TickRanges,
}

impl Thread {
    pub(crate) fn new(pid: u32, tid: u32, incarnation: u64, segments: Vec<Segment>) -> Self {
        Self {
            pid,
            tid,
            incarnation,
            name: None,
            segments,
            off: None,
            shared_calls: Arc::default(),
            undivided: None,
        }
    }

    /// The same thread with other records.
    pub(crate) fn with_segments(&self, segments: Vec<Segment>) -> Self {
        Self {
            name: self.name.clone(),
            off: self.off.clone(),
            shared_calls: Arc::clone(&self.shared_calls),
            ..Self::new(self.pid, self.tid, self.incarnation, segments)
        }
    }

    /// The process; 0 in the old formats that lack it.
    #[inline]
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The system's id of the thread.
    #[inline]
    pub fn tid(&self) -> u32 {
        self.tid
    }

    /// Tells apart threads that had the same pid and tid.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// The thread's name, if the log has it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The thread's events that the ring overwrote before the log was written.
    pub fn overwritten_events(&self) -> u64 {
        self.segments.iter().fold(0, |sum, segment| {
            sum.saturating_add(segment.block.overwritten_events)
        })
    }

    /// Whether its blocks show that the ring of LLVM's runtime had wrapped. That writes its buffers in
    /// the order of their slots, and counts no losses.
    pub fn has_wrapped_in_xray(&self) -> bool {
        !(self.xray_blocks()).is_sorted_by_key(|segment| segment.range.start)
    }

    /// Whether it has blocks from the ring of LLVM's runtime, as they are in the file.
    pub fn is_from_xray_ring(&self) -> bool {
        self.xray_blocks().next().is_some()
    }

    fn xray_blocks(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| {
            segment.store.provenance == Provenance::File && segment.block.own.is_none()
        })
    }

    /// The tick of the thread's last record.
    pub fn last_tick(&self) -> u64 {
        let Some(last) = self.segments.last() else {
            return 0;
        };
        Steps::new(last)
            .map(|step| step.last_tick())
            .fold(last.first_tick(), u64::max)
    }

    /// Whether any function was [switched off](crate::Log::off_stretches) at some time between these ticks.
    /// A call that spans such a time may lack callees, and has their time as its own.
    #[inline]
    pub fn is_any_function_off(&self, from_tick: u64, to_tick: u64) -> bool {
        self.off
            .as_ref()
            .is_some_and(|off| off.is_any_off(from_tick, to_tick))
    }

    #[inline]
    pub(crate) fn shared_call(&self, start_tick: u64, function: u32) -> Option<&SharedCall> {
        let calls = &self.shared_calls;
        let found = calls.binary_search_by_key(&(start_tick, function), |call| call.0);
        calls.get(found.ok()?)
    }

    /// For a call with parts in several logs that are read together, a number that it has in all of them.
    #[inline]
    pub fn shared_call_number(&self, start_tick: u64, function: u32) -> Option<u64> {
        self.shared_call(start_tick, function).map(|call| call.1)
    }

    pub(crate) fn key(&self) -> ThreadKey {
        (self.pid, self.tid, self.incarnation)
    }

    /// The bytes in its blocks, which is known without reading them.
    pub fn size(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.range.len())
            .sum()
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut thread = f.debug_struct("Thread");
        thread
            .field("pid", &self.pid)
            .field("tid", &self.tid)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
