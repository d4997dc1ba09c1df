//! Opens and reads the very file that a process has mapped, and never another that has taken its place.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fdr_elf::{Elf, Stamp};
use object::ReadCache;

use super::records::Map;
use crate::names::before_deletion;

/// Further files are opened again when they are needed, so that descriptors remain for logs.
const MAX_OPEN_FILES: usize = 256;
/// How many of a process's descriptors are searched for a file that has no path.
const MAX_DESCRIPTORS: usize = 1024;

pub enum Source {
    Memory(&'static [u8]),
    File {
        open_file: Option<(File, Rc<()>)>,
        path: Vec<u8>,
        status: Box<Metadata>,
    },
}

/// An overlay's `stat` may differ from the kernel's record in the device, and in the inode's high bits.
fn open_if_same(path: &[u8], inode: u64) -> Option<(File, Metadata)> {
    // Whatever has the path now may be a pipe or a device.
    let mut options = File::options();
    let place = (options.read(true).custom_flags(libc::O_PATH)).open(OsStr::from_bytes(path));
    let place = place.ok()?;
    let is_same = |found: &Metadata| found.is_file() && found.ino() as u32 == inode as u32;
    let status = place.metadata().ok().filter(is_same)?;
    let file = File::open(format!("/proc/thread-self/fd/{}", place.as_raw_fd()));
    Some((file.ok()?, status))
}

/// The links in `/proc` by which `process` has the file open that has or had this path.
fn descriptors_of(process: String, path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let entries = fs::read_dir(format!("/proc/{process}/fd"))
        .into_iter()
        .flatten();
    let links = entries
        .take(MAX_DESCRIPTORS)
        .filter_map(|it| Some(it.ok()?.path()));
    let leads_there = |link: &PathBuf| {
        fs::read_link(link)
            .is_ok_and(|it| before_deletion(it.as_os_str().as_bytes()) == before_deletion(path))
    };
    links
        .filter(leads_there)
        .map(|link| link.as_os_str().as_bytes().into())
}

impl Source {
    /// The file that `pid` mapped `age` ago. If it stays open, it holds a clone of `open`.
    pub fn open(pid: u32, map: &Map, age: Duration, open: &Rc<()>) -> Option<Self> {
        let Map { start, end, .. } = map;
        let in_process = |path: &str| format!("/proc/{pid}/{path}").into_bytes();
        // A path may lead to a newer file with the same inode. A time in the future is a file server's.
        let is_old_enough = |(_, status): &(File, Metadata)| {
            let changed = Duration::new(status.ctime() as u64, status.ctime_nsec() as u32);
            let now = (SystemTime::now().duration_since(UNIX_EPOCH)).unwrap_or_default();
            !(now.saturating_sub(age)..now).contains(&changed)
        };
        let by_path = [
            [&in_process("root")[..], &map.path].concat(),
            map.path.clone(),
        ];
        let by_link = [format!("map_files/{start:x}-{end:x}"), "exe".into()];
        // `map_files` takes privilege. A memfd or a deleted file may still be open there, or here since its admission.
        let by_descriptor = [pid.to_string(), "self".into()]
            .into_iter()
            .flat_map(|it| descriptors_of(it, &map.path));
        let mut attempts = (by_path.into_iter().map(|path| (path, false)))
            .chain(by_link.iter().map(|link| (in_process(link), true)))
            .chain(by_descriptor.map(|path| (path, true)));
        attempts.find_map(|(path, is_link)| {
            let found = open_if_same(&path, map.inode);
            let (file, status) = found.filter(|it| is_link || is_old_enough(it))?;
            Some(Self::File {
                open_file: (Rc::strong_count(open) <= MAX_OPEN_FILES).then(|| (file, open.clone())),
                path,
                status: status.into(),
            })
        })
    }

    pub fn with_file<T>(&self, work: impl FnOnce(&File) -> Option<T>) -> Option<T> {
        let Self::File {
            open_file,
            path,
            status,
        } = self
        else {
            return None;
        };
        let reopened;
        let file = match open_file {
            Some((file, _)) => file,
            None => {
                reopened = open_if_same(path, status.ino())?.0;
                &reopened
            }
        };
        let result = work(file)?;
        (Stamp::of(&file.metadata().ok()?) == Stamp::of(status)).then_some(result)
    }

    pub fn is_unchanged(&self) -> bool {
        matches!(self, Self::Memory(_)) || self.with_file(|_| Some(())).is_some()
    }

    /// The addresses of a section.
    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        self.with_file(|file| Elf::parse(&ReadCache::new(file))?.section(name))
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File { status, .. } => status.size() as usize,
        }
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Option<()> {
        match self {
            Self::Memory(bytes) => into.copy_from_slice(bytes.get(offset..)?.get(..into.len())?),
            Self::File { .. } => self.with_file(|it| it.read_exact_at(into, offset as u64).ok())?,
        }
        Some(())
    }
}
