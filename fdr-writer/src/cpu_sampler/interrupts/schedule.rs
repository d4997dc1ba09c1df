//! The period and the source that all threads are to use. Each finds out at its next tick, and sets up its own sources to match.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use fdr_ring::settings::Source;

static CURRENT: AtomicU64 = AtomicU64::new(0);
static STARTS: AtomicU32 = AtomicU32::new(0);

/// From the top: 24 bits that tell one start from the next, 8 of the source and 32 of the period.
#[derive(Clone, Copy, PartialEq)]
pub struct Schedule(u64);

impl Schedule {
    pub const OFF: Self = Self(0);

    pub fn new(period: u32, source: Source) -> Self {
        let start = u64::from(STARTS.fetch_add(1, SeqCst));
        Self(start << 40 | (source as u64) << 32 | u64::from(period))
    }

    pub fn current() -> Self {
        Self(CURRENT.load(SeqCst))
    }

    /// Makes it the current schedule, unless there is one.
    pub fn begin(self) -> bool {
        CURRENT.compare_exchange(0, self.0, SeqCst, SeqCst).is_ok()
    }

    pub fn end() {
        CURRENT.store(0, SeqCst);
    }

    /// In nanoseconds.
    pub fn period(self) -> u64 {
        u64::from(self.0 as u32)
    }

    pub fn source(self) -> Source {
        (fdr_ring::settings::SOURCES.get(usize::from((self.0 >> 32) as u8)))
            .copied()
            .unwrap_or_default()
    }
}
