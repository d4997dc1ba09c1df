//! The file that `-m` names: an instrumentation map, or a binary with the symbols of a stripped one.

use std::path::Path;

use fdr_indexer::Log;
use fdr_symbols::{CodeFile, InstrumentationMap, StrippedNames, Symbols};

use super::options::OpenOptions;
use crate::{Error, Result};

/// The sources of the names that logs lack. Without a file, debug folders still serve.
pub(super) struct MapFile<'a> {
    path: Option<&'a Path>,
    locations: bool,
    stripped: StrippedNames,
}

impl<'a> MapFile<'a> {
    pub fn new(path: Option<&'a Path>, options: OpenOptions<'_>) -> Self {
        Self {
            path,
            locations: options.locations,
            stripped: StrippedNames::new(path, options.debug_folders),
        }
    }

    /// Names the functions that were stripped when they were recorded, and says whether the file fits the log.
    pub fn name_stripped(&self, log: &mut Log) -> bool {
        log.name_stripped(&self.stripped)
    }

    /// Refuses a binary that is of another build than every log so far.
    pub fn check_build(&self) -> Result<()> {
        self.stripped.check().map_err(|cause| self.error(cause))
    }

    /// The file as a map. A binary needs no sleds if it `serves_otherwise`: for stacks, or for stripped functions.
    pub fn load(
        &self,
        serves_otherwise: impl FnOnce() -> bool,
    ) -> Result<Option<(InstrumentationMap, Symbols)>> {
        let Some(path) = self.path else {
            return Ok(None);
        };
        let map = match InstrumentationMap::load(path) {
            Err(_) if CodeFile::open(path).is_ok() && serves_otherwise() => Ok(None),
            loaded => loaded.map(Some),
        };
        self.check_build()?;
        Ok(map.map_err(|cause| self.error(cause))?.map(|map| {
            let symbols = match self.locations {
                true => map.symbols_with_locations(),
                false => map.symbols(),
            };
            (map, symbols)
        }))
    }

    fn error(&self, cause: fdr_symbols::Error) -> Error {
        let path = self.path.map(Path::to_owned).unwrap_or_default();
        Error::Map { path, cause }
    }
}
