//! Maps a file into memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{Mmap, MmapOptions};

pub(super) fn map(file: &File, len: u64) -> io::Result<Mmap> {
    let len = usize::try_from(len).or(Err(io::ErrorKind::OutOfMemory))?;
    // SAFETY: the mapped bytes must not change while they are borrowed. A spool is unlinked, so no other
    // process can write to it. `fdr` and LLVM only append to a log, which leaves the mapped bytes alone.
    // If something else changes a log, the readers still check every index, and `Watch` reports the change.
    unsafe { MmapOptions::new().len(len).map(file) }
}

/// Says that a log needs address space.
pub(super) fn cannot_map(len: u64, error: &io::Error) -> io::Error {
    let message = format!(
        "cannot map {len} bytes: {error}; a log needs address space of its size, so see `ulimit -v`"
    );
    io::Error::new(error.kind(), message)
}

/// A large file stays open, for reads that cause no page fault.
pub(super) fn keep_if_large(file: &File, mapping: &Mmap) -> Option<File> {
    const LARGE: usize = 8 << 20;
    (cfg!(unix) && mapping.len() >= LARGE).then(|| file.try_clone().ok())?
}
