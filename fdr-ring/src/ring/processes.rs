//! The processes that have sleds, which the supervisor patches from outside.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Counter, Ring, Word, acquire, join, split, store_all};

/// loom makes every word anew for each of its many runs.
pub(super) const SLOTS: usize = if cfg!(loom) { 0 } else { 4096 };
pub(super) const SLOT_WORDS: usize = 4;

/// `pid:access`, or 0 while the slot is free.
const STATE: usize = 0;
const NAMESPACE: usize = 1;
const LIST: usize = 2;
/// Tells a process from the next one in the same slot.
const SERIAL: usize = 3;

/// What the supervisor has found out about a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The slot is being filled in.
    Preparing = 1,
    /// The supervisor has yet to check its access, or is asked to check again.
    Unknown,

    /// The supervisor can write its code.
    Granted,
    /// The kernel does not let the supervisor write its code.
    Refused,
    /// The process is about to change its user or the like, and waits for the supervisor to check first.
    Changing,
}

impl Access {
    /// Whether the supervisor has yet to answer.
    pub fn is_pending(self) -> bool {
        !matches!(self, Self::Granted | Self::Refused)
    }
}

/// A process, as it describes itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    /// In the process's own pid namespace.
    pub pid: u32,
    /// That namespace.
    pub namespace: u64,
    /// Where its list of modules is, in its own memory.
    pub list: u64,
}

/// A process's slot. Its methods do nothing once the slot has gone to another.
#[derive(Clone, Copy)]
pub struct ProcessSlot<'a> {
    words: &'a [Word],
    /// What the slot said when it was read.
    pub process: Process,
    /// Unique in the ring.
    pub serial: u64,
}

impl<'a> ProcessSlot<'a> {
    fn read(words: &'a [Word]) -> Option<Self> {
        let (pid, access) = split(acquire(&words[STATE]));
        let [namespace, list, serial] = [NAMESPACE, LIST, SERIAL].map(|at| acquire(&words[at]));
        let process = Process {
            pid,
            namespace,
            list,
        };
        (access > Access::Preparing as u32).then_some(Self {
            words,
            process,
            serial,
        })
    }

    /// What the supervisor has found out. A slot that has been freed gives [`Access::Refused`].
    pub fn access(&self) -> Access {
        let (pid, code) = split(acquire(&self.words[STATE]));
        // The supervisor frees the slot of a process that it cannot find.
        if pid != self.process.pid || acquire(&self.words[SERIAL]) != self.serial {
            return Access::Refused;
        }

        let mut known = [Access::Granted, Access::Refused, Access::Changing].into_iter();
        known
            .find(|&it| it as u32 == code)
            .unwrap_or(Access::Unknown)
    }

    fn replace_state(&self, new: u64) {
        let is_same = |state| {
            split(state).0 == self.process.pid && acquire(&self.words[SERIAL]) == self.serial
        };
        let _ = self.words[STATE].fetch_update(SeqCst, SeqCst, |it| is_same(it).then_some(new));
    }

    /// Stores the supervisor's finding, or the process's request for another.
    pub fn set_access(&self, access: Access) {
        self.replace_state(join(self.process.pid, access as u32));
    }

    /// Lets another process have the slot.
    pub fn free(&self) {
        self.replace_state(0);
    }
}

impl<'a> Ring<'a> {
    fn process_slots(&self) -> impl Iterator<Item = &'a [Word]> + use<'a> {
        let slots = self.processes;
        (0..).map_while(move |index| slots.get(index))
    }

    /// Lists a process. It is async-signal-safe, and fails if the table is full.
    pub fn add_process(&self, process: Process) -> Option<ProcessSlot<'a>> {
        let state = |access| join(process.pid, access as u32);
        let take = |(_, words): &(usize, &[Word])| {
            words[STATE].load(Relaxed) == 0
                && (words[STATE].compare_exchange(0, state(Access::Preparing), SeqCst, SeqCst))
                    .is_ok()
        };
        let (index, words) = self.process_slots().enumerate().find(take)?;
        (self.counter(Counter::ProcessSlotsUsed)).fetch_max(index as u64 + 1, SeqCst);
        let serial = self.counter(Counter::ProcessSerials).fetch_add(1, SeqCst);
        store_all(
            &words[NAMESPACE..],
            [process.namespace, process.list, serial],
        );
        words[STATE].store(state(Access::Unknown), SeqCst);
        ProcessSlot::read(words)
    }

    /// Every process that is listed.
    pub fn processes(&self) -> impl Iterator<Item = ProcessSlot<'a>> + use<'a> {
        let used = acquire(self.counter(Counter::ProcessSlotsUsed));
        (self.process_slots().take(used as usize)).filter_map(ProcessSlot::read)
    }
}
