//! Opens the perf events, with queues as large as the limit on locked memory lets them be.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use fdr_ring::{NANOSECONDS_PER_SECOND, os};
use fdr_unwind::Registers;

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

    /// The waiting ends for good when `stop` can be read.
    pub fn waiter(&self, stop: &impl AsRawFd) -> Waiter {
        let watch = |fd: RawFd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        };
        let queues = self.cpus.iter().map(|(event, _)| event.as_raw_fd());
        Waiter(
            [stop.as_raw_fd()]
                .into_iter()
                .chain(queues)
                .map(watch)
                .collect(),
        )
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

pub struct Waiter(Vec<libc::pollfd>);

impl Waiter {
    /// Waits until a queue is half full, or for `limit`. Says whether to go on.
    pub fn wait(&mut self, limit: Duration) -> bool {
        // SAFETY: the call writes only within the list.
        unsafe {
            libc::poll(
                self.0.as_mut_ptr(),
                self.0.len() as _,
                limit.as_millis() as _,
            )
        };
        // An event whose threads have all ended is always ready.
        for event in &mut self.0[1..] {
            if event.revents & !libc::POLLIN != 0 {
                event.fd = -1;
            }
        }
        self.0[0].revents == 0
    }
}
