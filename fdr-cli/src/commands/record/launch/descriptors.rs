//! The descriptors that `fdr` inherited are the program's. A copy in the supervisor would keep a socket
//! listening, a lock held or a pipe open after the program has closed it.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fdr_supervisor::procfs;

/// How far to look without `/proc`.
const MAX_PROBED: RawFd = 1024;

/// The descriptors that an `exec` passes on, but for standard error, where the summary goes.
pub struct Inherited(Vec<RawFd>);

impl Inherited {
    pub fn list() -> Self {
        let is_passed_on = |&it: &RawFd| flags(it) & libc::FD_CLOEXEC == 0;
        let descriptors = open().filter(is_passed_on);
        Self(
            descriptors
                .filter(|&it| it != libc::STDERR_FILENO)
                .collect(),
        )
    }

    /// Points them at `/dev/null`. Those of the file `log` stay, since its name may be `/dev/fd/3`.
    pub fn release(self, log: &Path) {
        let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
            return;
        };
        let identify = |path: &Path| {
            let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((file.dev(), file.ino()))
        };
        let log = identify(log);
        for descriptor in self.0 {
            if log.is_none() || log != identify(format!("/proc/self/fd/{descriptor}").as_ref()) {
                // SAFETY: nothing in this process owns an inherited descriptor, and its number stays taken.
                unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
            }
        }
    }
}

/// This process's open descriptors.
pub fn open() -> impl Iterator<Item = RawFd> {
    let mut listed: Vec<_> = procfs::numbered("/proc/self/fd").collect();
    if listed.is_empty() {
        listed.extend(0..MAX_PROBED);
    }
    listed.into_iter().filter(|&it| flags(it) != -1)
}

fn flags(descriptor: RawFd) -> libc::c_int {
    // SAFETY: this request changes nothing, and fails for a number that is not open.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) }
}
