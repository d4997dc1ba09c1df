//! Splits whole buffers into slices, so that idle and short threads take little room.
//!
//! A ring starts with whole buffers alone. One that is split stays so, and its slices go round in a pool of their own.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::buffer::{MORE_FRESH, SLICE_WORDS, listable_calls};
use super::pool::{CONTROL_WORDS, MAX_BUFFERS, Pool};
use super::{Ring, Word, join, split};

/// The whole buffers, and each size of slice.
pub const POOLS: usize = 1 + SLICE_WORDS.len();
/// A thread goes on to a larger size after so many events, so that its last buffer wastes little beside them.
const EVENTS_FOR_POOL: [u64; POOLS] = [4096, 384, 0];
/// A default ring has room for so many of the smallest slices, and so for as many live threads.
const WANTED_SLICES: usize = 1 << 14;

/// Words of a pool's control, after those of its queue.
const SPLIT_BUFFERS: usize = 3;
/// `buffer:slices`, the last that was split and how many of its slices nobody has had. Threads may split several at
/// once, so each names the one before it, and they form a stack.
const FRESH: usize = 4;

fn slices_in(buffers: usize, buffer_words: usize, slice_words: usize) -> usize {
    let count = (buffer_words / slice_words).min(MAX_BUFFERS / buffers.max(1));
    if count < 2 { 0 } else { count }
}

/// How many slices of each size a ring may come to have. An eighth of its buffers always stay whole.
pub(super) fn max_slices(buffers: usize, buffer_words: usize) -> [usize; 2] {
    let [middle, small] = SLICE_WORDS.map(|words| slices_in(buffers, buffer_words, words));
    let for_small = (WANTED_SLICES / small.max(1)).clamp(buffers / 4, buffers * 5 / 8);
    [middle * (buffers / 4), small * for_small]
}

/// What a thread needs of its next buffer.
#[derive(Clone, Copy)]
pub(super) struct BufferRequest {
    pub incarnation: u64,
    pub events: u64,
    /// The words of the record that has to fit.
    pub words: usize,
    /// The calls that are open, which the buffer is to list.
    pub depth: usize,
    /// The words of the buffer that it gives back, or 0.
    pub own_words: usize,
}

impl<'a> Ring<'a> {
    /// The pool of whole buffers, and then those of slices. One that the ring lacks has no cells.
    pub fn pools(&self) -> [Pool<'a>; POOLS] {
        let of_slices = |size: usize| {
            let (control, cells) = self.slices[size].split_at_checked(CONTROL_WORDS)?;
            Some(Pool::of_slices(control, cells, SLICE_WORDS[size]))
        };
        let whole = self.whole_pool();
        [
            whole,
            of_slices(0).unwrap_or(whole.emptied()),
            of_slices(1).unwrap_or(whole.emptied()),
        ]
    }

    /// Whether its buffers can be split.
    pub(crate) fn has_slices(&self) -> bool {
        !self.slices[1].is_empty()
    }

