//! Finds the threads that an observer is to follow.

use crate::context::Context;
use crate::perf_set::Target;
use crate::{procfs, threads};

/// Whom to observe.
#[derive(Clone, Copy)]
pub enum Programs {
    /// A process, from its next `exec` on.
    Exec(u32),
    /// This process, beginning with the thread that has this tid.
    Own(u32),
    /// Those that record into the ring now.
    Running,
}

impl Programs {
    /// Call it on the thread that opens the events, since it opens files.
    pub fn target(self, context: Context) -> Target {
        let threads_of = |pid| procfs::threads(pid).map(move |tid| (pid, tid));
        let mut threads: Vec<_> = match self {
            Self::Exec(pid) => return Target::Exec(pid),
            Self::Own(first) => {
                let mut all: Vec<_> = threads_of(std::process::id()).collect();
                all.sort_by_key(|&(_, tid)| tid != first);
                all
            }
            Self::Running => {
                let ring = context.ring;
                let listed = (ring.processes())
                    .filter_map(|it| procfs::translate(it.process.pid, it.process.namespace));
                let recording = context
                    .namespaces()
                    .threads()
                    .into_iter()
                    .map(|(_, (pid, _))| pid);
                let own = context.host.is_program.then(std::process::id);
                let pids: std::collections::BTreeSet<_> =
                    listed.chain(recording).chain(own).collect();
                // The ring may name any process.
                let records = |&pid: &u32| {
                    procfs::maps(pid).is_ok_and(|it| context.names.identity().is_among(&it))
                };
                pids.into_iter()
                    .filter(records)
                    .flat_map(threads_of)
                    .collect()
            }
        };
        threads.retain(|&(_, tid)| !threads::is_ours(tid));
        Target::Threads(threads)
    }
}
