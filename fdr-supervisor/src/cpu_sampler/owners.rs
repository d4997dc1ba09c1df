//! Finds who a sampled thread is in the ring, so that its samples and its calls belong together.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use fdr_ring::{Owner, Ring, os};

use super::records::Ids;
use crate::procfs;

/// What is known of one thread, between two `exec`s.
pub struct Identity {
    /// A slot of this incarnation or an older one is a predecessor's.
    floor: u64,
    /// Its pid namespace, and its ids there.
    inner: Option<(u64, Ids)>,
    slot: Option<Owner>,
    /// It has this one while it has no slot.
    own_incarnation: Option<u64>,
}

/// The threads that have slots.
pub struct Owners {
    ring: Ring<'static>,
    namespace: u64,
    /// The newest for each pid namespace and ids.
    slots: HashMap<(u64, Ids), Owner>,
    has_other_namespaces: bool,
    /// The newest incarnation at the start of the round before last, of the last round, and of this one.
    newest: [u64; 3],
    is_outdated: bool,
}

impl Owners {
    pub fn new(ring: Ring<'static>) -> Self {
        Self {
            ring,
            namespace: os::pid_namespace(),
            slots: HashMap::new(),
            has_other_namespaces: false,
            newest: [ring.newest_incarnation(); _],
            is_outdated: true,
        }
    }

    /// Call it before the round's moment is taken.
    pub fn begin_round(&mut self) {
        let [_, before_last, last] = self.newest;
        self.newest = [before_last, last, self.ring.newest_incarnation()];
        // Twice after each change, for the slot that was half claimed the first time.
        self.is_outdated |= self.newest[0] != self.newest[2];
    }

    /// For a thread or a program that has begun since the last round.
    pub fn new_identity(&self) -> Identity {
        Identity::above(self.newest[1])
    }

    /// The thread's owner, and whether that has a slot.
    pub fn find(&mut self, ids: Ids, identity: &mut Identity) -> (Owner, bool) {
        if std::mem::take(&mut self.is_outdated) {
            self.read_slots();
        }
        let outer = (self.namespace, ids);
        let (namespace, inner) = match self.has_other_namespaces {
            true => *(identity.inner).get_or_insert_with(|| inner_ids(ids).unwrap_or(outer)),
            false => outer,
        };
        // A thread that has no `/proc` cannot name its namespace.
        let found = [namespace, 0].into_iter().find_map(|namespace| {
            let slot = self.slots.get(&(namespace, inner));
            slot.filter(|slot| slot.incarnation > identity.floor)
        });
        identity.slot = found.copied().or(identity.slot);
        let own = || Owner {
            incarnation: *(identity.own_incarnation)
                .get_or_insert_with(|| self.ring.new_incarnation()),
            pid: ids.0,
            tid: ids.1,
        };
        (identity.slot.unwrap_or_else(own), identity.slot.is_some())
    }

    fn read_slots(&mut self) {
        self.slots.clear();
        for thread in self.ring.threads() {
            let owner = thread.owner;
            let key = (thread.namespace, (owner.pid, owner.tid));
            let known = self.slots.entry(key).or_insert(owner);
            known.incarnation = known.incarnation.max(owner.incarnation);
            self.has_other_namespaces |= thread.namespace != self.namespace;
        }
    }
}

impl Identity {
    pub fn above(floor: u64) -> Self {
        Self {
            floor,
            inner: None,
            slot: None,
            own_incarnation: None,
        }
    }
}

fn inner_ids((pid, tid): Ids) -> Option<(u64, Ids)> {
    let status = procfs::read(&format!("/proc/{pid}/task/{tid}/status"))?;
    let innermost = |name| {
        let ids = procfs::field(&status, name)?;
        ids.split_whitespace().next_back()?.parse().ok()
    };
    let namespace = fs::metadata(format!("/proc/{pid}/task/{tid}/ns/pid")).ok()?;
    Some((namespace.ino(), (innermost("NStgid")?, innermost("NSpid")?)))
}