    /// The pool of the buffers that have so many words.
    pub(super) fn pool_for(&self, words: usize) -> Pool<'a> {
        let mut pools = self.pools().into_iter();
        (pools.find(|it| it.exists() && it.buffer_words == words)).unwrap_or(self.whole_pool())
    }

    pub(super) fn slices_in(&self, slice_words: usize) -> usize {
        slices_in(self.pool.len(), self.buffers.item_words, slice_words)
    }

    pub(super) fn is_whole(&self, pool: &Pool) -> bool {
        pool.buffer_words == self.buffers.item_words
    }

    /// How many of a pool's buffers threads own.
    fn owned(&self, pool: &Pool) -> usize {
        let count = |pool: &Pool| {
            pool.extra(SPLIT_BUFFERS)
                .map_or(0, |it| it.load(Relaxed) as usize)
        };
        let members = match self.is_whole(pool) {
            true => self.pool.len().saturating_sub(
                self.pools()
                    .iter()
                    .map(count)
                    .fold(0, usize::saturating_add),
            ),
            false => count(pool).saturating_mul(self.slices_in(pool.buffer_words)),
        };
        members.saturating_sub(pool.free() as usize)
    }

    /// Whether threads own so much of a pool that its free buffers hold too little history. The threshold rises by
    /// `more` sixteenths of the pool.
    fn is_crowded(&self, pool: &Pool, more: usize) -> bool {
        let share = if self.is_whole(pool) && self.has_slices() {
            4
        } else {
            2
        };
        pool.exists() && self.owned(pool) >= pool.len() / share + pool.len() / 16 * more
    }

    /// Whether it is time to look for buffers that dead threads own.
    pub fn is_short_of_buffers(&self) -> bool {
        self.pools().iter().any(|pool| self.is_crowded(pool, 0))
    }

    /// The pools that can serve a thread, the best first.
    pub(super) fn pools_for(
        &self,
        request: BufferRequest,
    ) -> impl Iterator<Item = Pool<'a>> + Clone {
        let pools = self.pools();
        // A program with few threads never splits a buffer.
        let is_early = request.incarnation <= self.pool.len() as u64 / 32;
        let suits = |&size: &usize| {
            let pool = &pools[size];
            // Whole buffers that are too small for the middle size take its place.
            let events = EVENTS_FOR_POOL[size.max(usize::from(!pools[1].exists()))];
            // A thread with many events may exceed the threshold, so that threads which idle on large buffers do not
            // keep it on slices.
            let more = [8, 64]
                .iter()
                .filter(|&&times| request.events >= times * events)
                .count();
            let has_one = request.own_words >= pool.buffer_words;
            pool.exists()
                && (has_one
                    || (is_early || request.events >= events) && !self.is_crowded(pool, more))
        };
        let best = (0..POOLS).find(suits).unwrap_or(POOLS - 1);
        // A forked child has no earlier buffer, so a call that is not listed would be missing from all its stacks.
        let lists_stack = |&size: &usize| {
            let pool = &pools[size];
            let has_room = size == 0 || request.depth <= listable_calls(pool.buffer_words);
            pool.exists() && has_room && (size == best || !self.is_crowded(pool, 2))
        };
        let best = (0..=best).rev().find(lists_stack).unwrap_or(best);
        let order = (best..POOLS).chain((0..best).rev());
        order.filter_map(move |size| {
            let pool = pools[size];
            (pool.exists() && (size == 0 || request.words <= pool.buffer_words / 2)).then_some(pool)
        })
    }

    /// The pool of slices, if any, whose oldest data is older than that of the whole buffers. Without this, busy threads
    /// would never get the room back that short ones once took.
    pub(super) fn staler_slices(&self, request: BufferRequest) -> Option<Pool<'a>> {
        let [whole, slices @ ..] = self.pools();
        let released =
            |pool: &Pool| Some(self.buffer(pool.free_at(pool.head())?)?.release_number());
        let fitting = slices.into_iter().filter(|pool| {
            request.words <= pool.buffer_words / 2
                && request.depth <= listable_calls(pool.buffer_words)
        });
        let dated = fitting.filter_map(|pool| Some((released(&pool)?, pool)));
        let (oldest, pool) = dated.min_by_key(|&(number, _)| number)?;
        (whole.head() >= whole.len() as u64 && oldest < released(&whole)?).then_some(pool)
    }

    /// Takes a slice that has never been used. If there is none, it splits the buffer that `take_whole` gives, unless
    /// overwriting the pool's oldest slice loses less.
    pub(super) fn fresh_slice(
        &self,
        pool: &Pool,
        take_whole: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        let (fresh, count) = (pool.extra(FRESH)?, pool.extra(SPLIT_BUFFERS)?);
        let (buffers, slices) = (self.pool.len(), self.slices_in(pool.buffer_words));
        let more_fresh = |buffer: usize| Some(&self.buffer(buffer + buffers)?.words[MORE_FRESH]);
        // A buffer is split only once, so the word never returns to a value with another meaning.
        let take = |word: u64| match split(word) {
            (_, 0) => None,
            (buffer, 1) => Some(more_fresh(buffer as usize)?.load(Relaxed)),
            (buffer, left) => Some(join(buffer, left - 1)),
        };
        if let Ok(word) = fresh.fetch_update(AcqRel, Acquire, take) {
            let (buffer, left) = split(word);
            return Some(buffer as usize + buffers * left as usize);
        }
        let max = match self.oldest_generation(pool) {
            None => pool.len() / slices.max(1),
            // Idle threads own most of them.
            Some(_) if !self.is_streamed() && (pool.free() as usize) < self.owned(pool) / 4 => {
                pool.len() / slices.max(1)
            }

            // A stream keeps the past.
            Some(oldest)
                if !self.is_streamed() && self.oldest_generation(&self.whole_pool())? < oldest =>
            {
                (pool.len() / slices.max(1)).min(buffers / 4)
            }
            Some(_) => 0,
        };
        reserve(count, max)?;
        let Some(whole) = take_whole().and_then(|index| self.buffer(index)) else {
            count.fetch_sub(1, Relaxed);
            return None;
        };
        self.unpin(whole, |_| true);
        whole.split(pool.buffer_words);
        let rest = join(whole.index as u32, slices.saturating_sub(1) as u32);
        let link = more_fresh(whole.index)?;
        let _ = fresh.fetch_update(AcqRel, Acquire, |word| {
            link.store(word, Relaxed);
            Some(rest)
        });
        Some(whole.index)
    }

    /// The generation of the buffer that has been free the longest. It is 0 for one that is unused.
    fn oldest_generation(&self, pool: &Pool) -> Option<u64> {
        let position = pool.head();
        // Its position says so even if another thread begins that buffer meanwhile.
        if self.is_whole(pool) && position < pool.len() as u64 {
            return Some(0);
        }
        let oldest = self.buffer(pool.free_at(position)?)?;
        Some(oldest.generation().unwrap_or(0))
    }
}

