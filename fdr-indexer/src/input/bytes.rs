//! The content of a file, mapped or in memory.

use std::fs::File;
use std::ops::Deref;
use std::{fmt, io};

use memmap2::Mmap;

/// Read-only bytes.
pub(crate) enum Bytes {
    /// A large file stays open, for [`Self::read_at`].
    Mapped(Mmap, Option<File>),
    Owned(Vec<u8>),
}

impl Bytes {
    pub(super) fn map(file: &File) -> io::Result<Self> {
        const LARGE: usize = 8 << 20;
        let mapping = super::mapping::map(file)?;
        let file = file
            .try_clone()
            .ok()
            .filter(|_| cfg!(unix) && mapping.len() >= LARGE);
        Ok(Self::Mapped(mapping, file))
    }

    pub(crate) fn has_file(&self) -> bool {
        matches!(self, Self::Mapped(_, Some(_)))
    }

    /// Some bytes from `offset` on, copied without a page fault, if the file is open.
    pub(crate) fn read_at<'b>(&self, offset: usize, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        match self {
            #[cfg(unix)]
            Self::Mapped(_, Some(file)) => {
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
            Self::Mapped(mapping, _) => mapping,
            Self::Owned(bytes) => bytes,
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}
