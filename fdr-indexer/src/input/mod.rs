//! Turns a path or a reader into the bytes of an FDR log.
//!
//! A plain file is mapped; anything else is first copied to a [`Spool`]. Basic-mode and YAML logs are
//! then transcoded into FDR blocks, so that one reader serves every format.

mod basic;
mod bus_error;
mod bytes;
mod error;
mod identify;
mod mapped_file;
mod mapping;
mod prefetch;
mod spool;
mod stream;
#[cfg(test)]
mod tests;
mod transcode;
mod yaml;
mod yaml_record;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use fdr_format::Header;
use fdr_input::Compression;

pub use bus_error::catch_bus_errors;
pub(crate) use bytes::Bytes;
pub use error::InputError;
use mapped_file::MappedFile;
pub use mapped_file::Watch;
pub(crate) use prefetch::prefetch;
pub(crate) use spool::Spool;
use transcode::Transcoded;

use crate::{Warning, WarningKind};
use identify::{Identity, identify};

/// The format that a log's file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceFormat {
    /// XRay's binary FDR mode.
    Fdr,
    /// XRay's binary basic mode.
    Basic,
    /// The YAML that `llvm-xray convert` writes.
    Yaml,
}

/// A file that is known to be a log.
#[derive(Debug)]
pub(crate) struct Source {
    /// The file, decompressed.
    pub bytes: Bytes,
    pub format: SourceFormat,
    /// The header as the file has it or, if that is destroyed, one that fits the blocks. A YAML log's may
    /// have any version.
    pub header: Header,
    /// The records as FDR blocks, unless the file is FDR already.
    pub transcoded: Option<Transcoded>,
    pub warnings: Vec<Warning>,
}

impl Source {
    /// Opens a file, a FIFO or a device. `watch` is set as soon as a file is mapped, since a change to it
    /// explains any error.
    pub(crate) fn open(path: &Path, watch: &mut Watch) -> Result<Self, InputError> {
        if path.metadata()?.is_dir() {
            return Err(InputError::Folder);
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // Files that the kernel makes up claim to be empty, and some file systems cannot map.
        if let (true, len @ 1..) = (metadata.is_file(), metadata.len()) {
            match MappedFile::new(path, &file, metadata) {
                Ok(mapped) => {
                    let bytes = Bytes::File(Arc::new(mapped));
                    *watch = bytes.watch();
                    return Self::from_content(bytes);
                }
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                    return Err(cannot_map(len, &error).into());
                }
                Err(_) => {}
            }
        }
        Self::from_reader(file)
    }

    /// Reads to the end, unless the first bytes show that this is no log.
    pub(crate) fn from_reader(mut reader: impl Read) -> Result<Self, InputError> {
        let (bytes, warning) = stream::spool(&mut reader, stream::LIMITS)?;
        Self::from_plain(bytes, warning.into_iter().collect())
    }

    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Result<Self, InputError> {
        Self::from_content(bytes.into())
    }

    fn from_content(bytes: Bytes) -> Result<Self, InputError> {
        match Compression::detect(&bytes) {
            Some(_) => Self::from_reader(&*bytes),
            None => Self::from_plain(bytes, Vec::new()),
        }
    }

    fn from_plain(bytes: Bytes, mut warnings: Vec<Warning>) -> Result<Self, InputError> {
        let (format, header, transcoded) = match identify(&bytes)? {
            Identity::Fdr(header) => (SourceFormat::Fdr, header, None),
            Identity::FdrWithoutHeader { version } => {
                let message = format!(
                    "the header is destroyed, but FDR blocks follow; reading them as version \
                     {version}, with no tick rate"
                );
                warnings.push(Warning::new(WarningKind::SkippedBytes, Some(0), message));
                let header = identify::substitute_header(&bytes, version);
                (SourceFormat::Fdr, header, None)
            }
            Identity::Basic(header) => {
                let transcoded = basic::transcode(&bytes, &header, &mut warnings)?;
                (SourceFormat::Basic, header, Some(transcoded))
            }
            Identity::Yaml => {
                let (header, transcoded) = yaml::transcode(&bytes, &mut warnings)?;
                (SourceFormat::Yaml, header, Some(transcoded))
            }
        };
        Ok(Self {
            bytes,
            format,
            header,
            transcoded,
            warnings,
        })
    }
}

fn cannot_map(len: u64, error: &io::Error) -> io::Error {
    let message = format!(
        "cannot map {len} bytes: {error}; a log needs address space of its size, so see `ulimit -v`"
    );
    io::Error::new(error.kind(), message)
}

/// Adds a warning, or counts it if there already is one of its kind.
fn warn(warnings: &mut Vec<Warning>, kind: WarningKind, at: u64, message: impl FnOnce() -> String) {
    match warnings.iter_mut().find(|warning| warning.kind == kind) {
        Some(first) => first.count += 1,
        None => warnings.push(Warning::new(kind, Some(at), message())),
    }
}