fn reserve(count: &Word, max: usize) -> Option<u64> {
    (count.fetch_update(Relaxed, Relaxed, |count| {
        (count < max as u64).then(|| count + 1)
    }))
    .ok()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeSet;
    use std::thread;

    use super::*;
    use crate::os::{Identity, ThreadName};
    use crate::ring::{Geometry, OpenCall, Record, Stack, Writer};

    struct NoCalls;

    impl Stack for NoCalls {
        fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall> {
            std::iter::empty()
        }
    }

    /// Each buffer gives four of the smallest slices.
    fn ring(buffers: usize) -> Ring<'static> {
        let geometry = Geometry {
            phase_items: 0,
            off_cpu_words: 0,
            symbol_words: 0,
            flagged_ids: 0,
            buffers,
            buffer_words: 512,
            threads: 8,
            name_words: 32,
            wait_words: 0,
            sample_words: 16,
        };
        let words = Vec::leak((0..geometry.words()).map(|_| Word::new(0)).collect());
        Ring::create(words, &geometry).unwrap()
    }

    #[test]
    fn buffers_that_are_split_at_once_give_each_slice_once_before_another_is_split() {
        let ring = ring(16);
        let [whole, _, small] = ring.pools();
        let take_whole = || whole.take_free(u64::MAX);
        let mut slices = Vec::new();
        let outer = ring.fresh_slice(&small, || {
            slices.extend(ring.fresh_slice(&small, take_whole));
            take_whole()
        });
        slices.extend(outer);
        slices.extend(std::iter::from_fn(|| ring.fresh_slice(&small, || None)));
        slices.sort_unstable();
        assert_eq!(slices, [0, 1, 16, 17, 32, 33, 48, 49]);
    }

    #[test]
    fn rival_short_threads_overwrite_nothing_while_there_is_room() {
        for _ in 0..20 {
            let ring = ring(1024);
            let short_thread = |tid| {
                let identity = Identity {
                    pid: 1,
                    tid,
                    namespace: 1,
                };
                let slot = ring.claim_slot(identity, &ThreadName::default()).unwrap();
                let writer = Writer::new();
                assert!(writer.append(&ring, &slot, &NoCalls, 0, Record::Exit { id: 1 }));
                writer.release(&ring, &slot);
                slot.end();
            };
            thread::scope(|scope| {
                for first in [1, 251, 501, 751] {
                    scope.spawn(move || (first..first + 250).for_each(short_thread));
                }
            });
            let used = ring.buffers().filter(|it| it.generation().is_some());
            let owners: BTreeSet<_> = used.map(|it| it.place().0).collect();
            assert_eq!(owners.len(), 1000);
        }
    }
}
