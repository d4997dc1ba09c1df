//! The kernel's queue of context switches on one CPU.

use std::io;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use fdr_format::extension::ThreadState;

use super::proc;
use crate::perf::{Descriptor, Event};

/// The sizes to try. The first holds 10,000 switches, and is half of what a user may lock for each CPU by default.
const DATA_BYTES: [usize; 3] = [256 << 10, 64 << 10, 16 << 10];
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
    /// One for each CPU, as large as the limit on locked memory lets them be.
    ///
    /// An event that children inherit can be mapped only if it is bound to a CPU. One that is left out
    /// would hide switches, so that is an error even if the CPU is offline now.
    pub fn open_all(program: Option<u32>) -> io::Result<Vec<Self>> {
        let refused = |cause: io::Error| {
            let hint = match cause.kind() {
                io::ErrorKind::PermissionDenied => {
                    " (it takes kernel.perf_event_paranoid of 2 or less)"
                }
                _ => "",
            };
            io::Error::new(
                cause.kind(),
                format!("perf_event_open failed: {cause}{hint}"),
            )
        };
        let cpus = proc::possible_cpus()?;
        'sizes: for bytes in DATA_BYTES {
            let mut queues = Vec::new();
            for &cpu in &cpus {
                let event = Descriptor::switches(cpu, program).map_err(refused)?;
                match event.into_queue(bytes) {
                    Ok(queue) => queues.push(Self(queue)),
                    Err(_) => continue 'sizes,
                }
            }
            return Ok(queues);
        }
        Err(io::Error::other(
            "perf_event_open has too little locked memory (see kernel.perf_event_mlock_kb and ulimit -l)",
        ))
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
