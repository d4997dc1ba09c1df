//! Keeps files of code open, so that their samples have names even if the program deletes them.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use super::files::{FileKey, ModuleFile};

/// Leaves descriptors free for writing logs.
const MAX_FILES: usize = 64;

/// Files that a recorded process has mapped, oldest first.
#[derive(Default)]
pub struct OpenFiles(VecDeque<File>);

impl OpenFiles {
    pub fn add(&mut self, file: &File) -> Option<()> {
        let inode = |file: &File| file.metadata().ok().map(|it| (it.dev(), it.ino()));
        let new = inode(file)?;
        if self.0.iter().all(|kept| inode(kept) != Some(new)) {
            self.0.push_back(file.try_clone().ok()?);
        }
        if self.0.len() > MAX_FILES {
            // Evicts a file that is not deleted first, since it can be opened again.
            let has_path = |file: &File| file.metadata().is_ok_and(|it| it.nlink() > 0);
            self.0.remove(self.0.iter().position(has_path).unwrap_or(0));
        }
        Some(())
    }

    pub fn find(&self, wanted: &FileKey) -> Option<ModuleFile> {
        // Opened anew, since a clone shares its position with a file that another thread may be reading.
        let file = self.0.iter().find_map(|file| wanted.reopen(file))?;
        Some(ModuleFile {
            file,
            program_can_read: false,
            root: None,
        })
    }
}
