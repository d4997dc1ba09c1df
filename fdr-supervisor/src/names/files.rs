//! Finds the very file that a module or a sample's code was loaded from.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use fdr_elf::Elf;
use fdr_ring::{Holder, Ring};
use object::ReadCache;

use crate::procfs::{self, RingIdentity};

/// How many live processes are asked for a file that is not at its path.
const MAX_PROCESSES: usize = 16;

/// What the ring says of a file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Description {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    /// Nothing, or the end of its [`fdr_elf::Stamp`]: at least its size and time.
    pub stamp: Vec<u8>,
}

pub struct Found {
    pub file: File,
    /// Whether the program could read it too, so that its names may go into the ring.
    pub is_the_programs: bool,
}

impl Description {
    pub fn find(
        &self,
        ring: &Ring,
        identity: RingIdentity,
        holder: Option<Holder>,
    ) -> Option<Found> {
        let member = |pid, namespace| {
            let pid = procfs::live_thread(procfs::translate(pid, namespace)?);
            identity.is_among(&procfs::maps(pid).ok()?).then_some(pid)
        };
        let of_member = |path: String| {
            let (file, is_the_programs) = (self.open(path.into(), |_| true)?, true);
            Some(Found {
                file,
                is_the_programs,
            })
        };
        let by_path = |mut path: PathBuf| {
            path.as_mut_os_string().push(OsStr::from_bytes(&self.path));
            let is_root = rustix::process::geteuid().is_root();
            let is_public = |found: &Metadata| !is_root || found.mode() & 0o004 != 0;
            let file = self.open(path, |it| {
                is_public(it) || [0, it.uid()].contains(&identity.owner)
            })?;
            let is_the_programs = is_public(&file.metadata().ok()?);
            Some(Found {
                file,
                is_the_programs,
            })
        };
        let held = || {
            let Holder {
                pid,
                namespace,
                descriptor,
            } = holder?;
            of_member(format!("/proc/{}/fd/{descriptor}", member(pid, namespace)?))
        };
        // It may be in another mount namespace, or have been replaced since.
        let through_processes = || {
            let live = ring
                .threads()
                .filter(|it| it.is_live && it.owner.pid == it.owner.tid);
            let mut pids =
                (live.take(MAX_PROCESSES)).filter_map(|it| member(it.owner.pid, it.namespace));
            pids.find_map(|pid| {
                of_member(format!("/proc/{pid}/exe"))
                    .or_else(|| by_path(format!("/proc/{pid}/root").into()))
            })
        };
        (held()
            .or_else(|| by_path(PathBuf::new()))
            .or_else(through_processes))
        .or_else(|| of_member("/proc/self/exe".into()))
    }

    fn open(&self, path: PathBuf, is_permitted: impl Fn(&Metadata) -> bool) -> Option<File> {
        // Opening a device or a pipe may have effects, so the file is looked at first.
        let place = File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(&path)
            .ok()?;
        let found = place
            .metadata()
            .ok()
            .filter(|it| it.is_file() && is_permitted(it))?;
        let file = File::open(format!("/proc/thread-self/fd/{}", place.as_raw_fd()));
        let file = file
            .or_else(|_| {
                File::options()
                    .read(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(path)
            })
            .ok()?;
        let stamp = fdr_elf::stamp(&file.metadata().ok()?);
        // A copy on another device will do.
        let has_stamp = self.stamp.ends_with(stamp[2..].as_flattened());
        let is_same = stamp == fdr_elf::stamp(&found)
            && (has_stamp || !self.build_id.is_empty())
            && Elf::parse(&ReadCache::new(&file))?.build_id() == self.build_id;
        is_same.then_some(file)
    }
}

/// The kernel maps the whole file, whose section headers come last.
pub fn own_vdso() -> Option<&'static [u8]> {
    use object::NativeEndian as NE;
    use object::read::elf::FileHeader;
    // SAFETY: the auxiliary vector gives null or the file's header, and the file is never unmapped.
    unsafe {
        let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const fdr_elf::FileHeader;
        let header = start.as_ref()?;
        let table = usize::from(header.e_shnum(NE)) * usize::from(header.e_shentsize(NE));
        let length = header.e_shoff(NE) as usize + table;
        Some(std::slice::from_raw_parts(start.cast(), length))
    }
}
