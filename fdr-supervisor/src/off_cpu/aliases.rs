//! Tells the ring's readers which of our ids stand for threads of other pid namespaces.

use std::collections::{HashMap, HashSet};

use fdr_ring::snapshot::Alias;
use fdr_ring::{Ring, StateQueue};

use crate::context::Context;
use crate::namespaces::{Ids, Namespaces};

pub struct Aliases {
    ring: Ring<'static>,
    namespaces: Namespaces<'static>,
    /// The ring's newest incarnation at the last two listings. A slot may be half claimed at the first.
    listed: [u64; 2],
    incarnations: HashMap<Ids, u64>,
    /// Up to here the queue's changes have their aliases.
    position: u64,
}

impl Aliases {
    pub fn new(context: Context) -> Self {
        Self {
            ring: context.ring,
            namespaces: context.namespaces(),
            listed: [0; 2],
            incarnations: HashMap::new(),
            position: 0,
        }
    }

    /// Pushes the aliases of new threads, and of those with new changes, so that none is overwritten before its changes.
    pub fn push(&mut self, queue: &StateQueue) {
        let mut due = HashSet::new();
        if !self.incarnations.is_empty() {
            let copy = queue.copy(self.position);
            let changes = copy.changes.iter().map(|it| it.thread);
            let threads = changes.chain(copy.delays.iter().map(|it| it.thread));
            due.extend(threads.filter_map(|ids| Some((ids, *self.incarnations.get(&ids)?))));
            self.position = copy.positions.end;
        }
        let newest = self.ring.newest_incarnation();
        if self.listed != [newest; 2] {
            self.listed = [self.listed[1], newest];
            let previous = std::mem::take(&mut self.incarnations);
            for (thread, ids) in self.namespaces.threads() {
                if !self.namespaces.is_own(thread.namespace) {
                    // The slot from before an `exec` may still count as live.
                    let known = self.incarnations.entry(ids).or_default();
                    *known = thread.owner.incarnation.max(*known);
                }
            }
            let all = self.incarnations.iter().map(|(&ids, &it)| (ids, it));
            due.extend(all.filter(|(ids, it)| previous.get(ids) != Some(it)));
        }
        for (thread, incarnation) in due {
            queue.push(
                Alias {
                    thread,
                    incarnation,
                }
                .to_change(),
            );
        }
    }
}
