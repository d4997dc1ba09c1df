//! The epoch that fast paths compare with a thread's status word. Its page is zeroed in a child process.
//!
//! `_Fork` and the raw system calls run no fork handlers. This sends their child's first event to the
//! slow path all the same, before it can write to its parent's buffer.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};

use fdr_ring::os;
use rustix::mm::{Advice, madvise};

/// Where in [`PAGE`] the epoch is. No page is larger.
pub const MARGIN: usize = if cfg!(target_arch = "x86_64") {
    4 << 10
} else {
    64 << 10
};

/// The epoch's page lies within the margins, wherever the loader puts this. Being all zeros, it is
/// anonymous memory, which alone can be wiped.
#[repr(C)]
pub struct Page {
    before: [AtomicU8; MARGIN],
    epoch: AtomicU32,
    after: [AtomicU8; MARGIN],
}

pub static PAGE: Page = Page {
    before: [const { AtomicU8::new(0) }; _],
    epoch: AtomicU32::new(0),
    after: [const { AtomicU8::new(0) }; _],
};

/// The epoch of the recording that is on. It is 0 if none is, or in a child that has not yet called [`restore`].
#[inline(always)]
pub fn get() -> usize {
    PAGE.epoch.load(Relaxed) as usize
}

pub fn set(epoch: u32) {
    let bytes = os::page_size();
    let page = (PAGE.epoch.as_ptr()).map_addr(|address| address / bytes * bytes);
    if bytes <= MARGIN {
        // SAFETY: the page holds nothing but the epoch. Linux before 4.14 refuses, and children then keep it.
        let _ = unsafe { madvise(page.cast(), bytes, Advice::LinuxWipeOnFork) };
    }
    PAGE.epoch.store(epoch, SeqCst);
}

/// For a child, once the thread that forked has dropped its parent's slot and buffer.
pub fn restore(epoch: u32) {
    let _ = PAGE.epoch.compare_exchange(0, epoch, SeqCst, Relaxed);
}

pub fn clear() {
    PAGE.epoch.store(0, SeqCst);
}
