//! A thread that is sampled before it has a slot gets an incarnation from the sampler, and another with its slot.
//! This gives those samples the second, so that a log has the thread once.

use std::collections::HashMap;

use crate::ring::{Owner, Ring, SampleCopies, SampleHeader};

/// The slots' owners, by the owners that the sampler made up.
pub(super) struct LaterSlots(HashMap<Owner, Owner>);

impl LaterSlots {
    pub(super) fn of(ring: &Ring, copies: &SampleCopies) -> Self {
        let named = copies
            .iter()
            .filter_map(|(it, _)| Some((it.owner, it.thread_name?)));
        let mut last_names = HashMap::<_, _>::from_iter(named).into_iter().peekable();
        let mut slots = HashMap::<_, Vec<_>>::new();
        if last_names.peek().is_some() {
            for slot in ring.threads() {
                let ids = (slot.owner.pid, slot.owner.tid);
                slots.entry(ids).or_default().push(slot);
            }
        }
        let later = last_names.filter_map(|(owner, name)| {
            let slots = slots.get(&(owner.pid, owner.tid))?.iter();
            let next = slots
                .filter(|it| it.owner.incarnation > owner.incarnation)
                .min_by_key(|it| it.owner.incarnation)?;
            // An `exec` leaves a main thread its ids, but not its name.
            let is_same =
                owner.tid != owner.pid || next.name.0.starts_with(&name[..name.len() - 1]);
            is_same.then_some((owner, next.owner))
        });
        Self(later.collect())
    }

    pub(super) fn apply(&self, mut header: SampleHeader) -> SampleHeader {
        if let Some(&owner) = header.thread_name.and_then(|_| self.0.get(&header.owner)) {
            (header.owner, header.thread_name) = (owner, None);
        }
        header
    }
}
