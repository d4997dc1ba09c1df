//! Turns addresses in a binary into functions, lines and inlined frames.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::code::Code;
use crate::elf;
use crate::error::Error;
use crate::stamped_file::StampedFile;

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
        if file.read_exact(&mut magic).is_err() || magic != object::elf::ELFMAG {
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

    /// Says how its build id differs from `build_id`, which the module `file_name` had when it was recorded.
    pub fn describe_mismatch(&self, file_name: &str, build_id: &[u8]) -> String {
        let [own, recorded] = [&self.build_id, build_id].map(|id| match id {
            [] => "no build id".to_owned(),
            _ => format!("build id {}", fdr_elf::hex(id)),
        });
        format!("it has {own}, but the recorded {file_name} had {recorded}")
    }

    /// Its symbols, with those of its debug file. There are none if it was written over since it was opened.
    pub(crate) fn functions(&self, folders: &[PathBuf]) -> elf::Functions {
        let read =
            |file: &_| elf::functions(&elf::data(Arc::clone(file)), &self.path, folders).ok();
        self.file.read(read).flatten().unwrap_or_default()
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
