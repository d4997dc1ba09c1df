//! Another process's ring, live or dead, mapped for reading.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use fdr_ring::Ring;
use fdr_ring::mapping::Mapping;
use fdr_ring::snapshot::{self, Request, Summary};

use crate::Names;

/// A ring that is mapped read-only.
pub struct RingFile {
    file: File,
    mapping: Mapping,
}

impl RingFile {
    /// Opens a ring file, or a memfd through `/proc/PID/fd`. The file must not shrink while open.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe must not wait for its other end.
        let file = (File::options().read(true).custom_flags(libc::O_NONBLOCK)).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "it is not a regular file",
            ));
        }
        let mapping = Mapping::read_only(&file)?;
        let opened = Self { file, mapping };
        opened.ring()?;
        Ok(opened)
    }

    fn ring(&self) -> io::Result<Ring<'_>> {
        Ring::open(self.mapping.words())
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    /// Writes a log of the ring to `out`. Names that the ring lacks are looked up in the modules' files.
    pub fn snapshot_to(&self, reason: &str, mut out: impl Write) -> io::Result<Summary> {
        let ring = self.ring()?;
        snapshot::write(
            &ring,
            &Request::new(reason, &Names::new(ring, &self.file)?),
            &mut out,
        )
    }
}
