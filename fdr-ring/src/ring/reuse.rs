//! Which free buffer a thread may take: none that is pinned, and none that is yet to be streamed.
//!
//! Both hold only while the watcher renews its lease, so its death stops nobody.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::buffer::{Buffer, BufferCopy};
use super::slices::BufferRequest;
use super::{Counter, Pool, Ring, Word};
use crate::os;

/// How long a watcher may be silent before it is taken for dead.
pub const LEASE: Duration = Duration::from_secs(2);
/// How long a thread that has given its buffer to the stream waits while others own all of them.
const FREE_BUFFER_TIMEOUT: Duration = Duration::from_millis(100);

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

/// The position up to which a pool's buffers have been streamed, if there is a stream.
fn drained_position(pool: &Pool) -> Option<u64> {
    Some(pool.drained.load(Acquire)).filter(|&position| position != 0)
}

impl<'a> Ring<'a> {
    /// Says that the watcher may be counted on until `tick`.
    pub fn renew_lease(&self, tick: u64) {
        self.counter(Counter::Lease).store(tick, Relaxed);
    }

    /// Takes the oldest buffer that may be overwritten. Only a stream makes it wait, and may make it
    /// call `release_own`, which says whether the thread had a buffer.
    pub(super) fn take_buffer(
        &self,
        tick: u64,
        request: BufferRequest,
        release_own: impl Fn() -> bool,
    ) -> Option<usize> {
        let lease = self.counter(Counter::Lease);
        let (mut wait, mut timeout) = (Wait::default(), None);
        loop {
            let (is_streamed, mut pools) = (self.is_streamed(), self.pools_for(request));
            let take = |pool: &Pool| {
                let end = is_streamed.then(|| drained_position(pool)).flatten();
                self.take_unpinned(pool, tick, end.unwrap_or(u64::MAX))
            };
            let taken = pools.clone().find_map(|pool| {
                let in_its_place = match self.is_whole(&pool) {
                    true if is_streamed => None,
                    true => self.staler_slices(request).and_then(|it| take(&it)),
                    false => self.fresh_slice(&pool, || take(&self.whole_pool())),
                };
                in_its_place.or_else(|| take(&pool))
            });
            if taken.is_some() || !is_streamed {
                return taken;
            }
            let is_empty = pools.all(|pool| pool.free() == 0);
            if is_empty && release_own() {
                timeout = Some(FREE_BUFFER_TIMEOUT);
            } else if is_empty && timeout.is_none() {
                return None;
            }
            let slept = wait.pause(lease);
            if is_empty {
                timeout = timeout.and_then(|left| left.checked_sub(slept));
            }
        }
    }

    /// Whether there is a stream that may be waited for.
    #[inline]
    pub(super) fn is_streamed(&self) -> bool {
        drained_position(&self.whole_pool()).is_some()
            && self.counter(Counter::Lease).load(Relaxed) != 0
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
    fn take_unpinned(&self, pool: &Pool, tick: u64, end: u64) -> Option<usize> {
        for _ in 0..=pool.len() / 2 {
            let index = pool.take_free(end)?;
            let is_pinned = self.buffer(index)?.is_pinned();
            if !is_pinned || tick >= self.counter(Counter::Lease).load(Relaxed) {
                return Some(index);
            }
            pool.give_back(index);
        }
        None
    }

    /// Holds back each buffer that is released from now on, in a ring that nobody has joined yet.
    pub fn begin_stream(&self) {
        for pool in self.pools().into_iter().filter(Pool::exists) {
            pool.drained.store(pool.len() as u64, Release);
        }
    }

    /// Lets threads overwrite buffers again without waiting.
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
        drained_position(&self.whole_pool())?;
        let next = |pool: Pool<'a>| {
            // While the lease had run out, threads may have gone past.
            let position = pool
                .exists()
                .then(|| drained_position(&pool))??
                .max(pool.head());
            Some((pool, position, self.buffer(pool.free_at(position)?)))
        };
        let earliest = || {
            let heads = self.pools().into_iter().filter_map(next);
            heads.min_by_key(|(.., buffer)| buffer.map(|it| it.release_number()))
        };
        // The second look sees whatever was released before the first one's buffer, so each thread's stay in order.
        let (pool, position, buffer) = earliest().and_then(|_| earliest())?;
        let counts = buffer.is_some_and(|buffer| copy(buffer, into)) && pool.head() <= position;
        pool.drained.store(position.wrapping_add(1), Release);
        Some(counts)
    }
}
