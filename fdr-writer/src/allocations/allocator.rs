//! The global allocator that samples another.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::backend::allocations as backend;

/// Wraps a global allocator, and samples what it hands out.
///
/// A `realloc` counts as an allocation of the new size, and one that fails does not count. What the
/// inner allocator takes from `malloc` is not counted again under `fdr record --alloc`.
#[derive(Debug, Default)]
pub struct Sampled<A = System>(A);

impl<A> Sampled<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }

    /// The wrapped allocator.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

// A stack begins above the frame of these methods, so they need one of their own.
// SAFETY: each call goes to the inner allocator as it came, and its result is returned as it is.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Sampled<A> {
    #[cfg_attr(all(feature = "record", target_os = "linux"), inline(never))]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires a layout with a non-zero size of our caller too.
        backend::observe(layout.size(), || unsafe { self.0.alloc(layout) })
    }

    #[cfg_attr(all(feature = "record", target_os = "linux"), inline(never))]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires a layout with a non-zero size of our caller too.
        backend::observe(layout.size(), || unsafe { self.0.alloc_zeroed(layout) })
    }

    #[cfg_attr(all(feature = "record", target_os = "linux"), inline(never))]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `block` came from the inner allocator with `layout`, and `size` is valid for that alignment.
        backend::observe(size, || unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from the inner allocator with `layout`.
        unsafe { self.0.dealloc(block, layout) }
    }
}
