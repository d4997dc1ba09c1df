//! One thread of a log.

use std::fmt;
use std::sync::Arc;

use super::partition::SharedCall;
use crate::blocks::{BlockRef, Provenance, ThreadKey};
use crate::clock::TickRanges;
use crate::steps::Steps;
use crate::tables::OffIndex;

/// One thread's life in a log. A reused tid makes two threads, where the log can tell.
#[derive(Clone)]
pub struct Thread {
    pid: u32,
    tid: u32,
    incarnation: u64,
    pub(crate) name: Option<String>,
    /// In the order in which they were written.
    pub(crate) blocks: Vec<BlockRef>,
    /// When functions were off, if any ever was.
    pub(crate) off: Option<Arc<OffIndex>>,
    /// The calls of which other logs have parts too.
    pub(crate) shared_calls: Arc<[SharedCall]>,
    pub(crate) unpartitioned: Option<Arc<Unpartitioned>>,
}

/// A thread before it was cut to its partition, and the times that it was cut to.
pub(crate) struct Unpartitioned {
    pub thread: Thread,
    pub windows: TickRanges,
}

impl Thread {
    pub(crate) fn new(pid: u32, tid: u32, incarnation: u64, blocks: Vec<BlockRef>) -> Self {
        Self {
            pid,
            tid,
            incarnation,
            name: None,
            blocks,
            off: None,
            shared_calls: Arc::default(),
            unpartitioned: None,
        }
    }

    /// The same thread with other records.
    pub(crate) fn with_blocks(&self, blocks: Vec<BlockRef>) -> Self {
        Self {
            name: self.name.clone(),
            off: self.off.clone(),
            shared_calls: Arc::clone(&self.shared_calls),
            ..Self::new(self.pid, self.tid, self.incarnation, blocks)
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
        self.blocks.iter().fold(0, |sum, block| {
            sum.saturating_add(block.info.overwritten_events)
        })
    }

    /// Whether the ring of LLVM's runtime had wrapped, and so lost the thread's oldest events.
    ///
    /// That runtime counts no losses. It writes its buffers in slot order, so a wrap shows as blocks out of order.
    pub fn has_wrapped_in_xray(&self) -> bool {
        !(self.xray_blocks()).is_sorted_by_key(|block| block.range.start)
    }

    /// Whether it has blocks from the ring of LLVM's runtime, as they are in the file.
    pub fn is_from_xray_ring(&self) -> bool {
        self.xray_blocks().next().is_some()
    }

    fn xray_blocks(&self) -> impl Iterator<Item = &BlockRef> {
        self.blocks.iter().filter(|block| {
            block.store.provenance == Provenance::File && block.info.block_start.is_none()
        })
    }

    /// The tick of the thread's last record.
    pub fn last_tick(&self) -> u64 {
        let Some(last) = self.blocks.last() else {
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
        self.blocks.iter().map(|block| block.range.len()).sum()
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
