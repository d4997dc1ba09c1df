//! A user's file in memory, and whether it still holds what it held when it was opened.

use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use memmap2::Mmap;
use rustc_hash::FxBuildHasher;

use super::bus_error::Registration;
use super::mapping::{keep_if_large, map};
use crate::diagnostics::Error;

/// How much is compared at the start, in the middle and at the end.
const SAMPLE_LEN: usize = 1024;
/// An append changes the file's time before it changes its length.
const APPEND_TIME: Duration = Duration::from_millis(50);

/// Tells whether a log's file has changed. It keeps the file mapped, but none of the log's index.
#[derive(Clone, Default)]
pub struct Watch(pub(crate) Option<Arc<MappedFile>>);

impl Watch {
    /// Fails if the file was cut short or written over since it was opened. Whatever was read from it is then invalid.
    ///
    /// A file may grow, and be renamed, removed, or replaced by a rename: the log stays what it was.
    pub fn check(&self) -> Result<(), Error> {
        let Some(file) = &self.0 else { return Ok(()) };
        if file.change.get().is_none()
            && let Some(cause) = file.look_for_change()
        {
            file.change.get_or_init(|| cause);
        }
        file.change.get().map_or(Ok(()), |&cause| {
            Err(Error::Changed {
                name: file.name.clone(),
                cause: cause.to_owned(),
            })
        })
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.as_ref().map(|file| &file.name);
        f.debug_tuple("Watch").field(&name).finish()
    }
}

pub(crate) struct MappedFile {
    /// Before the mapping, so that it is dropped first.
    registration: Registration,
    pub mapping: Mmap,
    /// Only a large file stays open, since there may be thousands of small ones.
    pub file: Option<File>,
    name: String,
    path: PathBuf,
    opened: Metadata,
    samples: u64,
    change: OnceLock<&'static str>,
}

impl MappedFile {
    /// `opened` is what `file` said before anything was read from it.
    pub(super) fn new(path: &Path, file: &File, opened: Metadata) -> io::Result<Self> {
        let mapping = map(file, opened.len())?;
        let registration = Registration::of(&mapping);
        Ok(Self {
            registration,
            samples: samples(&mapping),
            file: keep_if_large(file, &mapping),
            mapping,
            name: path.to_string_lossy().into_owned(),
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            opened,
            change: OnceLock::new(),
        })
    }

    /// `None` if the path leads to another file now.
    fn metadata(&self) -> Option<Metadata> {
        if let Some(file) = &self.file {
            return file.metadata().ok();
        }
        let found = self.path.metadata().ok();
        found.filter(|found| identity(found) == identity(&self.opened))
    }

    fn look_for_change(&self) -> Option<&'static str> {
        let is_written_over = |now: &Metadata| {
            now.len() == self.opened.len() && now.modified().ok() != self.opened.modified().ok()
        };
        let mut now = self.metadata();
        if now.as_ref().is_some_and(is_written_over) {
            std::thread::sleep(APPEND_TIME);
            now = self.metadata().or(now);
        }
        if now
            .as_ref()
            .is_some_and(|now| now.len() < self.opened.len())
        {
            return Some("it was cut short");
        }
        // The time of a file that has grown tells nothing about its old part.
        let differs =
            now.as_ref().is_some_and(is_written_over) || samples(&self.mapping) != self.samples;
        if self.registration.has_faulted() {
            return Some("it was cut short, or its disk failed");
        }
        differs.then_some("it was written over")
    }
}

fn samples(bytes: &[u8]) -> u64 {
    let len = SAMPLE_LEN.min(bytes.len());
    let last = bytes.len() - len;
    FxBuildHasher.hash_one([0, last / 2, last].map(|start| &bytes[start..start + len]))
}

#[cfg(unix)]
fn identity(file: &Metadata) -> impl Eq {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> impl Eq {
    file.created().ok()
}
