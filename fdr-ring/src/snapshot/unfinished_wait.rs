//! One thread's open wait, on its way into a log.

use fdr_format::Extension;
use fdr_format::extension::{Frame, Frames};

use crate::ring::{OpenWait, Outcome, ThreadSummary, WaitRecord};

/// What became of an open wait, as far as its process shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitState {
    /// The process is gone, or nobody has looked.
    #[default]
    Unknown,
    /// The thread lives.
    Alive,
    /// The kernel has the thread blocked below the wait's caller.
    Blocked,
    /// The thread has left the wait without a return, as by `longjmp`.
    Left,
}

/// A thread's open wait. A [`Resolver`](super::Resolver) adds what only the live process can tell.
pub struct UnfinishedWait {
    /// Who waits.
    pub thread: ThreadSummary,
    /// What it has published.
    pub wait: OpenWait,
    /// Whether it still waits.
    pub state: WaitState,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The stack's outer frames are missing.
    pub cut: bool,
    /// A path, or a socket's peer.
    pub target: Vec<u8>,
    /// The pids and tids of the threads that are awaited. All are of one process.
    pub holders: Vec<(u32, u32)>,
    /// The holders are only candidates.
    pub is_holder_inferred: bool,
    /// The holder is no thread of the process any more.
    pub is_holder_gone: bool,
    pub(super) end_tick: u64,
}

impl UnfinishedWait {
    /// No more holders reach the log, so that a record stays small.
    pub const MAX_HOLDERS: usize = 64;

    /// How long it has lasted.
    pub fn ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.wait.start_tick)
    }

    pub(super) fn process(&self) -> (u64, u32) {
        (self.thread.namespace, self.thread.owner.pid)
    }

    /// Gives `work` the wait as a log has it.
    pub(super) fn with_extension<T>(&self, work: impl FnOnce(&Extension) -> T) -> T {
        let frames: Vec<_> = self.frames.iter().map(|it| it.to_bytes()).collect();
        let others = self.holders.iter().take(Self::MAX_HOLDERS).skip(1);
        let others: Vec<_> = others.map(|(_, tid)| tid.to_le_bytes()).collect();
        let record = WaitRecord {
            owner: self.thread.owner,
            call: self.wait.call,
            outcome: Outcome::Unfinished,
            start_tick: self.wait.start_tick,
            end_tick: self.end_tick.max(self.wait.start_tick),
            object: self.wait.object,
            mutex: self.wait.mutex,
            holder: self.holders.first().copied(),
            target: &self.target,
            cut: self.cut,
        };
        let mut extension = record.to_extension(Frames::new(&frames));
        if let Extension::Wait(wait) = &mut extension {
            wait.other_holders = &others;
            wait.holder_is_inferred = self.is_holder_inferred;
            wait.holder_is_gone = self.is_holder_gone;
        }
        work(&extension)
    }
}
