//! The sampled threads, as the kernel's records tell of them. Times are those of the records.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fs;
use std::rc::Rc;

use fdr_ring::os;

use super::accounting::Balance;
use super::address_space::AddressSpace;
use super::faults::FaultTime;
use super::owners::Identity;
use super::records::{self, Ids, Name};

/// A few samples and switches may follow the record of its exit, within this many nanoseconds.
const EXIT_GRACE: u64 = 200_000_000;

pub struct Thread {
    pub ids: Ids,
    pub name: Name,
    /// It is shared with the rest of its process.
    pub space: Rc<RefCell<AddressSpace>>,
    pub identity: Identity,
    pub balance: Balance,
    pub faults: FaultTime,
    ended_at: Option<u64>,
}

#[derive(Default)]
pub struct Threads {
    by_tid: HashMap<u32, Thread>,
    /// Times and tids, oldest first.
    ended: VecDeque<(u64, u32)>,
}

impl Threads {
    pub fn all_ids(&self) -> Vec<Ids> {
        self.all().map(|thread| thread.ids).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Thread> {
        self.by_tid.values()
    }

    pub fn known(&mut self, ids: Ids) -> Option<&mut Thread> {
        self.by_tid.get_mut(&ids.1).filter(|it| it.ids == ids)
    }

    /// The thread, also if the record of its start was lost.
    pub fn get(&mut self, ids: Ids) -> &mut Thread {
        if self.known(ids).is_none() {
            let sibling = self.all().find(|it| it.ids.0 == ids.0);
            let space = sibling.map(|it| Rc::clone(&it.space));
            let name = fs::read(format!("/proc/{}/task/{}/comm", ids.0, ids.1));
            let thread = Thread {
                ids,
                name: records::name(name.unwrap_or_default().trim_ascii_end().iter().copied()),
                space: space.unwrap_or_else(|| RefCell::new(AddressSpace::stale()).into()),
                identity: Identity::above(0),
                balance: Balance::default(),
                faults: FaultTime::default(),
                ended_at: None,
            };
            self.by_tid.insert(ids.1, thread);
        }
        self.by_tid.get_mut(&ids.1).expect("it has been inserted")
    }

    pub fn fork(&mut self, ids: Ids, parent: Ids, identity: Identity) {
        let parent = self.get(parent);
        let thread = Thread {
            ids,
            name: parent.name,
            space: match ids.0 == parent.ids.0 {
                true => Rc::clone(&parent.space),
                false => Rc::new(RefCell::clone(&parent.space)),
            },
            identity,
            balance: Balance::default(),
            faults: FaultTime::default(),
            ended_at: None,
        };
        self.by_tid.insert(ids.1, thread);
    }

    pub fn exec(&mut self, ids: Ids, name: Name, identity: Identity) {
        // If it is not the process's first thread, it has taken the tid of that.
        let is_it = |thread: &&Thread| thread.ids.0 == ids.0 && thread.ended_at.is_none();
        let before = (self.by_tid.get(&ids.1).filter(is_it)).or_else(|| self.all().find(is_it));
        let before = before
            .map(|it| it.ids.1)
            .and_then(|tid| self.by_tid.remove(&tid));
        let thread = Thread {
            ids,
            name,
            space: Rc::default(),
            identity,
            balance: before.map(|it| it.balance).unwrap_or_default(),
            faults: FaultTime::default(),
            ended_at: None,
        };
        self.by_tid.insert(ids.1, thread);
    }

    pub fn swap_balances(&mut self, first: Ids, second: Ids) {
        if first.1 != second.1
            && let [Some(first), Some(second)] = self.by_tid.get_disjoint_mut([&first.1, &second.1])
        {
            std::mem::swap(&mut first.balance, &mut second.balance);
        }
    }

    pub fn exit(&mut self, ids: Ids, time: u64) {
        if let Some(thread) = self.known(ids).filter(|it| it.ended_at.is_none()) {
            thread.ended_at = Some(time);
            self.ended.push_back((time, ids.1));
        }
    }

    /// Forgets the threads of which no more records will come.
    pub fn forget_ended(&mut self, now: u64) {
        while let Some((time, tid)) = self.ended.pop_front_if(|it| it.0 + EXIT_GRACE < now) {
            if self
                .by_tid
                .get(&tid)
                .is_some_and(|it| it.ended_at == Some(time))
            {
                self.by_tid.remove(&tid);
            }
        }
    }

    /// After records were lost, forgets what those may have changed.
    pub fn invalidate(&mut self, now: u64) {
        for ids in self.all_ids() {
            self.get(ids).space.replace(AddressSpace::stale());
            if os::is_gone(ids.0, ids.1) {
                self.exit(ids, now);
            }
        }
    }
}
