//! Copies a ring's buffers before the threads overwrite them, in bounded memory.
//!
//! The newest buffers matter most, so they are copied at once, before anything is written. In a
//! larger ring, the older ones are copied one at a time, as the log's destination takes them.

use std::collections::btree_map;
use std::collections::{BTreeMap, HashMap};
use std::iter::Peekable;

use crate::ring::{BufferCopy, Ring};

const MAX_HELD_BYTES: usize = 32 << 20;
/// The copying starts over if this thread stalled for so long that most buffers were overwritten.
const ATTEMPTS: usize = if cfg!(loom) { 1 } else { 8 };

/// The buffers that had begun at one moment, in the order in which they began.
pub struct Capture<'a> {
    ring: Ring<'a>,
    /// The generation and the index of each buffer that is not held, newest first.
    older: Vec<(u64, usize)>,
    spare: BufferCopy,
    /// With their generations, newest first.
    held: Vec<(u64, BufferCopy)>,
    /// The watcher's copies of slow calls' buffers, by generation. They replace those that are overwritten by now.
    precopied: Peekable<btree_map::Iter<'a, u64, BufferCopy>>,
}

impl<'a> Capture<'a> {
    /// `pause` is called between buffers.
    pub fn take(
        ring: &Ring<'a>,
        precopied: &'a BTreeMap<u64, BufferCopy>,
        pause: &dyn Fn(),
    ) -> Self {
        let is_whole = |bytes| bytes == ring.buffer_bytes();
        let in_use = || {
            ring.buffers()
                .filter(|buffer| buffer.generation().is_some())
        };
        // A few more, for the buffers that begin while these are allocated.
        let room = (in_use().filter(|it| is_whole(it.bytes())).count() + 16)
            .min(ring.buffer_count())
            .min(MAX_HELD_BYTES / ring.buffer_bytes());
        let mut prepared: Vec<_> = (0..room)
            .inspect(|_| pause())
            .map(|_| BufferCopy::for_ring(ring))
            .collect();
        let count = in_use().count();
        let (mut held, mut older) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for _ in 0..ATTEMPTS {
            prepared.extend(
                held.drain(..)
                    .map(|(_, copy)| copy)
                    .filter(|it: &BufferCopy| it.is_for(ring)),
            );
            let newest = ring.newest_generation();
            older.clear();
            older.extend(ring.buffers().filter_map(|buffer| {
                Some((
                    buffer.generation().filter(|&it| it <= newest)?,
                    buffer.index,
                ))
            }));
            older.sort_unstable();
            let stale = leave_out_stale(ring, &mut older);

            let (mut bytes_left, mut tried) = (MAX_HELD_BYTES, 0);
            while let Some(&(generation, index)) = older.last() {
                let bytes = ring.buffer(index).map_or(0, |buffer| buffer.bytes());
                let Some(left) = bytes_left.checked_sub(bytes) else {
                    break;
                };
                let mut into = is_whole(bytes)
                    .then(|| prepared.pop())
                    .flatten()
                    .unwrap_or_default();
                if copy(ring, generation, index, &mut into) {
                    held.push((generation, into));
                } else if into.is_for(ring) {
                    prepared.push(into);
                }
                (bytes_left, tried) = (left, tried + 1);
                older.pop();
                pause();
            }
            if held.len() * 2
                >= if older.is_empty() {
                    count.saturating_sub(stale)
                } else {
                    tried
                }
            {
                break;
            }
        }
        older.reverse();
        Self {
            ring: *ring,
            older,
            precopied: precopied.iter().peekable(),
            spare: BufferCopy::for_ring(ring),
            held,
        }
    }

    /// The buffers that have been copied already.
    pub fn held(&self) -> impl Iterator<Item = &BufferCopy> {
        let held = self.held.iter().map(|(_, copy)| copy);
        held.chain(self.precopied.clone().map(|(_, copy)| copy))
    }

    pub fn earliest_held_tick(&self) -> Option<u64> {
        self.held()
            .filter_map(|copy| Some(copy.parts()?.0.base_tick))
            .min()
    }

    /// Goes on through the buffers that survive, until `visit` returns something.
    pub fn find_map<T>(&mut self, mut visit: impl FnMut(&BufferCopy) -> Option<T>) -> Option<T> {
        loop {
            let own = self.older.last().map(|&(generation, _)| generation);
            let own = own.or(self.held.last().map(|&(generation, _)| generation));
            let precopied = self
                .precopied
                .next_if(|&(&generation, _)| own.is_none_or(|own| generation <= own));
            let found = match precopied {
                Some((&generation, copy)) if Some(generation) != own => visit(copy),
                _ => match self.older.pop() {
                    Some((generation, index))
                        if copy(&self.ring, generation, index, &mut self.spare) =>
                    {
                        visit(&self.spare)
                    }
                    Some(_) => precopied.and_then(|(_, copy)| visit(copy)),
                    None => visit(&self.held.pop()?.1),
                },
            };
            if found.is_some() {
                return found;
            }
        }
    }
}

/// Each size of buffer goes round at its own pace, so a thread's buffer may outlive those that followed it. The thread
/// would then seem to stop in mid-call, or have a gap that makes its open calls untrusted. Only a slow call is worth
/// that. `buffers` is in the order of generations. Returns how many went.
fn leave_out_stale(ring: &Ring, buffers: &mut Vec<(u64, usize)>) -> usize {
    let count = buffers.len();
    // For each thread: whether any of its later buffers is kept, and whether the earliest of them is stale.
    let mut later = HashMap::<u64, (bool, bool)>::new();
    buffers.reverse();
    buffers.retain(|&(_, index)| {
        ring.buffer(index).is_some_and(|buffer| {
            let (is_any_retained, is_stale) = later.entry(buffer.place().0).or_default();
            let may_precede_gap = *is_any_retained && buffer.bytes() == ring.buffer_bytes();
            *is_stale = !may_precede_gap
                && !buffer.is_pinned()
                && (*is_stale || buffer.has_lost_its_next(ring));
            *is_any_retained |= !*is_stale;
            !*is_stale
        })
    });
    buffers.reverse();
    count - buffers.len()
}

fn copy(ring: &Ring, generation: u64, index: usize, into: &mut BufferCopy) -> bool {
    ring.buffer(index)
        .is_some_and(|buffer| buffer.copy(generation, into))
}
