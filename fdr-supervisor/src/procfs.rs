//! What `/proc` says of other processes.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use fdr_ring::os;

/// Tells a ring's file from all others, and says whose it is.
#[derive(Clone, Copy)]
pub struct RingIdentity {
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
pub struct Region {
    pub addresses: Range<u64>,
    pub rights: String,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: String,
}

/// A thread through which the process's memory can be reached. Its first may have ended.
pub fn live_thread(pid: u32) -> u32 {
    let has_ended = |tid: &u32| {
        fs::read_link(format!("/proc/{tid}/exe"))
            .is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
    };
    let other = || threads(pid).find(|tid| !has_ended(tid));
    has_ended(&pid).then(other).flatten().unwrap_or(pid)
}

pub fn maps(pid: u32) -> io::Result<Vec<Region>> {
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

/// Whether a thread has ended, and has yet to be waited for.
pub fn is_zombie(tid: u32) -> bool {
    let line = fs::read(format!("/proc/{tid}/stat")).unwrap_or_default();
    // The state follows the name, which may hold anything.
    (line.rsplit(|&byte| byte == b')').next()).is_some_and(|rest| rest.starts_with(b" Z"))
}

/// The numbers in a line of `/proc/PID/status`.
pub fn status(process: impl std::fmt::Display, name: &str) -> Option<Vec<u32>> {
    let text = fs::read(format!("/proc/{process}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    line.split_whitespace()
        .map(|number| number.parse().ok())
        .collect()
}

fn numbered(folder: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every process.
pub fn all() -> impl Iterator<Item = u32> {
    numbered("/proc".into())
}

/// The tids of a process's threads.
pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbered(format!("/proc/{pid}/task"))
}

/// Each process in a nested pid namespace, with the pid that it has there.
pub fn nested() -> impl Iterator<Item = (u32, u32)> {
    all().filter_map(|pid| match status(pid, "NSpid")?[..] {
        [_, .., inner] => Some((pid, inner)),
        _ => None,
    })
}

/// Our pid for the process that has `pid` in `namespace`. One that has no `/proc` gives the namespace 0.
pub fn translate(pid: u32, namespace: u64) -> Option<u32> {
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

pub fn children(pid: u32) -> impl Iterator<Item = u32> {
    threads(pid).flat_map(move |tid| {
        let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children"));
        let text = text.unwrap_or_default();
        let pids = text.split_whitespace().filter_map(|pid| pid.parse().ok());
        pids.collect::<Vec<u32>>()
    })
}
