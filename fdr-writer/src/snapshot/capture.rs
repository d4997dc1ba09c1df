//! Copies a ring's buffers before the threads overwrite them, in bounded memory.
//!
//! The newest buffers matter most, so they are copied at once, before anything is written. In a
//! larger ring, the older ones are copied one at a time, as the log's destination takes them.

use std::vec;

use crate::ring::{BufferCopy, Ring};

const MAX_HELD_BYTES: usize = 32 << 20;
/// The copying starts over if this thread stalled for so long that most buffers were overwritten.
const ATTEMPTS: usize = if cfg!(loom) { 1 } else { 8 };

/// The buffers that had begun at one moment, in the order in which they began.
pub struct Capture<'a> {
    ring: Ring<'a>,
    /// The generation and the index of each buffer that is not held.
    older: vec::IntoIter<(u64, usize)>,
    spare: BufferCopy,
    /// Newest first.
    held: Vec<BufferCopy>,
}

impl<'a> Capture<'a> {
    pub fn take(ring: &Ring<'a>) -> Self {
        let in_use = ring
            .buffers()
            .filter(|buffer| buffer.generation().is_some())
            .count();
        // A few more, for the buffers that begin while these are allocated.
        let room = (in_use + 16)
            .min(ring.buffers().count())
            .min(MAX_HELD_BYTES / ring.buffer_bytes());
        let mut held: Vec<_> = (0..room).map(|_| BufferCopy::for_ring(ring)).collect();
        let mut older = Vec::with_capacity(in_use);
        let mut copied = 0;
        for _ in 0..ATTEMPTS {
            let newest = ring.newest_generation();
            older.clear();
            older.extend(ring.buffers().enumerate().filter_map(|(index, buffer)| {
                Some((
                    buffer
                        .generation()
                        .filter(|&generation| generation <= newest)?,
                    index,
                ))
            }));
            older.sort_unstable();
            copied = 0;
            for (generation, index) in older.drain(older.len().saturating_sub(room)..).rev() {
                copied += usize::from(copy(ring, generation, index, &mut held[copied]));
            }
            if copied * 2 >= in_use.min(room) {
                break;
            }
        }
        held.truncate(copied);
        Self {
            ring: *ring,
            older: older.into_iter(),
            spare: BufferCopy::for_ring(ring),
            held,
        }
    }

    pub fn earliest_held_tick(&self) -> Option<u64> {
        self.held
            .iter()
            .filter_map(|copy| Some(copy.parts()?.0.base_tick))
            .min()
    }

    /// Goes on through the buffers that survive, until `visit` returns something.
    pub fn find_map<T>(&mut self, mut visit: impl FnMut(&BufferCopy) -> Option<T>) -> Option<T> {
        let older = self.older.find_map(|(generation, index)| {
            copy(&self.ring, generation, index, &mut self.spare).then(|| visit(&self.spare))?
        });
        older.or_else(|| std::iter::from_fn(|| self.held.pop()).find_map(|held| visit(&held)))
    }
}

fn copy(ring: &Ring, generation: u64, index: usize, into: &mut BufferCopy) -> bool {
    ring.buffer(index)
        .is_some_and(|buffer| buffer.copy(generation, into))
}
