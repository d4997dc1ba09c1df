//! Finds the thread that an open wait is for, where libc or the kernel keeps its id.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use fdr_format::extension::WaitKind;
use fdr_ring::snapshot::UnfinishedWait;
use fdr_ring::{LibcCall, Stamps, ThreadSummary};

use super::process::{BlockedCall, Process};
use crate::namespaces::{Ids, innermost};
use crate::procfs;

/// The byte offsets of the owners' tids, in the 64-bit layouts: `__owner`, `__cur_writer` and `_m_lock`.
const GLIBC_MUTEX_OWNER: u64 = 8;
const GLIBC_RWLOCK_WRITER: u64 = 24;
const MUSL_MUTEX_LOCK: u64 = 4;
/// The bits of musl's `_m_type` that are 0 for a plain mutex, whose lock word has no tid.
const MUSL_KINDS: u32 = 15;
/// No lock of libc's is larger.
const LOCK_BYTES: u64 = 56;
/// Both libcs keep a thread's tid this near its `pthread_t`.
const THREAD_BYTES: u64 = 1024;
const MAX_TID: u32 = 1 << 22;

pub struct Holders<'a> {
    /// The ring's live threads, with our ids for them.
    threads: &'a [(ThreadSummary, Ids)],
    stamps: Option<Stamps<'a>>,
    /// For each process, our tids by those that it knows.
    tids: HashMap<u32, HashMap<u32, u32>>,
    /// The owners for which a process's threads have been listed again.
    missing: HashSet<Ids>,
    file_locks: OnceCell<String>,
}

impl<'a> Holders<'a> {
    pub fn new(threads: &'a [(ThreadSummary, Ids)], stamps: Option<Stamps<'a>>) -> Self {
        Self {
            stamps,
            threads,
            tids: HashMap::new(),
            missing: HashSet::new(),
            file_locks: OnceCell::new(),
        }
    }

    /// Fills in the holder of the wait of `tid`, if it can be known.
    pub fn find(
        &mut self,
        process: &Process,
        tid: u32,
        blocked: Option<BlockedCall>,
        it: &mut UnfinishedWait,
    ) {
        let (wait, own) = (it.wait, it.thread.owner);
        let futex = blocked.and_then(BlockedCall::futex);
        // Only the kernel's word makes an address a lock's.
        let is_at = |lock: u64| futex.is_some_and(|it| it.0.wrapping_sub(lock) < LOCK_BYTES);
        let holder = match wait.call.kind() {
            // The thread that began the initialisation has left a stamp.
            _ if matches!(wait.call, LibcCall::Once | LibcCall::CallOnce) => (self.stamps)
                .and_then(|stamps| stamps.get(wait.object))
                .map(|stamp| (stamp.owner.pid, stamp.owner.tid)),
            WaitKind::Lock if is_at(wait.address) => {
                use LibcCall::{MutexClockLock, MutexLock, MutexTimedLock};
                let is_mutex = matches!(wait.call, MutexLock | MutexTimedLock | MutexClockLock);
                self.owner(process, wait.address, is_mutex, it)
            }
            // It has been signalled, and waits for its mutex.
            WaitKind::Condition if futex.is_some_and(|it| it.0 == wait.mutex_address) => {
                self.owner(process, wait.mutex_address, true, it)
            }
            WaitKind::Join => {
                let bytes = process.bytes(wait.address..wait.address.saturating_add(THREAD_BYTES));
                let words = bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
                // Most releases of glibc wait on the tid itself.
                let mut words = futex
                    .map(|it| it.1)
                    .filter(|_| !process.is_musl())
                    .into_iter()
                    .chain(words);
                let joined = words.find(|&it| it > 1 && it != own.tid && self.has(process, it));
                joined.map(|tid| (own.pid, tid))
            }
            WaitKind::Child => match u32::try_from(wait.number) {
                Ok(pid @ 1..) => Some((pid, pid)),
                _ => match procfs::children(process.pid).collect::<Vec<_>>()[..] {
                    [only] => innermost(only).map(|pid| (pid, pid)),
                    _ => None,
                },
            },
            WaitKind::FileLock => (self.file_lock_owner(process.pid, tid, wait.number))
                .and_then(innermost)
                .map(|pid| (pid, pid)),
            _ => None,
        };
        if let Some(holder) = holder {
            it.holders = vec![holder];
        } else if let [(_, reader)] = it.holders[..] {
            it.is_holder_gone = !self.has(process, reader);
        }
    }

    /// Whether the process has a thread that it knows as `tid`.
    fn has(&mut self, process: &Process, tid: u32) -> bool {
        let pid = process.pid;
        let list = || {
            let is_nested = innermost(pid) != Some(pid);
            let inner = |tid| if is_nested { innermost(tid) } else { Some(tid) };
            (procfs::threads(pid).filter_map(|tid| Some((inner(tid)?, tid)))).collect()
        };
        let found = self.tids.entry(pid).or_insert_with(list).get(&tid);
        found.is_some_and(|&tid| tid != pid || !procfs::is_zombie(tid))
    }

    fn owner(
        &mut self,
        process: &Process,
        lock: u64,
        is_mutex: bool,
        it: &mut UnfinishedWait,
    ) -> Option<Ids> {
        let word = |offset| {
            process
                .read(lock.checked_add(offset)?)
                .map(u32::from_ne_bytes)
        };
        let read = || match (process.is_musl(), is_mutex) {
            (false, true) => word(GLIBC_MUTEX_OWNER),
            (false, false) => word(GLIBC_RWLOCK_WRITER),
            (true, true) if word(0)? & MUSL_KINDS != 0 => {
                Some(word(MUSL_MUTEX_LOCK)? & libc::FUTEX_TID_MASK)
            }
            (true, _) => None,
        };
        let tid = read().filter(|tid| (1..=MAX_TID).contains(tid))?;
        let ThreadSummary {
            owner, namespace, ..
        } = it.thread;
        if self.has(process, tid) {
            return Some((owner.pid, tid));
        } else if process.is_shared(lock) {
            let mut recorded = self.threads.iter().map(|(thread, _)| thread);
            let other = recorded.find(|it| (it.namespace, it.owner.tid) == (namespace, tid));
            return Some((other.map_or(tid, |it| it.owner.pid), tid));
        }
        // It has ended, or stayed in the parent of a `fork`; unless it is newer than our list, or has just unlocked.
        if self.missing.insert((process.pid, tid)) {
            self.tids.remove(&process.pid);
        }
        it.is_holder_gone = !self.has(process, tid) && read() == Some(tid);
        Some((owner.pid, tid))
    }

    /// `/proc/locks` lists each lock, and under the same number, with an arrow, the requests that it blocks.
    fn file_lock_owner(&self, pid: u32, tid: u32, descriptor: i32) -> Option<u32> {
        let file = fs::metadata(format!("/proc/{tid}/fd/{descriptor}")).ok()?;
        let text =
            (self.file_locks).get_or_init(|| procfs::read("/proc/locks").unwrap_or_default());
        let (inode, mut owner) = (format!(":{}", file.ino()), None);
        // A lock of an open file description has no pid.
        let is_ours = |waiter: &str| waiter.parse().ok().is_none_or(|it: u32| it == pid);
        for line in text.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "->", _, _, _, waiter, place, ..]
                    if place.ends_with(&inode) && is_ours(waiter) =>
                {
                    return owner;
                }
                [_, "->", ..] => {}
                [_, _, _, _, holder, ..] => owner = holder.parse().ok(),
                _ => {}
            }
        }
        None
    }
}
