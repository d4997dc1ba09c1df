//! Tells the processes that have exited from those that were killed.
//!
//! A process's other threads die at its `exit` or `exec` without running a destructor. So the thread that makes the
//! call notes the ring's newest incarnation, which covers every thread that the process had by then.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

use super::{EXIT, LIVE, NAMESPACE, ThreadSlot};
use crate::ring::Ring;

impl ThreadSlot<'_> {
    /// Notes that the thread's process is about to exit or `exec`, or takes that back.
    pub fn set_exiting(&self, ring: &Ring, is_exiting: bool) {
        let newest = ring.newest_incarnation();
        self.words[EXIT].store(if is_exiting { newest << 1 } else { 0 }, Relaxed);
    }
}

impl Ring<'_> {
    /// The pid namespace and the pid of each process with a thread that neither ended nor saw an `exit` or an `exec`.
    /// If no process is left, these were killed.
    pub fn processes_without_exit(&self) -> BTreeSet<(u64, u32)> {
        let threads = || {
            let used = self.slots().filter(|(_, phase)| *phase >= LIVE);
            used.map(|(slot, _)| {
                let process = (slot.words[NAMESPACE].load(Relaxed), slot.owner.pid);
                (
                    process,
                    slot.owner.incarnation,
                    slot.words[EXIT].load(Relaxed),
                )
            })
        };
        let mut exits = HashMap::new();
        for (process, _, exit) in threads() {
            let latest: &mut u64 = exits.entry(process).or_default();
            *latest = (*latest).max(exit >> 1);
        }
        let is_covered = |process, incarnation| exits.get(&process) >= Some(&incarnation);
        let cut_off =
            threads().filter(|&(process, it, exit)| exit == 0 && !is_covered(process, it));
        cut_off.map(|(process, ..)| process).collect()
    }
}
