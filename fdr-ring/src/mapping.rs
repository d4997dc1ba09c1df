//! The memory behind a ring: a memfd or a file, mapped shared.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

use crate::atomic::Word;

/// A shared mapping of a ring. Core dumps leave it out.
pub struct Mapping {
    map: MmapRaw,
}

/// A second mapping of a part of a ring, for a process that has closed the ring's descriptor.
pub struct Duplicate {
    start: *mut libc::c_void,
    bytes: usize,
}

// SAFETY: a mapping is valid on every thread of the process, and any of them may unmap it.
unsafe impl Send for Duplicate {}
// SAFETY: shared references reach the memory only as atomics.
unsafe impl Sync for Duplicate {}

impl Duplicate {
    /// Maps so many `words` of a ring's file, from the page that starts with `first` on. It is async-signal-safe.
    ///
    /// The words must be in the file, or reading them raises `SIGBUS`.
    pub fn from_page(first: &Word, words: usize) -> io::Result<Self> {
        let bytes = words.saturating_mul(8);
        let first = std::ptr::from_ref(first).cast_mut().cast();
        // SAFETY: with an old size of 0 the first mapping stays as it is, and the new one replaces nothing.
        let start = unsafe { mm::mremap(first, 0, bytes, MremapFlags::MAYMOVE) }?;
        Ok(Self { start, bytes })
    }

    /// The mapped memory.
    pub fn words(&self) -> &[Word] {
        // SAFETY: the mapping is page-aligned, `bytes` long, and lives as long as `self`. Any bits are a valid
        // atomic.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / size_of::<Word>()) }
    }
}

impl Drop for Duplicate {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no borrow of it is left.
        let _ = unsafe { mm::munmap(self.start, self.bytes) };
    }
}

/// The process's `RLIMIT_FSIZE`. Growing a file beyond it, even a memfd, raises a signal that kills the process.
pub fn file_size_limit() -> u64 {
    crate::os::soft_limit(libc::RLIMIT_FSIZE as _).unwrap_or(u64::MAX)
}

fn check_file_size(words: usize) -> io::Result<u64> {
    let bytes = words as u64 * 8;
    if bytes > file_size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(bytes)
}

impl Mapping {
    fn new(map: MmapRaw) -> Self {
        let _ = map.advise(memmap2::Advice::DontDump);
        Self { map }
    }

    /// Maps a new memfd, sealed at its size. Another process can open it for as long as the
    /// returned file is open.
    pub fn in_memory(words: usize) -> io::Result<(Self, File)> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create(c"fdr-ring", flags)?);
        file.set_len(check_file_size(words)?)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::of(&file)?, file))
    }

    /// Maps a new file whose blocks are all allocated, so that a full disk cannot raise `SIGBUS`.
    pub(crate) fn in_file(path: &Path, words: usize) -> io::Result<(Self, File)> {
        let bytes = check_file_size(words)?;
        // An exclusive creation follows no link.
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        let map = loop {
            // Unlike the system call, glibc's function also works on a file system without `fallocate`.
            // SAFETY: the call touches no memory.
            match unsafe { libc::posix_fallocate64(file.as_raw_fd(), 0, bytes as i64) } {
                0 => break MmapRaw::map_raw(&file),
                libc::EINTR => {}
                code => break Err(io::Error::from_raw_os_error(code)),
            }
        };
        if map.is_err() {
            let _ = fs::remove_file(path);
        }
        Ok((Self::new(map?), file))
    }

    /// Maps the first `words` of another process's ring, to record into it. The file must have as many.
    pub fn start_of(file: &File, words: usize) -> io::Result<Self> {
        let bytes = words.saturating_mul(8);
        MmapOptions::new().len(bytes).map_raw(file).map(Self::new)
    }

    /// Opens what should be a ring, but may be a pipe or a terminal.
    pub fn open(path: &Path) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
    }

    /// Maps an open ring, to write to it.
    pub fn of(file: &File) -> io::Result<Self> {
        MmapRaw::map_raw(file).map(Self::new)
    }

    /// Maps a ring for a snapshot. Its words must only be loaded, and only with relaxed ordering.
    pub fn read_only(file: &File) -> io::Result<Self> {
        MmapOptions::new().map_raw_read_only(file).map(Self::new)
    }

    /// The mapped memory.
    pub fn words(&self) -> &[Word] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`. Any bits are a valid
        // atomic, and atomics may change behind a shared reference.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / size_of::<Word>())
        }
    }

    /// Takes the page faults of some words now, so that recording threads do not. They may be in use.
    pub fn prefault(&self, words: Range<usize>, pause: &dyn Fn()) {
        // In pieces, since no other thread of the process can map memory meanwhile.
        const PIECE_WORDS: usize = 16 << 10;
        for start in words.clone().step_by(PIECE_WORDS) {
            pause();
            let piece = &self.words()[start..words.end.min(start + PIECE_WORDS)];
            if self
                .map
                .advise_range(memmap2::Advice::PopulateWrite, start * 8, piece.len() * 8)
                .is_err()
            {
                // Linux before 5.14.
                for word in piece.iter().step_by(512) {
                    word.fetch_add(0, std::sync::atomic::Ordering::Relaxed);
                }
            }
        }
    }

    /// Frees the memory but keeps the addresses valid, for a thread that is still in mid-record.
    pub fn retire(&self) {
        let flags = MapFlags::FIXED | MapFlags::PRIVATE | MapFlags::NORESERVE;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let (start, bytes) = (self.map.as_mut_ptr().cast(), self.map.len());
        // SAFETY: this replaces only our own mapping, whose users see atomics turn to zero.
        let _ = unsafe { mm::mmap_anonymous(start, bytes, access, flags) };
    }
}
