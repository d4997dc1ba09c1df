//! The content of a file, mapped or in memory.

use std::fs::File;
use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io};

use memmap2::Mmap;

use super::mapped_file::{MappedFile, Watch};
use super::mapping::{keep_if_large, map};

/// Read-only bytes.
pub(crate) enum Bytes {
    File(Arc<MappedFile>),
    Spooled(Mmap, Option<File>),
    Owned(Vec<u8>),
}

impl Bytes {
    pub(super) fn spooled(file: &File, len: u64) -> io::Result<Self> {
        let mapping = map(file, len)?;
        let file = keep_if_large(file, &mapping);
        Ok(Self::Spooled(mapping, file))
    }

    pub(crate) fn watch(&self) -> Watch {
        match self {
            Self::File(file) => Watch(Some(Arc::clone(file))),
            _ => Watch::default(),
        }
    }

    fn file(&self) -> Option<&File> {
        match self {
            Self::File(mapped) => mapped.file.as_ref(),
            Self::Spooled(_, file) => file.as_ref(),
            Self::Owned(_) => None,
        }
    }

    pub(crate) fn has_file(&self) -> bool {
        self.file().is_some()
    }

    /// Some bytes from `offset` on, copied without a page fault, if the file is open.
    pub(crate) fn read_at<'b>(&self, offset: usize, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        match self.file() {
            #[cfg(unix)]
            Some(file) => {
                let length =
                    std::os::unix::fs::FileExt::read_at(file, buffer, offset as u64).ok()?;
                Some(&buffer[..length])
            }
            _ => None,
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned(bytes)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::File(file) => &file.mapping,
            Self::Spooled(mapping, _) => mapping,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
