//! Remembers answers for all threads and their signal handlers, with no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::Recorder;
use fdr_ring::mix;

/// A cache of words. Each entry holds its value, and the value xor its key's hash, so an entry that is
/// half written matches no key. A key has two places.
pub struct Memo<const SETS: usize>([[[AtomicU64; 2]; 2]; SETS]);

impl<const SETS: usize> Memo<SETS> {
    pub const fn new() -> Self {
        Self([const { [const { [const { AtomicU64::new(0) }; 2] }; 2] }; SETS])
    }

    /// The answer for `key` among those of `scope`. If `find` has none, it is asked again next time.
    #[inline(always)]
    pub fn get(&self, scope: u64, key: u64, find: impl FnOnce() -> Option<u64>) -> Option<u64> {
        let hash = mix(scope, key);
        // The product's best bits.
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

/// The id that `find` gives to `key` in the recorder's ring, or 0.
#[inline(always)]
pub fn label_id(recorder: &Recorder, key: u64, find: impl FnOnce() -> Option<u16>) -> u16 {
    static IDS: Memo<1024> = Memo::new();
    let find = || Some(find().unwrap_or(0).into());
    IDS.get(mix(0, recorder.epoch.into()), key, find)
        .unwrap_or(0) as u16
}
