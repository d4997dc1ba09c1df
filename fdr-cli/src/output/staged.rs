//! A file that takes its name only when it is complete.
//!
//! On Linux it has no name at all until then, so that even `SIGKILL` leaves nothing behind. Where
//! the system or the file system cannot do that, it has a hidden name beside its target.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

use crate::guard::Guard;

/// A file that is to become `target`. Dropping it leaves `target` as it was.
pub struct Staged {
    target: PathBuf,
    hidden_name: Option<TempPath>,
}

impl Staged {
    /// Makes the file that will become `path`, or what `path` links to.
    pub fn create(path: &Path, guard: &Guard) -> io::Result<(File, Self)> {
        // A rename would replace even a file that may not be written, and this finds link loops.
        let permissions = match File::options().write(true).open(path) {
            Ok(old) => Some(old.metadata()?.permissions()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut target = path.to_owned();
        while let Ok(link) = fs::read_link(&target) {
            target = folder_of(&target).join(link);
        }
        let mut pending = guard.output.hold();
        let (file, hidden_name) = match unnamed::create(folder_of(&target)) {
            Some(file) => (file, None),
            None => {
                let (file, name) = beside(&target, |name| File::create_new(name))?.into_parts();
                (file, Some(name))
            }
        };
        pending.hidden_file = hidden_name.as_deref().map(Path::to_owned);
        pending.outcome = Some(format!("{} was not written", path.display()));
        drop(pending);
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok((
            file,
            Self {
                target,
                hidden_name,
            },
        ))
    }

    /// Gives `file` its name, in one step.
    pub fn publish(self, file: &File, guard: &Guard) -> io::Result<()> {
        // NFS, which has no unnamed files, may tell of a full disk only now.
        if self.hidden_name.is_some() {
            file.sync_data()?;
        }
        guard.exit_if_interrupted();
        let mut pending = guard.output.hold();
        let hidden_name = match self.hidden_name {
            Some(name) => name,
            // A link cannot replace a file, and a rename can.
            None => beside(&self.target, |name| unnamed::link(file, name))?.into_temp_path(),
        };
        hidden_name.persist(&self.target)?;
        (pending.outcome, pending.hidden_file) = (None, None);
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// Calls `make` with a free, hidden name in the folder of `target`.
fn beside<T>(target: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    Builder::new()
        .prefix(".fdr-")
        .make_in(folder_of(target), make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::{File, Path, PathBuf, io};

    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from(0o666)).ok()?);
        proc_path(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(
            CWD,
            proc_path(file),
            CWD,
            name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }

    fn proc_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
