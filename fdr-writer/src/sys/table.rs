//! A static array that takes address space only in a process that uses it, since all of that counts for `mlockall`.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use fdr_ring::os;

/// It has `N` words, at first zeros, once it is mapped, and none before. All of it is async-signal-safe.
pub struct Table<const N: usize>(AtomicPtr<[AtomicU64; N]>);

impl<const N: usize> Table<N> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Its words, which are mapped now if need be. It leaves `errno` alone.
    #[inline(always)]
    pub fn map(&self) -> Option<&'static [AtomicU64; N]> {
        self.words().or_else(|| self.map_first())
    }

    #[cold]
    #[inline(never)]
    fn map_first(&self) -> Option<&'static [AtomicU64; N]> {
        let bytes = size_of::<[AtomicU64; N]>();
        let new = os::map_private(bytes)?.as_ptr();
        if (self
            .0
            .compare_exchange(ptr::null_mut(), new.cast(), AcqRel, Acquire))
        .is_err()
        {
            // SAFETY: another thread was first, so nobody has seen this mapping.
            let _ = unsafe { rustix::mm::munmap(new.cast(), bytes) };
        }
        self.words()
    }

    #[inline(always)]
    pub fn words(&self) -> Option<&'static [AtomicU64; N]> {
        // SAFETY: the pointer is null, or to zeroed memory of that size which is never unmapped.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}
