//! A cache without locks, which all threads and their signal handlers share.

use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::mix;

use crate::sys::table::Table;

/// A cache of words. Each entry holds its value, and the value xor its key's hash, so an entry that is
/// half written matches no key. It is two-way set-associative, so a set takes four of its `WORDS`.
pub struct Cache<const WORDS: usize>(Table<WORDS>);

impl<const WORDS: usize> Cache<WORDS> {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    /// The answer for `key` among those of `scope`. If `find` has none, it is asked again next time.
    #[inline(always)]
    pub fn get(&self, scope: u64, key: u64, find: impl FnOnce() -> Option<u64>) -> Option<u64> {
        let Some(words) = self.0.map() else {
            return find();
        };
        let (hash, sets) = (mix(scope, key), words.as_chunks::<2>().0.as_chunks::<2>().0);
        // These bits of the hash are the best mixed.
        let set = &sets[(hash >> 13) as usize % sets.len()];
        for [check, value] in set {
            let value = value.load(Relaxed);
            if check.load(Relaxed) ^ value == hash {
                return Some(value);
            }
        }
        let found = find()?;
        for (newer, older) in set[0].iter().zip(&set[1]) {
            older.store(newer.load(Relaxed), Relaxed);
        }
        set[0][0].store(hash ^ found, Relaxed);
        set[0][1].store(found, Relaxed);
        Some(found)
    }
}
