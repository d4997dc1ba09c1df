//! The kernel's queue of context switches on one CPU.

use std::io;

use fdr_format::extension::ThreadState;
use perf_event_open_sys::bindings as sys;

use super::proc;
use crate::perf::Descriptor;
use crate::perf_set::{EventSet, Target};

/// The sizes to try. The first holds 10,000 switches, and is half of what a user may lock for each CPU by default.
const DATA_BYTES: [usize; 3] = [256 << 10, 64 << 10, 16 << 10];
/// With less room than this, the kernel may have refused a record.
const SLACK_BYTES: u64 = 256;

/// A change of state at a time of `CLOCK_MONOTONIC`. A thread that has ended has no state.
#[derive(Clone, Copy)]
pub struct ContextSwitch {
    pub nanoseconds: u64,
    pub thread: (u32, u32),
    pub state: Option<ThreadState>,
    pub cpu: Option<u32>,
}

/// What a reading found besides switches.
#[derive(Default)]
pub struct Reading {
    /// Records that the kernel has dropped. It tells only once it has room again.
    pub lost: u64,
    /// The queue was full, so records after this time may be missing.
    pub full_since: Option<u64>,
}

/// With the number of its CPU.
pub struct CpuQueue(EventSet<()>, u32);

impl CpuQueue {
    /// One for each CPU, as large as the limit on locked memory and `max_bytes` for all let them be.
    ///
    /// A CPU that is left out would hide switches, so that is an error even if the CPU is offline now.
    pub fn open_all(target: &Target, max_bytes: usize) -> io::Result<Vec<Self>> {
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
        let fits = |&bytes: &usize| bytes * cpus.len() <= max_bytes || bytes == DATA_BYTES[2];
        'sizes: for bytes in DATA_BYTES.into_iter().filter(fits) {
            let mut queues = Vec::new();
            for &cpu in &cpus {
                let open = |(), task| Descriptor::context_switches(task, cpu);
                match EventSet::open(target, &[()], bytes, open).map_err(refused)? {
                    Some(events) => queues.push(Self(events, cpu as u32)),
                    None => continue 'sizes,
                }
            }
            return Ok(queues);
        }
        Err(io::Error::other(
            "perf_event_open has too little locked memory (see kernel.perf_event_mlock_kb and ulimit -l)",
        ))
    }

    /// See [`Descriptor::remap`].
    pub fn remap(&mut self) -> io::Result<()> {
        self.0.remap()
    }

    pub fn read(&mut self, into: &mut Vec<ContextSwitch>) -> Reading {
        let (mut records, mut latest, mut reading) = (self.0.queue.unread(), 0, Reading::default());
        for record in &mut records {
            let [ids, nanoseconds] = record.trailer();
            let thread = (ids as u32, (ids >> 32) as u32);
            let mut add = |state| {
                into.push(ContextSwitch {
                    nanoseconds,
                    thread,
                    state,
                    cpu: Some(self.1),
                })
            };
            match record.kind {
                sys::PERF_RECORD_SWITCH if record.misc & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 => {
                    add(Some(ThreadState::Running))
                }
                sys::PERF_RECORD_SWITCH
                    if record.misc & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 =>
                {
                    add(Some(ThreadState::Preempted))
                }
                sys::PERF_RECORD_SWITCH => add(Some(ThreadState::Blocked)),
                // The first sign of a program, which is on a CPU already when its `exec` enables the event.
                // Any thread may rename any other, but the trailer has the one that did it.
                sys::PERF_RECORD_COMM => add(Some(ThreadState::Running)),
                sys::PERF_RECORD_EXIT => add(None),
                sys::PERF_RECORD_LOST => reading.lost += record.word(1),
                _ => {}
            }
            latest = nanoseconds;
        }
        reading.full_since = (records.release() < SLACK_BYTES).then_some(latest);
        reading
    }
}
