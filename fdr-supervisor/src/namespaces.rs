//! Finds our ids for the threads of a ring, which give the ids of their own pid namespaces.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use fdr_ring::{Ring, ThreadSummary, os};

use crate::procfs::{self, RingIdentity};

/// A pid that was in two listings this close together is taken for one process.
const LISTING_LIFE: Duration = Duration::from_secs(10);

/// A pid and a tid.
pub type Ids = (u32, u32);

/// Remembers what it has looked up, since that takes a search of `/proc`.
pub struct Namespaces<'a> {
    ring: Ring<'a>,
    identity: RingIdentity,
    own: u64,
    /// The innermost pid of every process, by our pid.
    inner_pids: HashMap<u32, u32>,
    listed_at: Instant,
    /// By incarnation, for the live threads of other namespaces.
    known: HashMap<u64, Option<Ids>>,
}

impl<'a> Namespaces<'a> {
    pub fn new(ring: Ring<'a>, identity: RingIdentity) -> Self {
        Self {
            ring,
            identity,
            own: os::pid_namespace(),
            inner_pids: HashMap::new(),
            listed_at: Instant::now(),
            known: HashMap::new(),
        }
    }

    /// The live threads that can be found, with our ids for them.
    pub fn threads(&mut self) -> Vec<(ThreadSummary, Ids)> {
        let previous = std::mem::take(&mut self.known);
        let (mut processes, mut found) = (HashMap::new(), Vec::new());
        // Before the search, so that it misses none of them.
        let live: Vec<_> = self.ring.threads().filter(|it| it.is_live).collect();
        for thread in live {
            let owner = thread.owner;
            if thread.namespace == self.own {
                found.push((thread, (owner.pid, owner.tid)));
                continue;
            }
            let ids = previous
                .get(&owner.incarnation)
                .copied()
                .unwrap_or_else(|| {
                    if processes.is_empty() {
                        self.list();
                    }
                    let process = processes.entry((thread.namespace, owner.pid));
                    let tids =
                        process.or_insert_with(|| self.threads_of(thread.namespace, owner.pid));
                    tids.get(&owner.tid).copied()
                });
            self.known.insert(owner.incarnation, ids);
            found.extend(ids.map(|ids| (thread, ids)));
        }
        found
    }

    pub fn is_own(&self, namespace: u64) -> bool {
        namespace == self.own
    }

    fn list(&mut self) {
        let mut previous = std::mem::take(&mut self.inner_pids);
        if std::mem::replace(&mut self.listed_at, Instant::now()).elapsed() > LISTING_LIFE {
            previous.clear();
        }
        let inner = |pid| previous.get(&pid).copied().or_else(|| innermost(pid));
        self.inner_pids = (procfs::all().filter_map(|pid| Some((pid, inner(pid)?)))).collect();
    }

    /// The threads of the process that has `pid` in `namespace`, by their tids there.
    fn threads_of(&self, namespace: u64, pid: u32) -> HashMap<u32, Ids> {
        let is_it = |&outer: &u32| match namespace {
            // It has no `/proc`, and cannot name its namespace.
            0 => {
                outer != std::process::id()
                    && procfs::maps(outer).is_ok_and(|maps| self.identity.is_among(&maps))
            }
            _ => fs::metadata(format!("/proc/{}/ns/pid", procfs::live_thread(outer)))
                .is_ok_and(|found| found.ino() == namespace),
        };
        let candidates = self.inner_pids.iter().filter(|&(_, &inner)| inner == pid);
        let Some(outer) = candidates.map(|(&outer, _)| outer).find(is_it) else {
            return HashMap::new();
        };
        let tids = procfs::threads(outer);
        tids.filter_map(|tid| Some((innermost(tid)?, (outer, tid))))
            .collect()
    }
}

/// The id that a thread has in its own namespace.
pub fn innermost(tid: u32) -> Option<u32> {
    procfs::status(tid, "NSpid")?.pop()
}
