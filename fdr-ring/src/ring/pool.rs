//! The queue of free buffers, oldest first.
//!
//! It has a cell for each buffer, so it is never full. A cell holds a position in the queue and a
//! buffer's index. Each operation takes effect in one compare-and-swap, so a thread that stalls or
//! dies in the middle holds up nobody.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Counter, MAX_RETRIES, Ring, Word, spin_loop, store_all};

const INDEX_BITS: u32 = 20;
pub const MAX_BUFFERS: usize = 1 << INDEX_BITS;

fn cell(position: u64, index: usize) -> u64 {
    position << INDEX_BITS | index as u64
}

fn is_at(cell: u64, position: u64) -> bool {
    (cell ^ position << INDEX_BITS) >> INDEX_BITS == 0
}

impl Ring<'_> {
    pub(super) fn fill_pool(&self) {
        store_all(self.pool, (0..).map(|index| cell(index as u64, index)));
        self.counter(Counter::PoolTail)
            .store(self.pool.len() as u64, Relaxed);
    }

    fn pool_cell(&self, position: u64) -> &Word {
        &self.pool[(position % self.pool.len() as u64) as usize]
    }

    /// The buffer that was given back at `position`, unless that is yet to happen or a lap ago.
    pub fn free_at(&self, position: u64) -> Option<usize> {
        let found = self.pool_cell(position).load(Acquire);
        is_at(found, position).then_some(found as usize % MAX_BUFFERS)
    }

    /// Takes the buffer that has been free the longest, if its position is before `end`.
    pub(super) fn take_free(&self, end: u64) -> Option<usize> {
        let head = self.counter(Counter::PoolHead);
        for _ in 0..MAX_RETRIES {
            let position = head.load(Acquire);
            let found = self.pool_cell(position).load(Acquire);
            if position >= end || !is_at(found, position) {
                if head.load(Acquire) == position {
                    return None;
                }
            } else if head
                .compare_exchange(position, position.wrapping_add(1), AcqRel, Acquire)
                .is_ok()
            {
                return Some(found as usize % MAX_BUFFERS);
            }
            spin_loop();
        }
        None
    }

    /// Puts a buffer that the caller took at the end of the queue.
    pub(super) fn give_back(&self, index: usize) {
        let tail = self.counter(Counter::PoolTail);
        for _ in 0..MAX_RETRIES {
            let position = tail.load(Acquire);
            let target = self.pool_cell(position);
            let found = target.load(Acquire);
            let last_lap = position.wrapping_sub(self.pool.len() as u64);
            let placed = is_at(found, last_lap)
                && target
                    .compare_exchange(found, cell(position, index), AcqRel, Acquire)
                    .is_ok();
            // Whoever filled the cell may not have moved the tail yet.
            if placed || is_at(found, position) {
                let _ = tail.compare_exchange(position, position.wrapping_add(1), AcqRel, Acquire);
            }
            if placed {
                return;
            }
            spin_loop();
        }
    }

    /// The position in the pool at which the next buffer will be given back.
    pub fn releases(&self) -> u64 {
        self.counter(Counter::PoolTail).load(Acquire)
    }

    pub(super) fn free_buffers(&self) -> u64 {
        let head = self.counter(Counter::PoolHead).load(Relaxed);
        let tail = self.counter(Counter::PoolTail).load(Relaxed);
        tail.saturating_sub(head)
    }

    /// Whether threads own at least half of the buffers.
    pub fn is_short_of_buffers(&self) -> bool {
        self.free_buffers() <= self.pool.len() as u64 / 2
    }
}
