//! Opens the perf events, with queues as large as the limit on locked memory lets them be.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use fdr_ring::{NANOSECONDS_PER_SECOND, os};
use fdr_unwind::Registers;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::off_cpu::proc;
use crate::perf::{self, ClockOptions, Descriptor};
use crate::perf_queue::Queue;

const MAX_STACK_BYTES: usize = 32 << 10;
const MIN_STACK_BYTES: usize = 8 << 10;
/// The copies of stacks shrink until a queue has room for this many.
const SAMPLES_IN_QUEUE: usize = 32;
const MIN_QUEUE_BYTES: usize = 64 << 10;
const MAX_QUEUE_BYTES: usize = 16 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
/// A queue is to hold the samples of an eighth of a second.
const QUEUES_PER_SECOND: usize = 8;

pub struct Events {
    /// One for each CPU, since an event that children inherit can be mapped only if it is bound to one.
    pub cpus: Vec<(Descriptor, Queue)>,
    pub options: ClockOptions,
}

impl Events {
    /// Whether [`Self::open`] can be expected to work, also after the queues for off-CPU time have had their share.
    pub fn probe(has_off_cpu: bool) -> io::Result<()> {
        if perf::is_killed_by_seccomp() {
            return Err(io::Error::other("a seccomp filter forbids it"));
        }
        let _switches = has_off_cpu.then(crate::off_cpu::reserve_queues);
        Self::open_within(0, 1, MIN_QUEUE_BYTES).map(drop)
    }

    pub fn open(pid: u32, hz: u32) -> io::Result<Self> {
        let wanted = (hz as usize / QUEUES_PER_SECOND).max(SAMPLES_IN_QUEUE) * MAX_STACK_BYTES;
        Self::open_within(pid, hz, wanted.next_power_of_two().min(MAX_QUEUE_BYTES))
    }

    fn open_within(pid: u32, hz: u32, max_bytes: usize) -> io::Result<Self> {
        let cpus = proc::possible_cpus()?;
        let share = 1 << (MAX_TOTAL_BYTES / cpus.len()).ilog2();
        let smallest = MIN_QUEUE_BYTES.max(os::page_size());
        let mut bytes = max_bytes.min(share).max(smallest);
        let mut options = ClockOptions {
            period: NANOSECONDS_PER_SECOND / u64::from(hz),
            registers: Registers::PERF_MASK,
            stack_bytes: 0,
            wakeup_bytes: 0,
            has_kernel: true,
            counts_losses: true,
        };
        'sizes: while bytes >= smallest {
            let stack_bytes = (bytes / SAMPLES_IN_QUEUE).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES);
            (options.stack_bytes, options.wakeup_bytes) = (stack_bytes as u32, bytes as u32 / 2);
            let mut queues = Vec::new();
            for &cpu in &cpus {
                let event = open_clock(pid, cpu, &mut options)?;
                let Ok(queue) = event.queue(bytes) else {
                    bytes /= 2;
                    continue 'sizes;
                };
                queues.push((event, queue));
            }
            return Ok(Self {
                cpus: queues,
                options,
            });
        }
        Err(io::Error::other(
            "too little memory may be locked (see kernel.perf_event_mlock_kb and ulimit -l)",
        ))
    }

    /// See [`Descriptor::remap`].
    pub fn remap(&mut self) -> io::Result<()> {
        (self.cpus.iter_mut()).try_for_each(|(event, queue)| event.remap(queue))
    }

    /// How many records the kernel has dropped on each CPU, as far as it can tell.
    pub fn lost(&self) -> impl Iterator<Item = u64> {
        (self.cpus.iter()).map(|(event, _)| event.lost().unwrap_or(0))
    }

    /// Waits until a queue is half full, or for `limit`. Returns false once `stop` can be read.
    ///
    /// An event whose threads have all ended is always ready, so it is added to `hung_up` and left out from then on.
    pub fn wait(&self, stop: BorrowedFd, limit: Duration, hung_up: &mut HashSet<usize>) -> bool {
        let live: Vec<_> = (0..self.cpus.len())
            .filter(|cpu| !hung_up.contains(cpu))
            .collect();
        let queues = live.iter().map(|&cpu| self.cpus[cpu].0.as_fd());
        let watch = |it| PollFd::from_borrowed_fd(it, PollFlags::IN);
        let mut all: Vec<_> = [stop].into_iter().chain(queues).map(watch).collect();
        let _ = poll(&mut all, Timespec::try_from(limit).ok().as_ref());
        for (&cpu, event) in live.iter().zip(&all[1..]) {
            if !(event.revents() - PollFlags::IN).is_empty() {
                hung_up.insert(cpu);
            }
        }
        all[0].revents().is_empty()
    }
}

/// Gives up the options that the kernel refuses.
fn open_clock(pid: u32, cpu: i32, options: &mut ClockOptions) -> io::Result<Descriptor> {
    loop {
        let error = match Descriptor::sampling_clock(pid, cpu, options) {
            Ok(event) => return Ok(event),
            Err(error) => error,
        };
        match error.kind() {
            io::ErrorKind::PermissionDenied if options.has_kernel => options.has_kernel = false,
            // Before Linux 6.0.
            io::ErrorKind::InvalidInput if options.counts_losses => options.counts_losses = false,
            _ => return Err(error),
        }
    }
}
