//! Keeps a log's numbered snapshots within a disk budget, by deleting the oldest.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::previous_runs::{self, Found, LATEST, may_delete};

/// Tells a file from another that later has its name.
#[derive(PartialEq)]
struct Identity {
    inode: u64,
    bytes: u64,
    modified: SystemTime,
}

impl Identity {
    /// A link is never ours, wherever it leads.
    fn of(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            inode: found.ino(),
            bytes: found.len(),
            modified: found.modified().ok()?,
        })
    }
}

pub struct Rotation {
    budget: u64,
    /// Oldest first. Nothing else is ever deleted.
    files: VecDeque<(PathBuf, Identity)>,
    /// The bytes of `files`.
    used: u64,
    deleted: u64,
}

impl Rotation {
    /// Takes over the snapshots and crash logs that earlier runs left beside `log`, but for the last crash log.
    /// Returns the highest number too.
    pub fn resume(log: &Path, budget: u64) -> (Self, u64) {
        let mut rotation = Self {
            budget,
            files: VecDeque::new(),
            used: 0,
            deleted: 0,
        };
        let (mut snapshots, mut crashes): (Vec<_>, Vec<_>) =
            (previous_runs::find(log).into_iter()).partition(|found| found.number.is_some());
        snapshots.sort_by_key(|it| (it.generation.is_none(), it.generation, it.number));
        let highest = snapshots.iter().filter_map(|found| found.number).max();
        crashes.retain(|it| it.generation.is_some_and(|it| it != LATEST));
        // One that takes most of the budget must not cost all the snapshots before it.
        let is_large = |found: &Found| found.bytes > budget / 2;
        crashes.sort_by_key(|it| (!is_large(it), it.generation));
        let modified = |found: &Found| Identity::of(&found.path).map(|it| it.modified);
        let mut crashes = crashes.into_iter().peekable();
        for snapshot in snapshots {
            let goes_first = |it: &Found| is_large(it) || modified(it) < modified(&snapshot);
            while let Some(crash) = crashes.next_if(goes_first) {
                rotation.add(crash.path);
            }
            rotation.add(snapshot.path);
        }
        crashes.for_each(|crash| rotation.add(crash.path));
        // The budget may have been lowered. A failure is told when it stops a snapshot.
        let _ = rotation.make_room(0);
        (rotation, highest.unwrap_or(0))
    }

    pub fn add(&mut self, path: PathBuf) {
        if let Some(identity) = Identity::of(&path) {
            self.used += identity.bytes;
            self.files.push_back((path, identity));
        }
    }

    /// Stops counting the files that somebody has removed or replaced.
    pub fn refresh(&mut self) {
        self.files.retain_mut(|(path, identity)| {
            Identity::of(path).is_some_and(|now| {
                // It may only have been touched.
                let is_ours = now == *identity || may_delete(path);
                *identity = now;
                is_ours
            })
        });
        self.used = self.files.iter().map(|(_, identity)| identity.bytes).sum();
    }

    /// Deletes snapshots until a new one of `bytes` fits.
    ///
    /// Its size is known only once it is written. It gets half of the budget at most, so that one
    /// which can never fit does not cost all the others.
    pub fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > self.budget / 2 {
            let why =
                "it needs more than half of the disk budget; raise that, or use a smaller ring";
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        while self.used > self.budget - bytes
            && let Some((path, identity)) = self.files.front()
        {
            if Identity::of(path).as_ref() == Some(identity) && may_delete(path) {
                match fs::remove_file(path) {
                    Ok(()) => self.deleted += 1,
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => {
                        let why = format!("cannot delete {}: {error}", path.display());
                        return Err(io::Error::other(why));
                    }
                }
            }
            self.used -= identity.bytes;
            self.files.pop_front();
        }
        Ok(())
    }

    /// How many snapshots there are.
    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// How many it has deleted.
    pub fn deleted(&self) -> u64 {
        self.deleted
    }
}
