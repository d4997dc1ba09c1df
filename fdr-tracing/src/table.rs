//! A hash table of a fixed size that any thread may use without a lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

const FREE: u64 = 0;
/// A key lies at most this far from its first place, so a removal needs no tombstone.
const MAX_PROBES: usize = 64;
/// Above these bits, a registry's id counts the uses of its slot. Leaving that out of the hash
/// brings a thread's successive spans to the same place, which is then in the cache.
const HASHED_BITS: u32 = 51;

/// Threads do not share a cache line unless they share a key.
#[derive(Default)]
#[repr(align(64))]
struct Place<T> {
    key: AtomicU64,
    value: T,
}

/// The values are made once and reused, so they are atomics. No key is 0.
pub(crate) struct Table<T>(Box<[Place<T>]>);

impl<T: Default> Table<T> {
    /// Makes at least `places` places.
    pub(crate) fn new(places: usize) -> Self {
        let places = 0..places.next_power_of_two();
        Self(places.map(|_| Place::default()).collect())
    }
}

impl<T> Table<T> {
    pub(crate) fn places(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn probe(&self, key: u64, accepts: impl Fn(&AtomicU64) -> bool) -> Option<usize> {
        let hash = (key % (1 << HASHED_BITS)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = ((u128::from(hash) * self.places() as u128) >> 64) as usize;
        // Growing steps keep runs of taken places from merging.
        (0..MAX_PROBES)
            .map(|step| (first + step * (step + 1) / 2) & (self.places() - 1))
            .find(|&index| accepts(&self.0[index].key))
    }

    #[inline]
    pub(crate) fn find(&self, key: u64) -> Option<usize> {
        self.probe(key, |held| held.load(Acquire) == key)
    }

    /// The key's place, unless the table is too full. Where nothing is ever removed, a key that is
    /// there already keeps its place, also in a race.
    #[inline]
    pub(crate) fn claim(&self, key: u64) -> Option<usize> {
        self.probe(key, |held| match held.load(Acquire) {
            FREE => held
                .compare_exchange(FREE, key, AcqRel, Acquire)
                .map_or_else(|winner| winner == key, |_| true),
            found => found == key,
        })
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &T {
        &self.0[index].value
    }

    #[inline]
    pub(crate) fn free(&self, index: usize) {
        self.0[index].key.store(FREE, Release);
    }
}
