//! A static array that takes address space only in a process that records waits.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use fdr_ring::os;

/// It has `N` words once it is mapped, and none before. Pages that are not used cost nothing.
pub struct Table<const N: usize>(AtomicPtr<[AtomicU64; N]>);

impl<const N: usize> Table<N> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Calls must not overlap.
    pub fn map(&self) {
        if self.words().is_none()
            && let Some(memory) = os::map_private(size_of::<[AtomicU64; N]>())
        {
            self.0.store(memory.cast().as_ptr(), Release);
        }
    }

    #[inline(always)]
    pub fn words(&self) -> Option<&'static [AtomicU64; N]> {
        // SAFETY: the pointer is null, or to zeroed memory of that size which is never unmapped.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}
