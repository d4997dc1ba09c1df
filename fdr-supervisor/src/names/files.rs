//! Finds the exact file that a module or a sample's code was loaded from.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use fdr_elf::{Elf, Stamp};
use fdr_ring::{Holder, Ring};
use object::ReadCache;

use crate::procfs::{self, RingIdentity};

/// How many live processes are asked for a file that is not at its path.
const MAX_PROCESSES: usize = 16;

/// How the ring identifies a file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileKey {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    /// Nothing, or the end of its [`Stamp`]: at least its size and time.
    pub stamp: Vec<u8>,
}

/// An open file that matches a [`FileKey`].
pub struct ModuleFile {
    pub file: File,
    /// Whether the program could read it too, so that its names may go into the ring.
    pub program_can_read: bool,
    /// The root folder of the process through which it was found, which may be a container's.
    pub root: Option<String>,
}

/// Removes the ` (deleted)` that the kernel appends to the path of an unlinked file.
pub fn before_deletion(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// Only root can open a file that the program could not, so for other users every file counts as public.
fn has_public_mode(file: &Metadata) -> bool {
    !rustix::process::geteuid().is_root() || file.mode() & 0o004 != 0
}

/// Whether the program could read a file that the supervisor has opened under `root`, whichever user it has become.
pub fn is_public(file: &File, root: &str) -> bool {
    let is_searchable = |folder: &Path| {
        let folder = [root.as_bytes(), folder.as_os_str().as_bytes()].concat();
        std::fs::metadata(OsStr::from_bytes(&folder)).is_ok_and(|it| it.mode() & 0o001 != 0)
    };
    let real_path = || std::fs::read_link(format!("/proc/thread-self/fd/{}", file.as_raw_fd()));
    !rustix::process::geteuid().is_root()
        || file.metadata().is_ok_and(|it| has_public_mode(&it))
            && real_path().is_ok_and(|path| path.ancestors().skip(1).all(is_searchable))
}

/// Whether a path that the program has chosen may lead the supervisor to this file.
pub fn may_read(file: &Metadata, identity: RingIdentity) -> bool {
    has_public_mode(file) || [0, file.uid()].contains(&identity.owner)
}

/// Opens `path` if it is a regular file that `is_permitted`.
pub fn open_regular(path: &Path, is_permitted: impl Fn(&Metadata) -> bool) -> Option<File> {
    let open = |flags| File::options().read(true).custom_flags(flags).open(path);
    // Opening a device or a pipe may have effects, so the file is checked through `O_PATH` first.
    let handle = open(libc::O_PATH).ok()?;
    let found = (handle.metadata().ok()).filter(|it| it.is_file() && is_permitted(it))?;
    let file = File::open(format!("/proc/thread-self/fd/{}", handle.as_raw_fd()));
    let file = file.or_else(|_| open(libc::O_NONBLOCK)).ok()?;
    (Stamp::of(&file.metadata().ok()?) == Stamp::of(&found)).then_some(file)
}

impl FileKey {
    /// Tries the descriptor of the process that holds the file, its path, the live processes' executables and roots,
    /// and this process's executable.
    pub fn find(
        &self,
        ring: &Ring,
        identity: RingIdentity,
        holder: Option<Holder>,
    ) -> Option<ModuleFile> {
        let recorded_pid = |pid, namespace| {
            let pid = procfs::live_thread(procfs::translate(pid, namespace)?);
            identity.is_among(&procfs::maps(pid).ok()?).then_some(pid)
        };
        let through_proc_link = |process: &str, link: &str| {
            Some(ModuleFile {
                file: self.open(format!("/proc/{process}/{link}").as_ref(), |_| true)?,
                program_can_read: true,
                root: Some(format!("/proc/{process}/root")),
            })
        };
        let by_path = |root: Option<String>| {
            let path = [root.as_deref().unwrap_or_default().as_bytes(), &self.path].concat();
            let file = self.open(OsStr::from_bytes(&path).as_ref(), |it| {
                may_read(it, identity)
            })?;
            Some(ModuleFile {
                program_can_read: is_public(&file, root.as_deref().unwrap_or_default()),
                file,
                root,
            })
        };
        let held = || {
            let Holder {
                pid,
                namespace,
                descriptor,
            } = holder?;
            through_proc_link(
                &recorded_pid(pid, namespace)?.to_string(),
                &format!("fd/{descriptor}"),
            )
        };
        // It may be in another mount namespace, or have been replaced since.
        let through_processes = || {
            let live = ring
                .threads()
                .filter(|it| it.is_live && it.owner.pid == it.owner.tid);
            let mut pids = (live.take(MAX_PROCESSES))
                .filter_map(|it| recorded_pid(it.owner.pid, it.namespace));
            pids.find_map(|pid| {
                through_proc_link(&pid.to_string(), "exe")
                    .or_else(|| by_path(Some(format!("/proc/{pid}/root"))))
            })
        };
        (held().or_else(|| by_path(None)).or_else(through_processes))
            .or_else(|| through_proc_link("self", "exe"))
    }

    fn open(&self, path: &Path, is_permitted: impl Fn(&Metadata) -> bool) -> Option<File> {
        open_regular(path, is_permitted).filter(|file| self.matches(file))
    }

    /// Opens `file` once more, if it matches this key.
    pub fn reopen(&self, file: &File) -> Option<File> {
        self.open(
            format!("/proc/thread-self/fd/{}", file.as_raw_fd()).as_ref(),
            |_| true,
        )
    }

    fn matches(&self, file: &File) -> bool {
        // A copy on another device will do.
        let has_stamp =
            (file.metadata()).is_ok_and(|it| Stamp::of(&it).has_size_and_time_of(&self.stamp));
        (has_stamp || !self.build_id.is_empty())
            && Elf::parse(&ReadCache::new(file)).is_some_and(|it| it.build_id() == self.build_id)
    }
}

/// This process's vDSO, as an ELF file.
pub fn own_vdso() -> Option<&'static [u8]> {
    use object::NativeEndian as NE;
    use object::read::elf::FileHeader;
    // SAFETY: `AT_SYSINFO_EHDR` is null or points to the vDSO's ELF header. The kernel maps that image, up to the end
    // of its section headers, read-only for the life of the process.
    unsafe {
        let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const fdr_elf::FileHeader;
        let header = start.as_ref()?;
        let table = usize::from(header.e_shnum(NE)) * usize::from(header.e_shentsize(NE));
        let length = header.e_shoff(NE) as usize + table;
        Some(std::slice::from_raw_parts(start.cast(), length))
    }
}
