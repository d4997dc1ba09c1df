//! What `/proc` says of other processes.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::str::FromStr;

use fdr_ring::os;

/// Tells a ring's file from all others, and says whose it is.
#[derive(Clone, Copy)]
pub(crate) struct RingIdentity {
    device: (u32, u32),
    inode: u64,
    pub owner: u32,
}

impl RingIdentity {
    pub fn of(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self {
            device: (libc::major(found.dev()), libc::minor(found.dev())),
            inode: found.ino(),
            owner: found.uid(),
        })
    }

    /// Whether a process with these mappings records into the ring, and so may be acted on for what the ring says.
    pub fn is_among(&self, maps: &[Region]) -> bool {
        // On btrfs and overlayfs, `stat` gives another device than `maps`. Memfds all have the same.
        let is_ring = |it: &&Region| it.inode == self.inode && it.rights == "rw-s";
        let mut rings = maps.iter().filter(is_ring);
        rings.any(|it| {
            it.device == self.device || !it.path.starts_with("/memfd:") && it.device.0 == 0
        })
    }
}

/// A line of `/proc/PID/maps`.
pub(crate) struct Region {
    pub addresses: Range<u64>,
    pub rights: String,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: String,
}

/// A thread through which the process's memory can be reached. Its first may have ended.
pub(crate) fn live_thread(pid: u32) -> u32 {
    let has_ended = |tid: &u32| {
        fs::read_link(format!("/proc/{tid}/exe"))
            .is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
    };
    let other = || threads(pid).find(|tid| !has_ended(tid));
    has_ended(&pid).then(other).flatten().unwrap_or(pid)
}

pub(crate) fn maps(pid: u32) -> io::Result<Vec<Region>> {
    let region = |line: &str| {
        let [addresses, rights, offset, device, inode, path] =
            *line.splitn(6, ' ').collect::<Vec<_>>()
        else {
            return None;
        };
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), (major, minor)) = (addresses.split_once('-')?, device.split_once(':')?);
        Some(Region {
            addresses: number(start)?..number(end)?,
            rights: rights.into(),
            offset: number(offset)?,
            device: (number(major)? as u32, number(minor)? as u32),
            inode: inode.parse().ok()?,
            path: path.trim_start().into(),
        })
    };
    let text = fs::read(format!("/proc/{}/maps", live_thread(pid)))?;
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .filter_map(region)
        .collect())
}

/// Reads a file in which a process's name may be any bytes.
pub fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The value in the line `name: value`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(':');
    text.lines().find_map(value).map(str::trim)
}

/// A line of `/proc/PID/stat`, from the field after the name.
pub struct Stat(String);

impl Stat {
    /// `process` is a pid, a tid, or `PID/task/TID`.
    pub fn of(process: impl Display) -> Option<Self> {
        let text = read(&format!("/proc/{process}/stat"))?;
        Some(Self(text.rsplit_once(')')?.1.to_owned()))
    }

    /// The letter that `ps` shows.
    pub fn state(&self) -> Option<char> {
        self.field(3)
    }

    /// Whether its process group is the one that its terminal listens to.
    pub fn is_in_foreground(&self) -> bool {
        self.field::<i32>(5) == self.field(8)
    }

    /// Whether all of its threads have ended.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state(), Some('Z' | 'X')) && self.field::<u64>(20) <= Some(1)
    }

    /// In clock ticks since the boot.
    pub(crate) fn start_time(&self) -> u64 {
        self.field(22).unwrap_or(0)
    }

    pub(crate) fn last_cpu(&self) -> Option<usize> {
        self.field(39)
    }

    /// The addresses of the command line.
    pub fn arguments(&self) -> Option<Range<u64>> {
        Some(self.field(48)?..self.field(49)?)
    }

    /// As `waitpid` gives it, or 0 for a reader who may not trace the process.
    pub fn exit_status(&self) -> Option<i32> {
        self.field(52)
    }

    /// Numbered as in proc(5).
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split_whitespace().nth(number - 3)?.parse().ok()
    }
}

/// Whether a thread has ended, and has yet to be waited for.
pub(crate) fn is_zombie(tid: u32) -> bool {
    Stat::of(tid).is_some_and(|stat| stat.state() == Some('Z'))
}

/// Whether a process is running or in an uninterruptible wait, as opposed to idle.
pub fn is_busy(pid: impl Display) -> bool {
    Stat::of(pid).is_some_and(|stat| matches!(stat.state(), Some('R' | 'D')))
}

/// The numbers in a line of `/proc/PID/status`.
pub(crate) fn status(process: impl Display, name: &str) -> Option<Vec<u32>> {
    let text = read(&format!("/proc/{process}/status"))?;
    let numbers = field(&text, name)?.split_whitespace();
    numbers.map(|number| number.parse().ok()).collect()
}

/// The value of a field in each of a process's descriptors that has it.
pub fn descriptor_fields(pid: impl Display, name: &str) -> impl Iterator<Item = String> {
    numbered::<u32>(&format!("/proc/{pid}/fdinfo")).filter_map(move |descriptor| {
        let info = read(&format!("/proc/{pid}/fdinfo/{descriptor}"))?;
        field(&info, name).map(str::to_owned)
    })
}

/// The pid behind one of our pidfds, which is -1 once the process is reaped.
pub fn pid_of_pidfd(pidfd: &OwnedFd) -> Option<i32> {
    let info = read(&format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    field(&info, "Pid")?.parse().ok()
}

/// The entries of a folder that are numbers: processes, threads or descriptors.
pub fn numbered<T: FromStr>(folder: &str) -> impl Iterator<Item = T> + use<T> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every process.
pub(crate) fn all() -> impl Iterator<Item = u32> {
    numbered("/proc")
}

/// The tids of a process's threads.
pub fn threads(pid: impl Display) -> impl Iterator<Item = u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// Each process in a nested pid namespace, with the pid that it has there.
pub(crate) fn nested() -> impl Iterator<Item = (u32, u32)> {
    all().filter_map(|pid| match status(pid, "NSpid")?[..] {
        [_, .., inner] => Some((pid, inner)),
        _ => None,
    })
}

/// Our pid for the process that has `pid` in `namespace`. One that has no `/proc` gives the namespace 0.
pub(crate) fn translate(pid: u32, namespace: u64) -> Option<u32> {
    if namespace == os::pid_namespace() {
        return Some(pid);
    }
    let is_there = |outer: u32| {
        let found = fs::metadata(format!("/proc/{outer}/ns/pid"));
        found.is_ok_and(|found| found.ino() == namespace)
    };
    match namespace {
        0 => Some(pid),
        _ => Some(
            nested()
                .find(|&(outer, inner)| inner == pid && is_there(outer))?
                .0,
        ),
    }
}

pub(crate) fn children(pid: u32) -> impl Iterator<Item = u32> {
    threads(pid).flat_map(move |tid| {
        let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children"));
        let text = text.unwrap_or_default();
        let pids = text.split_whitespace().filter_map(|pid| pid.parse().ok());
        pids.collect::<Vec<u32>>()
    })
}
