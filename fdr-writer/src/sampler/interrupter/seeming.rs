//! Remembers that the program has blocked the signal on a thread, where we keep it open.

use std::cell::Cell;

use libc::sigset_t;

/// A mask can be replaced without our hearing of it: by `siglongjmp`, by the end of a handler, or by a raw system
/// call. So this keeps the signals that were blocked along with ours, and lapses once most of those are open.
pub struct SeemingBlock(Cell<Option<u64>>);

/// The first 64 signals of a set.
pub fn bits(set: &sigset_t) -> u64 {
    // SAFETY: a set begins with that many bits.
    unsafe { std::ptr::from_ref(set).cast::<u64>().read_unaligned() }
}

impl SeemingBlock {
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
        self.0.set(still(self.0.get(), mask));
        self.is_set()
    }
}

/// What [`SeemingBlock::replace`] gave, unless that has lapsed under `mask`.
pub fn still(others: Option<u64>, mask: &sigset_t) -> Option<u64> {
    others.filter(|others| 2 * (others & bits(mask)).count_ones() >= others.count_ones())
}
