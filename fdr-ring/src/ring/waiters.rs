//! The table of waiters, by which a thread that releases or signals an object knows whether anyone has waited for long.
//!
//! A key leads to one cache line. Each word but the last stands for waiters of one object, with a tag of its key, their
//! count, and the tick at which the first began. A word that a killed thread leaves behind is taken once it is the oldest.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Ring, Word};

const BUCKET_WORDS: usize = 8;
const BUCKET_BITS: u32 = 12;
pub(super) const WORDS: usize = BUCKET_WORDS << BUCKET_BITS;
/// Further waiters share the newest of so many words, and so leave room for other objects.
const WORDS_PER_OBJECT: usize = 3;

const MAX_COUNT: u64 = (1 << 10) - 1;
const TAG: u64 = ((1 << 18) - 1) << 10;
const SINCE_SHIFT: u32 = 28;
/// The lowest bits of a tick are left out.
const TICK_SHIFT: u32 = 6;

/// The region. It is empty in a ring without one.
#[derive(Clone, Copy)]
pub struct WaiterTable<'a>(&'a [Word]);

/// A thread's entry.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    word: &'a Word,
    /// All of it but the count.
    value: u64,
}

/// Those who wait for one object.
#[derive(Clone, Copy)]
pub struct Waiters<'a> {
    words: &'a [Word],
    tag: u64,
}

/// A free word has no tag.
#[inline(always)]
fn tag_of(key: u64) -> u64 {
    (key & TAG).max(MAX_COUNT + 1)
}

#[inline(always)]
fn since(tick: u64) -> u64 {
    tick >> TICK_SHIFT << SINCE_SHIFT
}

/// It is 0 for a waiter that came just after `now` was read.
#[inline(always)]
fn age(word: u64, now: u64) -> u64 {
    let age = since(now).wrapping_sub(word >> SINCE_SHIFT << SINCE_SHIFT);
    let is_later = age.wrapping_neg() < since(1 << 24);
    if is_later {
        0
    } else {
        age >> SINCE_SHIFT << TICK_SHIFT
    }
}

impl<'a> Ring<'a> {
    /// The table of waiters.
    #[inline(always)]
    pub fn waiters(&self) -> WaiterTable<'a> {
        WaiterTable(self.waiters)
    }
}

impl<'a> WaiterTable<'a> {
    /// The word for [`Self::note_contention`], and those for waiters.
    #[inline(always)]
    fn bucket(self, key: u64) -> Option<(&'a Word, &'a [Word])> {
        let index = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize;
        let bucket: &[Word; BUCKET_WORDS] = self.0.as_chunks().0.get(index)?;
        bucket.split_last()
    }

    /// Says that a thread waits for `key` from `tick` on.
    #[inline(always)]
    pub fn enter(self, key: u64, tick: u64) -> Option<Waiter<'a>> {
        let (words, tag) = (self.bucket(key)?.1, tag_of(key));
        let (word, value) = (words.first()?, since(tick) | tag);
        match word.compare_exchange(0, value | 1, SeqCst, Relaxed) {
            Ok(_) => Some(Waiter { word, value }),
            Err(_) => Self::enter_among(words, tag, tick),
        }
    }

    #[inline(never)]
    fn enter_among(words: &'a [Word], tag: u64, tick: u64) -> Option<Waiter<'a>> {
        let take = |word: &'a Word, old: u64, new: u64| {
            let value = new & !MAX_COUNT;
            (word.compare_exchange(old, new, SeqCst, Relaxed).ok()).map(|_| Waiter { word, value })
        };
        let alone = since(tick) | tag | 1;
        let all = || words.iter().map(|word| (word, word.load(Relaxed)));
        let own = || all().filter(|it| it.1 & TAG == tag);
        (0..BUCKET_WORDS).find_map(|_| {
            let free = all().find(|it| it.1 == 0);
            if let Some((word, _)) = free.filter(|_| own().count() < WORDS_PER_OBJECT) {
                return take(word, 0, alone);
            }
            match own()
                .filter(|it| it.1 & MAX_COUNT < MAX_COUNT)
                .min_by_key(|it| age(it.1, tick))
            {
                Some((word, old)) => take(word, old, old + 1),
                None => {
                    let (word, old) = free.or_else(|| all().max_by_key(|it| age(it.1, tick)))?;
                    take(word, old, alone)
                }
            }
        })
    }

    /// `None` if nobody waits for `key`.
    #[inline(always)]
    pub fn of(self, key: u64) -> Option<Waiters<'a>> {
        let (words, tag) = (self.bucket(key)?.1, tag_of(key));
        (words.iter().any(|word| word.load(Relaxed) & TAG == tag)).then_some(Waiters { words, tag })
    }

    /// Notes that a lock was contended at `tick`, and returns when it was before.
    #[inline(always)]
    pub fn note_contention(self, key: u64, tick: u64) -> u64 {
        self.bucket(key).map_or(tick, |(word, _)| {
            let before = word.load(Relaxed);
            word.store(tick, Relaxed);
            before
        })
    }
}

impl Waiters<'_> {
    /// For how many ticks the first of them has waited.
    #[inline]
    pub fn longest(self, now: u64) -> u64 {
        let words = self.words.iter().map(|word| word.load(Relaxed));
        let ages = words
            .filter(|word| word & TAG == self.tag)
            .map(|word| age(word, now));
        ages.max().unwrap_or(0)
    }
}

impl Waiter<'_> {
    /// Takes the thread out of the table, unless another object has taken its word.
    #[inline]
    pub fn leave(self) {
        let _ = self.word.fetch_update(Relaxed, Relaxed, |word| {
            (word & !MAX_COUNT == self.value)
                .then(|| if word & MAX_COUNT > 1 { word - 1 } else { 0 })
        });
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn it_knows_the_longest_wait_of_each_object() {
        let words: Vec<_> = (0..WORDS).map(|_| Word::new(0)).collect();
        let table = WaiterTable(&words);
        let longest = |key| table.of(key).map(|it| it.longest(1 << 20));
        let pool: Vec<_> = (0..2000)
            .map(|at| table.enter(7 << 10, at * 64).unwrap())
            .collect();
        assert_eq!((longest(7 << 10), longest(8 << 10)), (Some(1 << 20), None));
        pool[0].leave();
        assert_eq!(longest(7 << 10), Some((1 << 20) - 64));
        pool[1..].iter().for_each(|it| it.leave());
        assert!(words.iter().all(|word| word.load(Relaxed) == 0));
    }

    #[test]
    fn the_entries_of_killed_threads_give_way() {
        let words: Vec<_> = (0..WORDS).map(|_| Word::new(0)).collect();
        let table = WaiterTable(&words);
        for at in 0..4 * WORDS as u64 {
            let key = crate::mix(1, at);
            table.enter(key, at * 64).unwrap();
            assert!(table.of(key).is_some());
        }
    }
}
