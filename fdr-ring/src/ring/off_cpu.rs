//! The off-CPU region: a queue of the changes of threads' states, which one thread writes.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fdr_format::extension::ThreadState;

use super::{Ring, Word, acquire, fence, join, split, store_all};

pub(super) const CONTROL_WORDS: usize = 16;
const PLACE_WORDS: usize = 2;

const HEAD: usize = 0;
const WATERMARK: usize = 1;
const DROPPED: usize = 2;
const NAMESPACE: usize = 3;
const IS_ON: usize = 4;
const IS_FOR_RULE: usize = 5;

const STATE_SHIFT: u32 = 28;
/// Linux's ids have 22 bits. Those above them hold the CPU plus 1: its low bits in the pid, and the rest in the tid.
const ID_BITS: u32 = 22;
const CPU_BITS_IN_PID: u32 = 9;
const MAX_CPUS: u32 = 1 << (CPU_BITS_IN_PID + STATE_SHIFT - ID_BITS);
const CPU_IN_PID: u32 = ((1 << CPU_BITS_IN_PID) - 1) << ID_BITS;
const DELAY_LENGTH: u32 = 12;
const DELAY_SLACK: u32 = 13;
const DELAY_END: u32 = 14;
const UNKNOWN: u32 = 15;

/// From `tick` on, a thread is in `state`, or nothing is known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateChange {
    /// When it changed.
    pub tick: u64,
    /// A pid and a tid.
    pub thread: (u32, u32),
    /// `None` if it is unknown.
    pub state: Option<ThreadState>,
    /// The CPU that it runs on or waits for, if that is known.
    pub cpu: Option<u32>,
}

impl StateChange {
    /// As a change's thread, it makes the states of all threads unknown.
    pub const EVERY_THREAD: (u32, u32) = (0, 0);

    /// A change on no known CPU.
    pub fn new(tick: u64, thread: (u32, u32), state: Option<ThreadState>) -> Self {
        let cpu = None;
        Self {
            tick,
            thread,
            state,
            cpu,
        }
    }
}

/// A thread waited for a CPU for `ticks`, in waits that ended in the `slack` ticks before `end`.
///
/// With the tid [`Self::THROTTLED`], it was the process's cgroup that was throttled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    /// A pid and a tid.
    pub thread: (u32, u32),
    /// The sum of the waits.
    pub ticks: u64,
    /// The length of the window in which they ended.
    pub slack: u64,
    /// The end of that window.
    pub end: u64,
}

impl Delay {
    /// No thread has this tid.
    pub const THROTTLED: u32 = 0;
}

/// What a queue holds of some positions.
#[derive(Default)]
pub struct StateCopy {
    /// Where they were in the queue.
    pub positions: Range<u64>,
    /// In the queue's order.
    pub changes: Vec<StateChange>,
    /// In the queue's order.
    pub delays: Vec<Delay>,
}

/// Each thread's changes are in order of time.
#[derive(Clone, Copy)]
pub struct StateQueue<'a> {
    control: &'a [Word],
    places: &'a [[Word; PLACE_WORDS]],
}

