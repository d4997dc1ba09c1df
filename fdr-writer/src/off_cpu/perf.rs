//! The kernel's queue of context switches on one CPU.

use std::io;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use fdr_format::extension::ThreadState;

use crate::sampler::perf::{Descriptor, Event};

/// 10,000 switches, and half of what a user may lock for each CPU by default.
const DATA_BYTES: usize = 256 << 10;
/// With less room than this, the kernel may have refused a record.
const SLACK_BYTES: u64 = 256;

/// Words of `perf_event_mmap_page`.
const DATA_HEAD: usize = 128;
const DATA_TAIL: usize = 129;

const RECORD_LOST: u32 = 2;
const RECORD_COMM: u32 = 3;
const RECORD_EXIT: u32 = 4;
const RECORD_SWITCH: u32 = 14;
const MISC_OUT: u64 = 1 << 13;
const MISC_PREEMPT: u64 = 1 << 14;

/// A change of state at a time of `CLOCK_MONOTONIC`. A thread that has ended has no state.
#[derive(Clone, Copy)]
pub struct Switch {
    pub nanoseconds: u64,
    pub thread: (u32, u32),
    pub state: Option<ThreadState>,
}

/// What a reading found besides switches.
#[derive(Default)]
pub struct Reading {
    /// Records that the kernel has dropped. It tells only once it has room again.
    pub lost: u64,
    /// The queue was full, so records after this time may be missing.
    pub full_since: Option<u64>,
}

pub struct CpuQueue(Event);

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for CpuQueue {}

impl CpuQueue {
    pub fn open(cpu: i32) -> io::Result<Self> {
        Descriptor::switches_of_children(cpu)?
            .into_queue(DATA_BYTES)
            .map(Self)
    }

    pub fn read(&mut self, into: &mut Vec<Switch>) -> Reading {
        let (control, data) = self.0.words();
        let word = |offset: u64| data[(offset / 8) as usize % data.len()].load(Acquire);
        let tail = control[DATA_TAIL].load(Acquire);
        let head = control[DATA_HEAD].load(Acquire);
        let (mut at, mut latest, mut reading) = (tail, 0, Reading::default());
        while at < head {
            let header = word(at);
            let (kind, misc, bytes) = (header as u32, header >> 32, (header >> 48).max(24));
            // Every record ends with the thread that was on the CPU, and the time.
            let (ids, nanoseconds) = (word(at + bytes - 16), word(at + bytes - 8));
            let mut add = |state| {
                into.push(Switch {
                    nanoseconds,
                    thread: (ids as u32, (ids >> 32) as u32),
                    state,
                });
            };
            match kind {
                RECORD_SWITCH if misc & MISC_OUT == 0 => add(Some(ThreadState::Running)),
                RECORD_SWITCH if misc & MISC_PREEMPT != 0 => add(Some(ThreadState::Preempted)),
                RECORD_SWITCH => add(Some(ThreadState::Blocked)),
                // The first sign of a program, which is on a CPU already when its `exec` enables the event.
                RECORD_COMM => add(Some(ThreadState::Running)),
                RECORD_EXIT => add(None),
                RECORD_LOST => reading.lost += word(at + 16),
                _ => {}
            }
            (at, latest) = (at + bytes, nanoseconds);
        }
        control[DATA_TAIL].store(head, SeqCst);
        let used = control[DATA_HEAD].load(SeqCst) - tail;
        reading.full_since = (used + SLACK_BYTES > size_of_val(data) as u64).then_some(latest);
        reading
    }
}
