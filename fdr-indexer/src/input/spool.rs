//! Collects any number of bytes in little memory.

use std::fs::File;
use std::io::{self, Seek, Write};

use super::bytes::Bytes;
use super::mapping::cannot_map;

const MAX_IN_MEMORY: usize = 4 << 20;

/// Bytes being collected: in memory at first, then in an unlinked temporary file.
#[derive(Debug, Default)]
pub(crate) struct Spool {
    file: Option<File>,
    /// What follows the file's content.
    buffer: Vec<u8>,
    len: u64,
}

impl Spool {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// How many bytes have been written.
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Everything that was written.
    pub(crate) fn finish(self) -> io::Result<Bytes> {
        self.finish_with_start(&[])
    }

    /// Everything that was written, with `start` in place of as many of the first bytes.
    pub(super) fn finish_with_start(mut self, start: &[u8]) -> io::Result<Bytes> {
        let Some(mut file) = self.file else {
            self.buffer[..start.len()].copy_from_slice(start);
            return Ok(self.buffer.into());
        };
        file.write_all(&self.buffer)
            .and_then(|()| file.rewind())
            .and_then(|()| file.write_all(start))
            .map_err(explain)?;
        Bytes::spooled(&file, self.len).map_err(|error| cannot_map(self.len, &error))
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        file.write_all(bytes)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() + bytes.len() > MAX_IN_MEMORY {
            self.spill(bytes).map_err(explain)?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    /// Nobody can read a spool before it is finished, so there is nothing to do.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn explain(error: io::Error) -> io::Error {
    let message = format!(
        "cannot keep a temporary file in {}: {error}; set TMPDIR to a folder with room",
        tempfile::env::temp_dir().display()
    );
    io::Error::new(error.kind(), message)
}