impl<'a> Ring<'a> {
    /// `None` unless the ring has room for off-CPU time.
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
        self.control[NAMESPACE].store(namespace, Relaxed);
        self.control[IS_ON].store(1, Release);
    }

    /// Says that the writer has stopped.
    pub fn end(&self) {
        self.control[IS_ON].store(0, Release);
    }

    /// Whether a writer is at work.
    pub fn is_on(&self) -> bool {
        acquire(&self.control[IS_ON]) != 0
    }

    /// The pid namespace in which the ids hold.
    pub fn namespace(&self) -> u64 {
        self.control[NAMESPACE].load(Relaxed)
    }

    /// Appends a change, over the oldest if the queue is full.
    pub fn push(&self, change: StateChange) {
        let code = change.state.map_or(UNKNOWN, |state| state as u32);
        let cpu = change
            .cpu
            .filter(|&cpu| cpu < MAX_CPUS - 1)
            .map_or(0, |cpu| cpu + 1);
        let (pid, tid) = change.thread;
        let pid = pid | (cpu << ID_BITS) & CPU_IN_PID;
        self.put(
            change.tick,
            (pid, tid | cpu >> CPU_BITS_IN_PID << ID_BITS),
            code,
        );
    }

    /// Appends a delay, which takes three places.
    pub fn push_delay(&self, delay: Delay) {
        self.put(delay.ticks, delay.thread, DELAY_LENGTH);
        self.put(delay.slack, delay.thread, DELAY_SLACK);
        self.put(delay.end, delay.thread, DELAY_END);
    }

    fn put(&self, ticks: u64, (pid, tid): (u32, u32), code: u32) {
        let head = self.control[HEAD].load(Relaxed);
        // A reader that sees the new words also sees the head that marks the old ones as overwritten.
        fence(Release);
        store_all(
            self.place(head),
            [ticks, join(pid, tid | code << STATE_SHIFT)],
        );
        self.control[HEAD].store(head.wrapping_add(1), Release);
    }

    /// Says that every change up to `tick` has been pushed.
    pub fn set_watermark(&self, tick: u64) {
        self.control[WATERMARK].store(tick, Release);
    }

    /// The tick up to which every change has been pushed.
    pub fn watermark(&self) -> u64 {
        acquire(&self.control[WATERMARK])
    }

    /// Says whether only a rule has asked for the changes.
    pub fn set_for_rule(&self, is_for_rule: bool) {
        self.control[IS_FOR_RULE].store(is_for_rule.into(), Relaxed);
    }

    /// See [`Self::set_for_rule`].
    pub fn is_for_rule(&self) -> bool {
        self.control[IS_FOR_RULE].load(Relaxed) != 0
    }

    /// Counts changes that could not be recorded.
    pub fn count_dropped(&self, changes: u64) {
        self.control[DROPPED].fetch_add(changes, Relaxed);
    }

    /// How many changes could not be recorded.
    pub fn dropped(&self) -> u64 {
        self.control[DROPPED].load(Relaxed)
    }

    /// What has not been overwritten from position `from` on, up to a delay that is still being written.
    pub fn copy(&self, from: u64) -> StateCopy {
        // The place at the head may be half written.
        let oldest = |head: u64| head.saturating_sub(self.places.len() as u64 - 1);
        let head = acquire(&self.control[HEAD]);
        let first = from.max(oldest(head));
        let read = |position| {
            let [ticks, thread] = self.place(position);
            let (pid, rest) = split(thread.load(Relaxed));
            let tid = rest & ((1 << STATE_SHIFT) - 1);
            (ticks.load(Relaxed), (pid, tid), rest >> STATE_SHIFT)
        };
        let places: Vec<_> = (first..head).map(read).collect();
        fence(Acquire);
        let overwritten = oldest(self.control[HEAD].load(Relaxed))
            .saturating_sub(first)
            .min(places.len() as u64);
        let (mut rest, mut copy) = (&places[overwritten as usize..], StateCopy::default());
        loop {
            rest = match *rest {
                [] | [(.., DELAY_LENGTH)] | [(.., DELAY_LENGTH), (.., DELAY_SLACK)] => break,
                [
                    (ticks, thread, DELAY_LENGTH),
                    (slack, _, DELAY_SLACK),
                    (end, _, DELAY_END),
                    ..,
                ] => {
                    copy.delays.push(Delay {
                        thread,
                        ticks,
                        slack,
                        end,
                    });
                    &rest[3..]
                }
                [(.., DELAY_LENGTH..=DELAY_END), ..] => &rest[1..],
                [(tick, (pid, tid), code), ..] => {
                    let cpu = (pid & CPU_IN_PID) >> ID_BITS | tid >> ID_BITS << CPU_BITS_IN_PID;
                    copy.changes.push(StateChange {
                        tick,
                        thread: (pid & !CPU_IN_PID, tid & ((1 << ID_BITS) - 1)),
                        state: ThreadState::from_code(code),
                        cpu: cpu.checked_sub(1),
                    });
                    &rest[1..]
                }
            };
        }
        copy.positions = first + overwritten..first + (places.len() - rest.len()) as u64;
        copy
    }
}

#[cfg(all(loom, test))]
mod loom_tests {
    use super::*;

    const THREAD: (u32, u32) = (1, 1);

    fn queue(places: usize) -> StateQueue<'static> {
        let words = (0..CONTROL_WORDS + places * PLACE_WORDS).map(|_| Word::new(0));
        let (control, rest) = Vec::leak(words.collect()).split_at(CONTROL_WORDS);
        let places = rest.as_chunks().0;
        StateQueue { control, places }
    }

    /// Both of its words tell its position.
    fn change(position: u64) -> StateChange {
        StateChange {
            tick: position + 1,
            thread: (1, position as u32 + 1),
            state: Some(ThreadState::Running),
            cpu: Some(position as u32 * 500),
        }
    }

    fn model(test: fn()) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = model.preemption_bound.or(Some(2));
        model.check(test);
    }

    #[test]
    fn loom_a_copy_of_states_is_never_torn_and_reaches_the_watermark() {
        model(|| {
            let queue = queue(2);
            let reader = loom::thread::spawn(move || (queue.watermark(), queue.copy(0)));
            for position in 0..3 {
                queue.push(change(position));
                queue.set_watermark(position + 1);
            }
            let (watermark, copy) = reader.join().unwrap();
            assert!(copy.positions.end >= watermark);
            assert_eq!(copy.changes, Vec::from_iter(copy.positions.map(change)));
        });
    }

    #[test]
    fn loom_a_delay_is_copied_whole_and_once() {
        model(|| {
            let queue = queue(4);
            let reader = loom::thread::spawn(move || queue.copy(0));
            let delay = Delay {
                thread: THREAD,
                ticks: 1,
                slack: 2,
                end: 3,
            };
            queue.push_delay(delay);
            let early = reader.join().unwrap();
            let late = queue.copy(early.positions.end);
            assert_eq!([early.delays, late.delays].concat(), [delay]);
        });
    }
}
