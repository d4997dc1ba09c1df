//! Frees the buffers of threads that died without running their destructors, as by `_exit`, `exec` or a signal.

use std::collections::{BTreeSet, HashSet};

use fdr_ring::{Ring, os};

use crate::procfs;

pub fn reap(ring: &Ring) {
    let (own, newest) = (os::pid_namespace(), ring.newest_incarnation());
    // Without our own `/proc`, only a signal shows that a process is gone.
    let has_proc = procfs::status("self", "NSpid").is_some_and(|pids| pids == [std::process::id()]);
    ring.reap(own, usize::MAX, |it| {
        os::is_gone(it.pid, it.tid) || has_proc && it.pid == it.tid && procfs::is_zombie(it.pid)
    });
    let live = ring.threads().filter(|thread| thread.is_live);
    let others: BTreeSet<u64> = (live.map(|thread| thread.namespace))
        .filter(|&it| it != own)
        .collect();
    if others.is_empty() || !has_proc {
        return;
    }
    // Which namespace a process is in may be hidden from us, so any that has the pid somewhere counts.
    let alive: HashSet<u32> = procfs::nested()
        .filter(|&(pid, _)| !procfs::is_zombie(procfs::live_thread(pid)))
        .map(|(_, inner)| inner)
        .collect();
    for namespace in others {
        ring.reap(namespace, usize::MAX, |it| {
            it.incarnation <= newest
                && !alive.contains(&it.pid)
                && (namespace != 0 || os::is_gone(it.pid, it.tid))
        });
    }
}
