//! Frees the buffers of threads that have died without a word, as by `_exit`, `exec` or a signal.

use std::collections::{BTreeSet, HashSet};

use fdr_ring::{Ring, os};

use crate::procfs;

pub fn reap(ring: &Ring) {
    let (own, newest) = (os::pid_namespace(), ring.newest_incarnation());
    ring.reap(own, usize::MAX, |it| os::is_gone(it.pid, it.tid));
    let live = ring.threads().filter(|thread| thread.is_live);
    let others: BTreeSet<u64> = (live.map(|thread| thread.namespace))
        .filter(|&it| it != own)
        .collect();
    // Without our own `/proc`, nothing shows that a process is gone.
    if others.is_empty()
        || procfs::status("self", "NSpid").is_none_or(|pids| pids != [std::process::id()])
    {
        return;
    }
    // Which namespace a process is in may be hidden from us, so any that has the pid somewhere counts.
    let alive: HashSet<u32> = procfs::nested().map(|(_, inner)| inner).collect();
    for namespace in others {
        ring.reap(namespace, usize::MAX, |it| {
            it.incarnation <= newest
                && !alive.contains(&it.pid)
                && (namespace != 0 || os::is_gone(it.pid, it.tid))
        });
    }
}
