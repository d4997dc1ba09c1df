//! Tells whether a binary or map was written to while it was read.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use fdr_elf::Stamp;

fn stamp(file: &File) -> io::Result<Stamp> {
    Ok(Stamp::of(&file.metadata()?))
}

/// An open file that should stay as it is.
#[derive(Debug)]
pub(crate) struct StampedFile {
    /// Locked, because readers share its position.
    file: Mutex<Arc<File>>,
    opened: Stamp,
}

impl StampedFile {
    pub(crate) fn new(file: impl Into<Arc<File>>) -> io::Result<Self> {
        let file = file.into();
        Ok(Self {
            opened: stamp(&file)?,
            file: Mutex::new(file),
        })
    }

    /// What `read` gives, unless the file has changed by then.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Arc<File>) -> T) -> Option<T> {
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let result = read(&file);
        (stamp(&file).ok()? == self.opened).then_some(result)
    }
}
