//! Adds to the open waits of a snapshot what only their live processes can tell.
//!
//! A blocked thread's stack is still, so the [`process`] can be unwound from outside. Its descriptors give the
//! [`targets`], and its locks their [`holders`]. For a lock with no owner word, [`candidates`] are inferred.
//!
//! The addresses come from the ring. So only a process that maps the ring is read, and of its memory only addresses of
//! its code and ids of threads reach the log.

mod candidates;
mod holders;
mod process;
mod targets;

use std::collections::{BTreeMap, HashMap, HashSet};

use fdr_format::extension::WaitKind;
use fdr_ring::snapshot::{UnfinishedWait, WaitState};
use fdr_ring::{LibcCall, OpenWait, Owner, Ring};

use crate::cpu_sampler::CodeFiles;
use crate::names::Names;
use crate::namespaces::{Ids, Namespaces};
use crate::procfs;
use holders::Holders;
use process::Process;
use targets::Targets;

/// Fewer ticks than any call takes.
const MAX_INTERRUPTIONS: u64 = 8;

pub fn inspect(ring: Ring, names: &Names, waits: &mut [UnfinishedWait], pause: &dyn Fn()) {
    if !waits.iter().any(|it| it.thread.is_live) {
        return;
    }
    fdr_unwind::prepare();
    let threads = Namespaces::new(ring, names.identity()).threads();
    let ids: HashMap<Owner, Ids> = threads.iter().map(|(it, ids)| (it.owner, *ids)).collect();
    let mut processes: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    for wait in waits {
        if let Some(&(pid, tid)) = ids.get(&wait.thread.owner) {
            processes.entry(pid).or_default().push((tid, wait));
        }
    }
    let (mut files, depth) = (CodeFiles::new(None), ring.settings().stack_depth());
    let mut holders = Holders::new(&threads, ring.stamps());
    for (pid, mut waits) in processes {
        pause();
        let Some(process) = Process::open(pid, names.identity(), &mut files) else {
            // One that may not be read is still seen to live.
            if procfs::maps(pid).is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied)
            {
                (waits.iter_mut()).for_each(|(_, it)| it.state = WaitState::Alive);
            }
            continue;
        };
        let (mut targets, mut stacks) = (Targets::default(), Vec::new());
        for (tid, it) in &mut waits {
            pause();
            let blocked = process.blocked_call(*tid);
            it.state = process.state(*tid, &it.wait, blocked);
            let mut stack = None;
            if matches!(it.state, WaitState::Alive | WaitState::Blocked) {
                stack = process.walk(&ring, &it.wait, blocked, depth);
                it.target = targets.of(*tid, &it.wait).unwrap_or_default();
                holders.find(&process, *tid, blocked, it);
            }
            // A thread that has gone on has changed its stack meanwhile.
            if !ring
                .open_wait(&it.thread)
                .is_some_and(|now| goes_on(&it.wait, &now))
            {
                (stack, it.state) = (None, WaitState::Alive);
                it.target.clear();
                it.holders.clear();
            }
            if let Some(stack) = &stack {
                (it.frames, it.cut) = (stack.frames.clone(), stack.is_cut);
            }
            stacks.push(stack);
        }
        let waits = waits.into_iter().map(|(_, it)| it).zip(stacks);
        let mut known: Vec<_> = (waits.filter_map(|(it, stack)| Some((it, stack?)))).collect();
        let walked: HashSet<_> = known.iter().map(|(it, _)| it.thread.owner).collect();
        let others =
            (threads.iter()).filter(|(it, ids)| ids.0 == pid && !walked.contains(&it.owner));
        candidates::infer(
            &ring,
            names,
            &process,
            &mut known,
            others.map(|it| it.0),
            pause,
        );
    }
}

/// Whether `now` is the same wait, or the next try of one that has timed out. A signal handler's wait adds a tick.
fn goes_on(before: &OpenWait, now: &OpenWait) -> bool {
    use LibcCall::{MutexLock, ReadLock, WriteLock};
    let is_timed = before.call.kind() == WaitKind::Lock
        && !matches!(before.call, MutexLock | ReadLock | WriteLock);
    (before.call, before.address, before.caller) == (now.call, now.address, now.caller)
        && (is_timed || now.start_tick.wrapping_sub(before.start_tick) < MAX_INTERRUPTIONS)
}
