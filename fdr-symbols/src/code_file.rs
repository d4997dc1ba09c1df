//! Turns addresses in a binary into functions, lines and inlined frames.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::stamp::StampedFile;
use crate::{Error, elf};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Line {
    /// The file's path.
    pub file: Arc<str>,
    /// Counted from 1, or 0 if unknown.
    pub number: u32,
}

/// One of the functions that an address lies in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// Perhaps mangled.
    pub name: Option<String>,
    /// The line of the address or, in an outer function, of the inlined call.
    pub line: Option<Line>,
    /// Where the function is defined, which tells it from others of its name.
    #[doc(hidden)]
    pub definition: Option<Line>,
}

/// What a binary says about an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Code {
    /// The ELF symbol that covers it.
    pub symbol: Option<String>,
    /// From DWARF, innermost first: each was inlined into the next.
    pub scopes: Vec<Scope>,
}

/// An ELF executable, a shared library or the separate debug file of one. It needs no sleds.
pub struct CodeFile {
    path: PathBuf,
    file: StampedFile,
    build_id: Vec<u8>,
}

impl CodeFile {
    /// Reads the file's headers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        // Asked first, because opening a FIFO would wait for its other end.
        if !path.metadata()?.is_file() {
            return Err(Error::NotElf);
        }
        let mut file = File::open(path)?;
        let mut magic = [0; 4];
        if file.read_exact(&mut magic).is_err() || magic != *b"\x7fELF" {
            return Err(Error::NotElf);
        }
        let file = StampedFile::new(file)?;
        let build_id = file.read(|file| elf::build_id(&elf::data(Arc::clone(file))));
        Ok(Self {
            path: path.to_owned(),
            build_id: build_id.ok_or(Error::Changed)??,
            file,
        })
    }

    /// The debug file of this build, under `.build-id` in one of `folders` or in `/usr/lib/debug`.
    pub fn of_build(build_id: &[u8], folders: &[PathBuf]) -> Option<Self> {
        let path = elf::debug_file::by_build_id(build_id, folders)?;
        Self::open(path)
            .ok()
            .filter(|file| file.build_id == build_id)
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    /// The symbol of the function that starts at each of `addresses`, if one does at all of them.
    pub(crate) fn functions_starting_at(&self, addresses: &[u64]) -> Option<Vec<String>> {
        self.file.read(|file| {
            elf::functions_starting_at(&elf::data(Arc::clone(file)), &self.path, addresses)
        })?
    }

    pub(crate) fn defines_any(&self, symbols: &HashSet<&str>) -> bool {
        let found =
            (self.file).read(|file| elf::defines_any(&elf::data(Arc::clone(file)), symbols));
        found == Some(Some(true))
    }

    /// Looks up each of `addresses`, which are as the file has them. Every call parses the DWARF anew.
    ///
    /// If the file has no DWARF, a separate debug file serves: one found as by [`Self::of_build`], or
    /// through the file's debug link. A file that was written over since it was opened knows no address.
    pub fn look_up(&self, addresses: &[u64], folders: &[PathBuf]) -> Vec<Code> {
        let found = self.file.read(|file| {
            elf::look_up(&elf::data(Arc::clone(file)), &self.path, folders, addresses).ok()
        });
        found
            .flatten()
            .unwrap_or_else(|| vec![Code::default(); addresses.len()])
    }
}

impl std::fmt::Debug for CodeFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("CodeFile").field(&self.path).finish()
    }
}
