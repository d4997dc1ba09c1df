//! Identifies one version of one file.

use std::fs::Metadata;

/// A file's device, inode, size and modification time. It changes when the file is replaced or written to.
///
/// Rings store [its bytes](Self::as_bytes), so their layout is fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp([[u8; 8]; 5]);

impl Stamp {
    /// From the fields of `stat`, for callers that must not allocate. `modified` is seconds and nanoseconds.
    #[inline]
    pub fn new(device: u64, inode: u64, size: u64, modified: (i64, i64)) -> Self {
        Self([device, inode, size, modified.0 as u64, modified.1 as u64].map(u64::to_le_bytes))
    }

    /// The stamp of the file with this metadata.
    #[cfg(unix)]
    pub fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let modified = (file.mtime(), file.mtime_nsec());
        Self::new(file.dev(), file.ino(), file.size(), modified)
    }

    /// The stamp of the file with this metadata, without a device or an inode.
    #[cfg(not(unix))]
    pub fn of(file: &Metadata) -> Self {
        let modified =
            (file.modified().ok()).and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
        let modified = modified.unwrap_or_default();
        Self::new(
            0,
            0,
            file.len(),
            (modified.as_secs() as i64, modified.subsec_nanos().into()),
        )
    }

    /// The five fields, each a little-endian `u64`.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    /// Whether the `stored` bytes of a stamp have this size and time, as those of a copy on another device do.
    #[inline]
    pub fn has_size_and_time_of(&self, stored: &[u8]) -> bool {
        stored.ends_with(self.0[2..].as_flattened())
    }
}
