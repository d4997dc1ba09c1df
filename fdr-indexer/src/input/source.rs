//! Opens a file or a stream, and finds out what kind of log it holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use fdr_format::Header;
use fdr_input::Compression;

use super::bytes::Bytes;
use super::identify::{self, Detected, identify};
use super::mapped_file::{MappedFile, Watch};
use super::mapping::cannot_map;
use super::stream;
use super::transcode::{Transcoded, basic, yaml};
use crate::diagnostics::{InputError, Warning, WarningKind};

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
            Detected::Fdr(header) => (SourceFormat::Fdr, header, None),
            Detected::FdrWithoutHeader { version } => {
                let message = format!(
                    "the header is destroyed, but FDR blocks follow; reading them as version \
                     {version}, with no tick rate"
                );
                warnings.push(Warning::new(WarningKind::SkippedBytes, Some(0), message));
                let header = identify::substitute_header(&bytes, version);
                (SourceFormat::Fdr, header, None)
            }
            Detected::Basic(header) => {
                let transcoded = basic::transcode(&bytes, &header, &mut warnings)?;
                (SourceFormat::Basic, header, Some(transcoded))
            }
            Detected::Yaml => {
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
