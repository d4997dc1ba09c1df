//! Which free buffer a thread may take: none that is pinned, and none that is yet to be streamed.
//!
//! Both hold only while the watcher renews its lease, so its death stops nobody.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::buffer::{Buffer, BufferCopy, PIN};
use super::{Counter, Ring, Word};
use crate::os;

/// How long a watcher may be silent before it is taken for dead.
pub const LEASE: Duration = Duration::from_secs(2);
/// How long a thread that has given its buffer to the stream waits while others own all of them.
const PATIENCE: Duration = Duration::from_millis(100);

/// One thread's wait for the stream.
#[derive(Default)]
struct Wait {
    last_lease: u64,
    /// Time in which this thread itself was stopped does not count.
    silence: Duration,
}

impl Wait {
    /// Sleeps briefly, and returns for how long. It ends a lease that is not being renewed.
    fn pause(&mut self, lease: &Word) -> Duration {
        let slept = os::pause();
        self.silence += slept;
        if lease.load(Relaxed) != self.last_lease {
            (self.last_lease, self.silence) = (lease.load(Relaxed), Duration::ZERO);
        } else if self.silence > LEASE {
            let _ = lease.compare_exchange(self.last_lease, 0, Relaxed, Relaxed);
        }
        slept
    }
}

impl<'a> Ring<'a> {
    /// Says that the watcher may be counted on until `tick`.
    pub fn renew_lease(&self, tick: u64) {
        self.counter(Counter::Lease).store(tick, Relaxed);
    }

    /// Takes the oldest buffer that may be overwritten. Only a stream makes it wait, and may make it
    /// call `release_own`, which says whether the thread had a buffer.
    pub(super) fn take_buffer(&self, tick: u64, release_own: impl Fn() -> bool) -> Option<usize> {
        let lease = self.counter(Counter::Lease);
        let (mut wait, mut patience) = (Wait::default(), None);
        loop {
            let end = self.drained_position().filter(|_| lease.load(Relaxed) != 0);
            let taken = self.take_unpinned(tick, end.unwrap_or(u64::MAX));
            if taken.is_some() || end.is_none() {
                return taken;
            }
            let is_empty = self.free_buffers() == 0;
            if is_empty && release_own() {
                patience = Some(PATIENCE);
            } else if is_empty && patience.is_none() {
                return None;
            }
            let slept = wait.pause(lease);
            if is_empty {
                patience = patience.and_then(|left| left.checked_sub(slept));
            }
        }
    }

    /// Whether there is a stream that may be waited for.
    #[inline]
    pub(super) fn is_streamed(&self) -> bool {
        self.drained_position().is_some() && self.counter(Counter::Lease).load(Relaxed) != 0
    }

    /// Waits for as long as there is a stream and it `is_behind`.
    #[cold]
    pub(super) fn wait_for_stream(&self, is_behind: impl Fn() -> bool) {
        let mut wait = Wait::default();
        while self.is_streamed() && is_behind() {
            wait.pause(self.counter(Counter::Lease));
        }
    }

    /// Sends pinned buffers to the back of the queue.
    fn take_unpinned(&self, tick: u64, end: u64) -> Option<usize> {
        for _ in 0..=self.pool.len() / 2 {
            let index = self.take_free(end)?;
            let is_pinned = self.buffer(index)?.words[PIN].load(Acquire) != 0;
            if !is_pinned || tick >= self.counter(Counter::Lease).load(Relaxed) {
                return Some(index);
            }
            self.give_back(index);
        }
        None
    }

    /// The position in the pool up to which buffers have been streamed, if there is a stream.
    fn drained_position(&self) -> Option<u64> {
        Some(self.counter(Counter::Drained).load(Acquire)).filter(|&position| position != 0)
    }

    /// Holds back each buffer that is released from now on, in a ring that nobody has joined yet.
    pub fn begin_stream(&self) {
        self.counter(Counter::Drained)
            .store(self.pool.len() as u64, Release);
    }

    pub fn end_stream(&self) {
        self.counter(Counter::Drained).store(0, Release);
    }

    /// Lets `copy` copy the oldest buffer that is held back, and frees it. Returns `None` if there
    /// is no such buffer, and else whether the copy counts.
    pub fn drain(
        &self,
        into: &mut BufferCopy,
        copy: impl FnOnce(Buffer<'a>, &mut BufferCopy) -> bool,
    ) -> Option<bool> {
        // While the lease had run out, threads may have gone past.
        let head = || self.counter(Counter::PoolHead).load(Acquire);
        let position = self.drained_position()?.max(head());
        let is_copied = self
            .buffer(self.free_at(position)?)
            .is_some_and(|buffer| copy(buffer, into));
        let counts = is_copied && head() <= position;
        self.counter(Counter::Drained)
            .store(position.wrapping_add(1), Release);
        Some(counts)
    }
}
