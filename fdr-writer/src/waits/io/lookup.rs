//! Asks the kernel what a descriptor refers to: once when it is first used, and after each long wait.
//!
//! The system calls are raw ones, which neither set `errno`, nor are points of cancellation, nor come to our wrappers.

use std::ffi::CStr;
use std::fmt::Write;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::os;
use rustix::fs::{self, AtFlags, FileType, OFlags, StatxFlags};

use super::descriptors::{self, Class, Descriptor};
use super::sockets;
use super::targets::Target;
use crate::sys::side_stack;
use crate::waits::call::Call;
use crate::waits::sandbox;

pub const PIPE: &[u8] = b"pipe";
pub const EVENTFD: &[u8] = b"eventfd";

fn borrow(fd: i32) -> Option<BorrowedFd<'static>> {
    // SAFETY: it is not -1, and is only asked about, which does no harm if it has been closed.
    (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
}

struct Stat {
    kind: FileType,
    device: u64,
    inode: u64,
}

/// `fstat` is the last resort: on NFS it writes the file's dirty pages back, and on FUSE it waits for the server.
fn stat(fd: i32) -> Option<Stat> {
    let (fd, flags) = (borrow(fd)?, AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC);
    let (mode, device, inode) = match fs::statx(fd, c"", flags, StatxFlags::TYPE | StatxFlags::INO)
    {
        Ok(it) => (
            it.stx_mode.into(),
            fs::makedev(it.stx_dev_major, it.stx_dev_minor),
            it.stx_ino,
        ),
        Err(rustix::io::Errno::BADF) => return None,
        Err(_) => fs::fstat(fd)
            .ok()
            .map(|it| (it.st_mode, it.st_dev, it.st_ino))?,
    };
    let kind = FileType::from_raw_mode(mode);
    Some(Stat {
        kind,
        device,
        inode,
    })
}

/// The word of `fd`, which is looked up if this is its first use.
#[inline(always)]
pub fn descriptor(fd: i32) -> Descriptor {
    complete(fd, Descriptor::of(fd))
}

/// Like [`descriptor`], given the word as it is `known` so far.
#[inline(always)]
pub fn complete(fd: i32, known: Descriptor) -> Descriptor {
    match known.object() {
        0 if !sandbox::has_own_filter() && descriptors::has_room_for(fd) => first_use(fd, known),
        _ => known,
    }
}

#[cold]
#[inline(never)]
fn first_use(fd: i32, known: Descriptor) -> Descriptor {
    let found = sandbox::ask(|| {
        let stat = stat(fd)?;
        // The caller may be a signal handler on a small stack.
        by_inode(&stat).or_else(|| side_stack::run(|| identify(fd, &stat, &mut Target::new())))
    });
    let new = known.update(fd, found.unwrap_or_default());
    new.set_nonblocking(fd, new.is_channel() && is_nonblocking(fd));
    new
}

/// Names what `fd` was when a long wait began with the word `before`, and returns its true word. It needs a side stack.
pub fn after_wait(fd: i32, before: Descriptor, target: &mut Target) -> Descriptor {
    let found = sandbox::ask(|| {
        let stat = stat(fd)?;
        if !before.is(Class::File) && target.recall(before) == Some(stat.inode) {
            return Some(before);
        }
        target.set(b"");
        let found = by_inode(&stat).or_else(|| identify(fd, &stat, target))?;
        if stat.kind != FileType::Socket && target.as_bytes().is_empty() {
            read_link(fd, target);
            // A path can change.
            if !target.as_bytes().starts_with(b"/") {
                target.remember(found, stat.inode);
            }
        }
        Some(found)
    });
    match found {
        Some(found) if before.is_current(fd) => before.update(fd, found),
        _ => {
            target.recall(before);
            before
        }
    }
}

/// The word of anything that its inode alone identifies.
fn by_inode(stat: &Stat) -> Option<Descriptor> {
    let class = match stat.kind {
        FileType::Fifo => Class::Pipe,
        FileType::Socket if sandbox::may_lack_sockets() => Class::Other,
        FileType::Socket | FileType::Unknown => return None,
        _ => Class::File,
    };
    Some(Descriptor::new(class, &[stat.device, stat.inode], false))
}

/// The word of anything else. It also gives the target of a socket or an eventfd.
fn identify(fd: i32, stat: &Stat, target: &mut Target) -> Option<Descriptor> {
    static OTHERS: AtomicU64 = AtomicU64::new(0);
    // All eventfds, timers and the like share one inode.
    let eventfd = || os::number_in_file(c_path(&proc_path("fdinfo", fd))?, b"eventfd-id:");
    let found = if stat.kind == FileType::Socket {
        sockets::identify(borrow(fd)?, stat.inode, target)?
    } else if let Some(id) = eventfd() {
        target.set(EVENTFD);
        Descriptor::new(Class::Pipe, &[id], false)
    } else {
        let words = [0, 0, OTHERS.fetch_add(1, Relaxed)];
        return Some(Descriptor::new(Class::Other, &words, false));
    };
    target.remember(found, stat.inode);
    Some(found)
}

/// The process's own folder is empty once its first thread has ended.
fn proc_path(folder: &str, fd: i32) -> Target {
    let mut path = Target::new();
    let _ = write!(path, "/proc/thread-self/{folder}/{fd}\0");
    path
}

fn c_path(path: &Target) -> Option<&CStr> {
    CStr::from_bytes_with_nul(path.as_bytes()).ok()
}

fn read_link(fd: i32, target: &mut Target) -> Option<()> {
    let mut room = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    let (path, _) = fs::readlinkat_raw(fs::CWD, c_path(&proc_path("fd", fd))?, &mut room).ok()?;
    target.set(if path.starts_with(b"pipe:") {
        PIPE
    } else {
        path
    });
    Some(())
}

/// Notes the ends of a new `socketpair`, which spares each of them the search for the other. It needs a side stack.
#[inline(never)]
pub fn note_pair(ends: [i32; 2]) -> Option<()> {
    let (first, second) = sandbox::ask(|| Some((stat(ends[0])?.inode, stat(ends[1])?.inode)))?;
    let mut target = Target::new();
    target.set(sockets::PAIR);
    for (fd, inode) in ends.into_iter().zip([first, second]) {
        let end = Descriptor::of(fd).update(fd, sockets::unix_end(first.min(second), inode));
        target.remember(end, inode);
    }
    Some(())
}

/// Whether a call on `fd` is known to return rather than wait for its peer.
pub fn is_nonblocking(fd: i32) -> bool {
    let flags = sandbox::ask(|| fs::fcntl_getfl(borrow(fd)?).ok());
    flags.is_some_and(|flags| flags.contains(OFlags::NONBLOCK))
}

/// Keeps the words and the targets of the first descriptors, before it is too late to ask.
pub fn note_all() {
    let mut target = Target::new();
    for (fd, stat) in (0..1024).filter_map(|fd| Some((fd, sandbox::ask(|| stat(fd))?))) {
        let found = after_wait(fd, Descriptor::of(fd), &mut target);
        target.remember(found, stat.inode);
    }
}

/// A bad pointer must fail with `EFAULT`, as it does without us. Most are in the page of our own frame.
pub fn is_readable<T>(address: usize, call: &Call) -> bool {
    let is_near = |at: usize| at >> 12 == std::ptr::from_ref(call).addr() >> 12;
    let probe =
        |at| sandbox::ask(|| os::keeping_errno(|| os::compare_memory(at & !3, 0))).is_some();
    let ends = [address, address.wrapping_add(size_of::<T>() - 1)];
    ends.into_iter().all(|at| is_near(at) || probe(at))
}
