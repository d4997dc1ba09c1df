//! What a query needs of its logs.

use std::path::{Path, PathBuf};

/// What a query reads of a log.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reads {
    /// Calls alone.
    #[default]
    Calls,
    /// Calls, and the samples and phases of their time, on whichever thread.
    CallsInContext,
    /// Calls, or else samples.
    CallsOrSamples,
    /// Samples or phases. The query itself says so if there are none.
    SideRecords,
}

/// How a query wants its logs opened.
#[derive(Clone, Copy, Default)]
pub struct OpenOptions<'a> {
    /// Reads the map's DWARF too, which takes longer.
    pub locations: bool,
    /// Leaves names mangled.
    pub mangled: bool,
    /// For anything but calls alone, `-m` needs no sleds.
    pub reads: Reads,
    /// A map for each of the first logs, in place of `-m`.
    pub own_maps: &'a [Option<&'a Path>],
    /// Folders with a `.build-id` tree, for the names of stripped functions.
    pub debug_folders: &'a [PathBuf],
    /// The logs are compared and not added up, so each keeps what it has in common with another.
    pub compares: bool,
}

impl Reads {
    /// The options of a query that also takes `--debug-dir`.
    pub fn with_debug_folders(self, debug_folders: &[PathBuf]) -> OpenOptions<'_> {
        OpenOptions {
            debug_folders,
            ..self.into()
        }
    }
}

impl From<Reads> for OpenOptions<'_> {
    fn from(reads: Reads) -> Self {
        Self {
            reads,
            ..Self::default()
        }
    }
}
