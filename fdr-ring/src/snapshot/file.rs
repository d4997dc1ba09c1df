//! Writes a log to a path, where it appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{AtFlags, CWD, linkat};

use super::{Request, Summary};
use crate::mapping::file_size_limit;
use crate::ring::{MAGIC, Ring};

/// Fails if `path` is a ring file, which may be all that is left of a run.
pub fn refuse_ring_file(path: &Path) -> io::Result<()> {
    let mut first = [0; size_of_val(&MAGIC)];
    let read = |first: &mut [u8]| File::open(path)?.read_exact(first);
    if path.is_file() && read(&mut first).is_ok() && first == MAGIC.to_ne_bytes() {
        let why = "it is a ring file, and may hold a run; choose another name, or remove it";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
    }
    Ok(())
}

/// Writes a log of the ring to `path`, where it appears whole or not at all.
pub fn write_file(ring: &Ring, request: &Request, path: &Path) -> io::Result<Summary> {
    write_file_making_room(ring, request, path, &mut |_| Ok(()))
}

/// Asks `make_room` before the file grows, with the size that it is about to have.
pub fn write_file_making_room(
    ring: &Ring,
    request: &Request,
    path: &Path,
    make_room: &mut dyn FnMut(u64) -> io::Result<()>,
) -> io::Result<Summary> {
    write_whole(path, |file, room| {
        super::write(
            ring,
            request,
            &mut BufWriter::with_capacity(
                256 << 10,
                Limited {
                    file,
                    room,
                    allowed: request.max_bytes,
                    written: 0,
                    make_room,
                },
            ),
        )
    })
}

/// Has `write` fill a file that then replaces `path`. It is told how many bytes the process may write to it.
pub fn write_whole<T>(
    path: &Path,
    write: impl FnOnce(&File, u64) -> io::Result<T>,
) -> io::Result<T> {
    // A device or a pipe must not be replaced.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return write(&File::options().write(true).open(path)?, u64::MAX);
    }
    // Nor must a link: the log goes where it leads.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    refuse_ring_file(&path)?;
    let (temporary, written) = if let Some(file) = create_unnamed(&path) {
        let summary = write(&file, file_size_limit())?;
        let ((), temporary) = name_beside(&path, |name| link(&file, name))?;
        (temporary, Ok(summary))
    } else {
        let (file, temporary) = name_beside(&path, |name| File::create_new(name))?;
        (temporary, write(&file, file_size_limit()))
    };
    let result = written.and_then(|summary| fs::rename(&temporary, &path).map(|()| summary));
    if result.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    result
}

/// A file in the folder of `path` of which a kill leaves nothing, if the system has such files.
fn create_unnamed(path: &Path) -> Option<File> {
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_TMPFILE);
    let file = options.open(path.with_file_name(".")).ok()?;
    path_of(&file).exists().then_some(file)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    let flags = AtFlags::SYMLINK_FOLLOW;
    Ok(linkat(CWD, path_of(file), CWD, name, flags)?)
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}

/// Has `create` make a file under a free temporary name.
fn name_beside<T>(
    path: &Path,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(T, PathBuf)> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let temporary = path.with_file_name(format!(".fdr-{}-{count}.tmp", std::process::id()));
        match create(&temporary) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return Ok((result?, temporary)),
        }
    }
}

/// Fails at the process's limit for a file's size, where the kernel would kill it.
struct Limited<'a> {
    file: &'a File,
    room: u64,
    /// What the request allows.
    allowed: u64,
    written: u64,
    make_room: &'a mut dyn FnMut(u64) -> io::Result<()>,
}

impl Write for Limited<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        if bytes.len() as u64 > self.allowed {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        (self.make_room)(self.written + bytes.len() as u64)?;
        self.file.write(bytes).inspect(|&written| {
            self.written += written as u64;
            self.room -= written as u64;
            self.allowed -= written as u64;
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
