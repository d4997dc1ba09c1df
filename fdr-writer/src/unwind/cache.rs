//! A cache without locks, which all threads and their signal handlers share.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::mix;

/// A cache of words. Each entry holds its value, and the value xor its key's hash, so an entry that is
/// half written matches no key. It is two-way set-associative.
pub struct Cache<const SETS: usize>([[[AtomicU64; 2]; 2]; SETS]);

impl<const SETS: usize> Cache<SETS> {
    pub const fn new() -> Self {
        Self([const { [const { [const { AtomicU64::new(0) }; 2] }; 2] }; SETS])
    }

    /// The answer for `key` among those of `scope`. If `find` has none, it is asked again next time.
    #[inline(always)]
    pub fn get(&self, scope: u64, key: u64, find: impl FnOnce() -> Option<u64>) -> Option<u64> {
        let hash = mix(scope, key);
        // These bits of the hash are the best mixed.
        let set = &self.0[(hash >> 13) as usize % SETS];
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
