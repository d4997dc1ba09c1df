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

/// A pool of slices begins with its head, its tail and its streamed position.
pub(super) const CONTROL_WORDS: usize = 16;

/// The free buffers of one size.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    head: &'a Word,
    tail: &'a Word,
    /// The position up to which buffers have been streamed, or 0 without a stream.
    pub(super) drained: &'a Word,
    /// Empty for the whole buffers.
    control: &'a [Word],
    cells: &'a [Word],
    pub(super) buffer_words: usize,
}

impl<'a> Ring<'a> {
    pub(super) fn whole_pool(&self) -> Pool<'a> {
        Pool {
            head: self.counter(Counter::PoolHead),
            tail: self.counter(Counter::PoolTail),
            drained: self.counter(Counter::Drained),
            control: &[],
            cells: self.pool,
            buffer_words: self.buffers.item_words,
        }
    }

    /// Every whole buffer is free at first, and there are no slices.
    pub(super) fn fill_pools(&self) {
        for pool in self.pools().into_iter().filter(Pool::exists) {
            store_all(pool.cells, (0..).map(|index| cell(index as u64, index)));
            pool.tail.store(pool.len() as u64, Relaxed);
            if !pool.control.is_empty() {
                pool.head.store(pool.len() as u64, Relaxed);
            }
        }
    }
}

impl<'a> Pool<'a> {
    /// `control` has [`CONTROL_WORDS`].
    pub(super) fn of_slices(control: &'a [Word], cells: &'a [Word], buffer_words: usize) -> Self {
        Self {
            head: &control[0],
            tail: &control[1],
            drained: &control[2],
            control,
            cells,
            buffer_words,
        }
    }

    /// What stands for a pool that a ring lacks.
    pub(super) fn emptied(self) -> Self {
        Self {
            cells: &[],
            buffer_words: 0,
            ..self
        }
    }

    /// Whether the ring has buffers of this size.
    pub fn exists(&self) -> bool {
        !self.cells.is_empty()
    }

    /// How many buffers it can come to have.
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The size of each of its buffers.
    pub fn buffer_bytes(&self) -> usize {
        self.buffer_words * 8
    }

    /// A further word of a pool of slices.
    pub(super) fn extra(&self, index: usize) -> Option<&'a Word> {
        self.control.get(index)
    }

    fn cell(&self, position: u64) -> Option<&Word> {
        self.cells
            .get(position.checked_rem(self.len() as u64)? as usize)
    }

    /// The buffer that was given back at `position`, unless that is yet to happen or a lap ago.
    pub fn free_at(&self, position: u64) -> Option<usize> {
        let found = self.cell(position)?.load(Acquire);
        is_at(found, position).then_some(found as usize % MAX_BUFFERS)
    }

    /// The position of the buffer that has been free the longest.
    pub fn head(&self) -> u64 {
        self.head.load(Acquire)
    }

    /// Takes that buffer, if its position is before `end`.
    pub(super) fn take_free(&self, end: u64) -> Option<usize> {
        for _ in 0..MAX_RETRIES {
            let position = self.head();
            match self.free_at(position).filter(|_| position < end) {
                None if self.head() == position => return None,
                Some(index)
                    if (self.head)
                        .compare_exchange(position, position.wrapping_add(1), AcqRel, Acquire)
                        .is_ok() =>
                {
                    return Some(index);
                }
                _ => spin_loop(),
            }
        }
        None
    }

    /// Puts a buffer that the caller took at the end of the queue.
    pub(super) fn give_back(&self, index: usize) {
        for _ in 0..MAX_RETRIES {
            let position = self.releases();
            let Some(target) = self.cell(position) else {
                return;
            };
            let found = target.load(Acquire);
            let last_lap = position.wrapping_sub(self.len() as u64);
            let placed = is_at(found, last_lap)
                && target
                    .compare_exchange(found, cell(position, index), AcqRel, Acquire)
                    .is_ok();
            // Whoever filled the cell may not have moved the tail yet.
            if placed || is_at(found, position) {
                let _ =
                    self.tail
                        .compare_exchange(position, position.wrapping_add(1), AcqRel, Acquire);
            }
            if placed {
                return;
            }
            spin_loop();
        }
    }

    /// The position at which the next buffer will be given back.
    pub fn releases(&self) -> u64 {
        self.tail.load(Acquire)
    }

    /// How many buffers it holds now.
    pub fn free(&self) -> u64 {
        let head = self.head.load(Relaxed);
        self.tail.load(Relaxed).saturating_sub(head)
    }
}
