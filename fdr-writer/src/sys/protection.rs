//! The protection of pages.
//!
//! These are bare system calls: a program may have replaced libc's functions with ones that are not ready yet.

use std::io;
use std::ops::Range;

use fdr_ring::os::page_size;
use libc::{PROT_READ, PROT_WRITE, c_int};
use rustix::mm::{self, Advice, MprotectFlags};

/// The whole pages that hold `bytes`.
pub fn pages(bytes: Range<usize>) -> Range<usize> {
    bytes.start & !(page_size() - 1)..bytes.end.next_multiple_of(page_size())
}

/// It leaves `errno` alone.
///
/// # Safety
/// The pages must keep every right that their users need.
pub unsafe fn protect(pages: &Range<usize>, access: c_int) -> io::Result<()> {
    let access = MprotectFlags::from_bits_retain(access as u32);
    // SAFETY: `access` has every right that the pages' users need.
    Ok(unsafe { mm::mprotect(pages.start as *mut _, pages.len(), access) }?)
}

/// Keeps pages writable for as long as it lives. Code in them can run meanwhile.
pub struct Writable {
    pages: Range<usize>,
    access: c_int,
}

impl Writable {
    /// Makes the pages of `bytes` writable.
    ///
    /// # Safety
    /// `access` must be the protection that the pages of `bytes` are meant to have.
    pub unsafe fn new(bytes: Range<usize>, access: c_int) -> io::Result<Self> {
        let pages = pages(bytes);
        // SAFETY: this only adds rights.
        unsafe { protect(&pages, access | PROT_READ | PROT_WRITE) }?;
        Ok(Self { pages, access })
    }

    /// Whether `address` is in its pages.
    pub fn contains(&self, address: usize) -> bool {
        self.pages.contains(&address)
    }

    /// Copies all the pages now, which is cheaper than a fault for each.
    pub fn prefault(&self) {
        let (start, bytes) = (self.pages.start as *mut _, self.pages.len());
        // SAFETY: the contents stay as they are. Linux before 5.14 refuses, which costs only time.
        let _ = unsafe { mm::madvise(start, bytes, Advice::LinuxPopulateWrite) };
    }
}

impl Drop for Writable {
    fn drop(&mut self) {
        // SAFETY: this restores the protection that the pages are meant to have.
        let _ = unsafe { protect(&self.pages, self.access) };
    }
}
