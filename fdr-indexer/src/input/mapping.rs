//! Maps a file into memory. This is the crate's only `unsafe`.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::Mmap;

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is read-only, and sound as long as nobody changes or shortens the file. A spool is
    // unlinked, so nobody can. For a log this is the condition under which it may be opened: `fdr` and LLVM
    // write a log from start to end, and what they append lies outside the mapping.
    unsafe { Mmap::map(file) }
}
