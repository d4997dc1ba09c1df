//! Remembers that the program has blocked the sampler's signal on a thread, where it really stays unblocked.

use std::cell::Cell;

use libc::sigset_t;

/// A mask can be replaced without any interposer seeing it: by `siglongjmp`, by the end of a handler, or by a raw system
/// call. So this keeps the signals that were blocked along with ours, and is stale once most of those are unblocked.
pub struct EmulatedMask(Cell<Option<u64>>);

/// The first 64 signals of a set.
pub fn bits(set: &sigset_t) -> u64 {
    // SAFETY: a `sigset_t` has at least 64 bits, and those come first.
    unsafe { std::ptr::from_ref(set).cast::<u64>().read_unaligned() }
}

impl EmulatedMask {
    pub const fn new() -> Self {
        Self(Cell::new(None))
    }

    pub fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    /// `others` are the [`bits`] of the real mask, or `None` if the program has not blocked the signal.
    pub fn replace(&self, others: Option<u64>) -> Option<u64> {
        self.0.replace(others)
    }

    /// Whether it still holds, given the thread's real `mask`.
    pub fn holds_under(&self, mask: &sigset_t) -> bool {
        self.0.set(unless_stale(self.0.get(), mask));
        self.is_set()
    }
}

/// What [`EmulatedMask::replace`] gave, unless the real `mask` shows that it is stale.
pub fn unless_stale(others: Option<u64>, mask: &sigset_t) -> Option<u64> {
    others.filter(|others| 2 * (others & bits(mask)).count_ones() >= others.count_ones())
}
