//! The waits that have not ended when a log is written.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::Request;
use super::calls::CallBlocks;
use super::unfinished_wait::{UnfinishedWait, WaitState};
use crate::clock::Clock;
use crate::ring::{LibcCall, Owner, Ring};

/// A call that has just begun may not wait at all.
const MIN_WAIT: Duration = Duration::from_micros(50);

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
                it.holders.extend(
                    readers
                        .get(&key)
                        .into_iter()
                        .flatten()
                        .take(UnfinishedWait::MAX_HOLDERS),
                );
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
