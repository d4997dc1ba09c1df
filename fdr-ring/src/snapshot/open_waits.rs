//! The waits that have not ended when a log is written.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fdr_format::Extension;
use fdr_format::extension::{Frame, Frames};

use super::Request;
use super::calls::CallBlocks;
use crate::clock::Clock;
use crate::ring::{LibcCall, OpenWait, Outcome, Owner, Ring, ThreadSummary, WaitRecord};

/// A call that has just begun may not wait at all.
const MIN_WAIT: Duration = Duration::from_micros(50);
/// So that a record stays small.
const MAX_HOLDERS: usize = 64;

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
    end_tick: u64,
}

impl UnfinishedWait {
    /// How long it has lasted.
    pub fn ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.wait.start_tick)
    }

    fn process(&self) -> (u64, u32) {
        (self.thread.namespace, self.thread.owner.pid)
    }

    /// Gives `work` the wait as a log has it.
    pub(super) fn with_extension<T>(&self, work: impl FnOnce(&Extension) -> T) -> T {
        let frames: Vec<_> = self.frames.iter().map(|it| it.to_bytes()).collect();
        let others = self.holders.iter().take(MAX_HOLDERS).skip(1);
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

/// The open waits of all threads, at one moment.
pub(super) struct OpenWaits(pub Vec<UnfinishedWait>);

impl OpenWaits {
    /// Call it after the buffers are copied, and before the finished waits are.
    pub fn take(ring: &Ring, request: &Request) -> Self {
        if request.has_stopped || cfg!(loom) {
            return Self(Vec::new());
        }
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        let mut waits = Vec::new();
        for (thread, cell) in ring.wait_cells() {
            let Owner { pid, tid, .. } = thread.owner;
            for lock in cell.read_locks() {
                let key = (thread.namespace, pid, lock);
                readers.entry(key).or_default().push((pid, tid));
            }
            waits.extend(cell.read().map(|wait| UnfinishedWait {
                thread,
                wait,
                state: WaitState::Unknown,
                frames: vec![wait.frame],
                cut: true,
                target: Vec::new(),
                holders: Vec::new(),
                is_holder_inferred: false,
                is_holder_gone: false,
                end_tick: 0,
            }));
        }
        for it in &mut waits {
            use LibcCall::{ClockWriteLock, TimedWriteLock, WriteLock};
            if matches!(it.wait.call, WriteLock | TimedWriteLock | ClockWriteLock) {
                let key = (it.thread.namespace, it.thread.owner.pid, it.wait.address);
                it.holders = readers.get(&key).cloned().unwrap_or_default();
                it.holders.dedup();
            }
        }
        if request.is_live {
            let calibration = ring.calibration();
            let now = Clock::of(&calibration).now();
            waits.iter_mut().for_each(|it| it.end_tick = now);
            waits.retain(|it| it.ticks() >= calibration.ticks(MIN_WAIT));
        }
        Self(waits)
    }

    /// Adds what the processes tell, if they may be alive.
    pub fn inspect(&mut self, request: &Request) {
        if request.is_live {
            request.resolver.inspect(&mut self.0, request.pause);
        }
    }

    /// Leaves out those that have ended meanwhile, given the threads and the starts of the finished waits.
    pub fn without(&mut self, finished: impl Iterator<Item = (Owner, u64)>) {
        let key = |it: &UnfinishedWait| (it.thread.owner, it.wait.start_tick);
        let open: HashSet<_> = self.0.iter().map(key).collect();
        let ended: HashSet<_> = finished.filter(|it| open.contains(it)).collect();
        self.0.retain(|it| !ended.contains(&key(it)));
    }

    /// Leaves out the waits that their threads have left, and ends those of processes that are gone.
    pub fn settle(&mut self, ring: &Ring, blocks: &CallBlocks) {
        // Later events are a signal handler's only if the thread is still seen there.
        self.0.retain(|it| match it.state {
            WaitState::Blocked => true,
            WaitState::Left => false,
            _ => blocks.latest_tick_of(it.thread.owner) <= it.wait.start_tick,
        });
        let is_gone = |it: &UnfinishedWait| it.state == WaitState::Unknown;
        if !self.0.iter().any(is_gone) {
            return;
        }
        let mut last_seen: HashMap<_, u64> = HashMap::new();
        let events = (ring.threads()).map(|it| {
            let tick = blocks.latest_tick_of(it.owner);
            ((it.namespace, it.owner.pid), tick)
        });
        let starts = self.0.iter().map(|it| (it.process(), it.wait.start_tick));
        for (process, tick) in events.chain(starts) {
            let latest = last_seen.entry(process).or_default();
            *latest = tick.max(*latest);
        }
        let (latest, killed) = (last_seen.values().max(), ring.processes_without_exit());
        let is_over = self.0.iter().all(is_gone);
        for it in self.0.iter_mut().filter(|it| is_gone(it)) {
            let seen = last_seen.get(&it.process());
            // The kill of the last process is what ended the recording.
            let is_last = is_over && seen == latest && killed.contains(&it.process());
            let end = u64::from(is_last) * it.end_tick.max(ring.supervised_until());
            it.end_tick = end.max(seen.copied().unwrap_or(0));
        }
    }
}
