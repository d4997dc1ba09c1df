//! The bytes that blocks lie in.

use std::sync::Arc;

use fdr_format::Header;

use crate::diagnostics::{Progress, WarningSet};
use crate::input::Bytes;

/// Where a [`BlockStore`]'s bytes came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    /// They are the file's, so their offsets mean something to the user.
    File,
    /// They were made from a log in another format.
    Transcoded,
    /// They were copied out of blocks whose problems have been reported already.
    Cut,
}

/// Bytes that hold FDR blocks.
pub(crate) struct BlockStore {
    pub name: Arc<str>,
    pub bytes: Bytes,
    pub header: Header,
    pub provenance: Provenance,
    pub warnings: Arc<WarningSet>,
    pub progress: Progress,
}
