//! Writes a log to a path, where it appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Request, Summary};
use crate::mapping::file_size_limit;
use crate::ring::{MAGIC, Ring};

/// Fails if `path` is a ring file, which may be all that is left of a run.
pub fn spare_ring(path: &Path) -> io::Result<()> {
    let mut first = [0; size_of_val(&MAGIC)];
    let read = |first: &mut [u8]| File::open(path)?.read_exact(first);
    if path.is_file() && read(&mut first).is_ok() && first == MAGIC.to_ne_bytes() {
        let why = "it is a ring file, and may hold a run; choose another name, or remove it";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
    }
    Ok(())
}

pub fn write_file(ring: &Ring, request: &Request, path: &Path) -> io::Result<Summary> {
    let write = |file, room| {
        super::write(
            ring,
            request,
            &mut BufWriter::with_capacity(
                256 << 10,
                Limited {
                    file,
                    room,
                    allowed: request.max_bytes,
                },
            ),
        )
    };
    // A device or a pipe must not be replaced.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return write(File::options().write(true).open(path)?, u64::MAX);
    }
    // Nor must a link: the log goes where it leads.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    spare_ring(&path)?;
    let (file, temporary) = create_beside(&path)?;
    let result = write(file, file_size_limit())
        .and_then(|summary| fs::rename(&temporary, &path).map(|()| summary));
    if result.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    result
}

fn create_beside(path: &Path) -> io::Result<(File, PathBuf)> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let temporary = path.with_file_name(format!(".fdr-{}-{count}.tmp", std::process::id()));
        match File::create_new(&temporary) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return Ok((result?, temporary)),
        }
    }
}

/// Fails at the process's limit for a file's size, where the kernel would kill it.
struct Limited {
    file: File,
    room: u64,
    /// What the request allows.
    allowed: u64,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        if bytes.len() as u64 > self.allowed {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.file.write(bytes).inspect(|&written| {
            self.room -= written as u64;
            self.allowed -= written as u64;
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
