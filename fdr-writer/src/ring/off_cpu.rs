//! The off-CPU region: a queue of the changes of threads' states, which one thread writes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fdr_format::extension::ThreadState;

use super::{Ring, Word, acquire, fence, join, split, store_all};

pub(super) const CONTROL_WORDS: usize = 16;
const PLACE_WORDS: usize = 2;

const HEAD: usize = 0;
const HORIZON: usize = 1;
const DROPPED: usize = 2;
const NAMESPACE: usize = 3;
const IS_ON: usize = 4;

const STATE_SHIFT: u32 = 28;
const UNKNOWN: u32 = 15;

/// From `tick` on, a thread is in `state`, or nothing is known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateChange {
    pub tick: u64,
    /// A pid and a tid.
    pub thread: (u32, u32),
    pub state: Option<ThreadState>,
}

impl StateChange {
    /// As a change's thread, it makes the states of all threads unknown.
    pub const EVERY_THREAD: (u32, u32) = (0, 0);
}

/// Each thread's changes are in order of time.
#[derive(Clone, Copy)]
pub struct StateQueue<'a> {
    control: &'a [Word],
    places: &'a [[Word; PLACE_WORDS]],
}

impl<'a> Ring<'a> {
    pub fn state_queue(&self) -> Option<StateQueue<'a>> {
        let (control, rest) = self.off_cpu.split_at_checked(CONTROL_WORDS)?;
        let places = rest.as_chunks().0;
        (!places.is_empty()).then_some(StateQueue { control, places })
    }
}

impl StateQueue<'_> {
    fn place(&self, position: u64) -> &[Word; PLACE_WORDS] {
        &self.places[(position % self.places.len() as u64) as usize]
    }

    /// Says that a writer is at work, whose ids hold in the pid namespace `namespace`.
    pub fn begin(&self, namespace: u64) {
        store_all(&self.control[NAMESPACE..], [namespace, 1]);
    }

    pub fn end(&self) {
        self.control[IS_ON].store(0, Release);
    }

    pub fn is_on(&self) -> bool {
        acquire(&self.control[IS_ON]) != 0
    }

    pub fn namespace(&self) -> u64 {
        self.control[NAMESPACE].load(Relaxed)
    }

    pub fn push(&self, change: StateChange) {
        let head = self.control[HEAD].load(Relaxed);
        let (pid, tid) = change.thread;
        let code = change.state.map_or(UNKNOWN, |state| state as u32);
        // A reader that sees the new words also sees the head that condemns the old ones.
        fence(Release);
        let words = [change.tick, join(pid, tid | code << STATE_SHIFT)];
        store_all(self.place(head), words);
        self.control[HEAD].store(head.wrapping_add(1), Release);
    }

    /// Says that every change up to `tick` has been pushed.
    pub fn set_horizon(&self, tick: u64) {
        self.control[HORIZON].store(tick, Release);
    }

    pub fn horizon(&self) -> u64 {
        acquire(&self.control[HORIZON])
    }

    pub fn count_dropped(&self, changes: u64) {
        self.control[DROPPED].fetch_add(changes, Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.control[DROPPED].load(Relaxed)
    }

    /// The changes from position `from` on that have not been overwritten, and the first one's position.
    pub fn copy(&self, from: u64) -> (u64, Vec<StateChange>) {
        // The place at the head may be half written.
        let oldest = |head: u64| head.saturating_sub(self.places.len() as u64 - 1);
        let head = acquire(&self.control[HEAD]);
        let first = from.max(oldest(head));
        let read = |position| {
            let [tick, thread] = self.place(position);
            let (pid, rest) = split(thread.load(Relaxed));
            StateChange {
                tick: tick.load(Relaxed),
                thread: (pid, rest & ((1 << STATE_SHIFT) - 1)),
                state: ThreadState::from_code(rest >> STATE_SHIFT),
            }
        };
        let mut changes: Vec<_> = (first..head).map(read).collect();
        fence(Acquire);
        let spoiled = oldest(self.control[HEAD].load(Relaxed))
            .saturating_sub(first)
            .min(changes.len() as u64);
        changes.drain(..spoiled as usize);
        (first + spoiled, changes)
    }
}
