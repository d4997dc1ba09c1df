//! The library's own heap.
//!
//! The program's `malloc` may be traced, not yet initialised, or the very code that we interrupted.
//! This one takes no lock, so neither a fork nor a signal can find it busy.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory;

/// The smallest block, and the alignment of all small ones.
const GRAIN: usize = 16;
/// Small blocks come in powers of two up to 32 KiB. Larger ones are mappings of their own.
const CLASSES: usize = 12;
const CHUNK_BYTES: usize = 64 << 10;
/// A word holds an address in its low bits, which is all that `mmap` uses unasked, and a count above.
const ADDRESS_BITS: u32 = 48;
const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;

#[global_allocator]
static HEAP: Heap = Heap {
    free: [const { AtomicU64::new(0) }; CLASSES],
    unused: AtomicU64::new(0),
};

/// Small blocks are never unmapped, and never change their class.
struct Heap {
    /// For each class, the first free block, and a count of changes against the ABA problem.
    free: [AtomicU64; CLASSES],
    /// The rest of the newest chunk: its address, and its length in grains.
    unused: AtomicU64,
}

fn class(layout: Layout) -> Option<usize> {
    let class = layout.size().div_ceil(GRAIN).next_power_of_two().ilog2() as usize;
    (class < CLASSES && layout.align() <= GRAIN).then_some(class)
}

/// The word of a free block that leads to the next.
fn link(block: u64) -> &'static AtomicU64 {
    // SAFETY: callers pass small blocks, which are aligned and stay mapped.
    unsafe { AtomicU64::from_ptr(block as *mut u64) }
}

fn changed(head: u64, block: u64) -> u64 {
    (head | ADDRESS_MASK).wrapping_add(1) | block & ADDRESS_MASK
}

impl Heap {
    fn reuse(&self, class: usize) -> Option<u64> {
        // If another thread has taken the block, its link is nonsense, but then the swap fails.
        let pop = |head: u64| {
            let block = head & ADDRESS_MASK;
            (block != 0).then(|| changed(head, link(block).load(Relaxed)))
        };
        self.free[class]
            .fetch_update(Acquire, Acquire, pop)
            .ok()
            .map(|head| head & ADDRESS_MASK)
    }

    fn carve(&self, class: usize) -> Option<u64> {
        let cut = |rest: u64| {
            rest.checked_sub(1 << class << ADDRESS_BITS)
                .map(|rest| rest + (GRAIN << class) as u64)
        };
        if let Ok(rest) = self.unused.fetch_update(Acquire, Acquire, cut) {
            return Some(rest & ADDRESS_MASK);
        }
        // What is left of the chunk before costs only addresses.
        let chunk = memory::map(CHUNK_BYTES)? as u64;
        self.unused.store(
            cut(chunk | ((CHUNK_BYTES / GRAIN) as u64) << ADDRESS_BITS)?,
            Release,
        );
        Some(chunk)
    }
}

// SAFETY: each block is cut from a chunk once, and is then either in use or on its class's list.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = match class(layout) {
            Some(class) => self
                .reuse(class)
                .or_else(|| self.carve(class))
                .map(|block| block as usize),
            None if layout.align() <= memory::page_size() => memory::map(layout.size()),
            None => None,
        };
        block.map_or(ptr::null_mut(), |block| block as *mut u8)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class(layout) else {
            // SAFETY: the block is a mapping of its own, and the caller is done with it.
            return unsafe { memory::unmap(block as usize, layout.size()) };
        };
        let _ = self.free[class].fetch_update(Release, Relaxed, |head| {
            link(block as u64).store(head, Relaxed);
            Some(changed(head, block as u64))
        });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_never_get_the_same_bytes() {
        std::thread::scope(|scope| {
            for mark in 1..=4u8 {
                scope.spawn(move || {
                    let mut held = vec![Vec::new(); 16];
                    for round in 0..20_000usize {
                        let size = round * 7919 % (1 << (round % 17)) + 1;
                        let old = std::mem::replace(&mut held[round % 16], vec![mark; size]);
                        assert!(old == vec![mark; old.len()]);
                    }
                });
            }
        });
    }
}
