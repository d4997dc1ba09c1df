//! Holds the blocks that a cut has to write anew.

use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use crate::blocks::BlockRef;
use crate::diagnostics::Error;
use crate::input::Spool;

/// A block of the narrowed log.
pub(super) enum Kept<'a> {
    Whole(&'a BlockRef),
    New {
        range: Range<usize>,
        source_offset: u64,
    },
}

/// A spool that the threads of a cut share.
pub(super) struct NewBlocks {
    pub name: Arc<str>,
    pub spool: Mutex<Spool>,
}

impl NewBlocks {
    /// Stores `block`, which was made from `source`.
    pub(super) fn add(&self, block: &[u8], source: &BlockRef) -> Result<Kept<'static>, Error> {
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        let start = spool.len() as usize;
        spool.write_all(block).map_err(|cause| Error::Spool {
            name: self.name.to_string(),
            cause,
        })?;
        Ok(Kept::New {
            range: start..start + block.len(),
            source_offset: source.info.offset,
        })
    }
}
