//! A file descriptor that the program may close and reuse. It is closed only if it still refers to the same file.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;

pub struct Descriptor {
    file: ManuallyDrop<File>,
    identity: Option<[u64; 2]>,
}

fn identity(file: &File) -> Option<[u64; 2]> {
    file.metadata().ok().map(|found| [found.dev(), found.ino()])
}

impl Descriptor {
    pub fn new(file: File) -> Self {
        Self {
            identity: identity(&file),
            file: ManuallyDrop::new(file),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.identity.is_some() && identity(&self.file) == self.identity {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
