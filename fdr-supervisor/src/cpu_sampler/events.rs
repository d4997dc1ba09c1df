//! Opens the perf events, with queues as large as the limit on locked memory lets them be.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use fdr_ring::{NANOSECONDS_PER_SECOND, os};
use fdr_unwind::Registers;
use perf_event_open_sys::bindings as sys;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Plan;
use crate::off_cpu::proc;
use crate::perf::{self, Descriptor, SampleOptions, Task};
use crate::perf_set::{EventSet, Target, max_descriptors, max_rule_bytes};

const MAX_STACK_BYTES: usize = 32 << 10;
const MIN_STACK_BYTES: usize = 8 << 10;
/// The copies of stacks shrink until a queue has room for this many.
const SAMPLES_IN_QUEUE: usize = 32;
const MIN_QUEUE_BYTES: usize = 64 << 10;
const MAX_QUEUE_BYTES: usize = 16 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
/// A queue is to hold the samples of an eighth of a second.
const QUEUES_PER_SECOND: usize = 8;

/// A rule locks no more for all CPUs, unless their smallest queues do.
const RULE_TOTAL_BYTES: usize = 4 << 20;
/// Faults come in bursts, and each sample takes the whole room for its stack in the queue.
const FAULT_STACK_BYTES: u32 = 4 << 10;

/// One in so many minor faults is sampled, at the full and at the reduced rate. Primes keep in step with no loop.
pub const FAULT_PERIODS: [u64; 2] = [61, 977];

/// What an event samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    Clock,
    MajorFaults,
    /// With an index into [`FAULT_PERIODS`]. Only one of them is on.
    MinorFaults(usize),
}

pub struct Events {
    pub cpus: Vec<EventSet<Counter>>,
    /// By the events' ids.
    pub counters: HashMap<u64, Counter>,
    /// Those of the clock, less what the kernel has refused.
    pub options: SampleOptions,
    /// The counter that also reports the threads and their code, and so has to stay on.
    pub tracker: Counter,
}

impl Events {
    /// Whether [`Self::open`] can be expected to work, also after the queues for off-CPU time have had their share.
    pub fn probe(has_off_cpu: bool) -> io::Result<()> {
        if perf::is_killed_by_seccomp() {
            return Err(io::Error::other("a seccomp filter forbids it"));
        }
        let _switches = has_off_cpu.then(crate::off_cpu::reserve_queues);
        let plan = Plan {
            hz: Some(1),
            ..Plan::default()
        };
        Self::open_within(&Target::Exec(0), plan, false, MIN_QUEUE_BYTES).map(drop)
    }

    pub fn open(target: &Target, plan: Plan, has_budget: bool) -> io::Result<Self> {
        let hz = plan.hz.unwrap_or(0) as usize;
        let wanted = (hz / QUEUES_PER_SECOND).max(SAMPLES_IN_QUEUE) * MAX_STACK_BYTES;
        Self::open_within(
            target,
            plan,
            has_budget,
            wanted.next_power_of_two().min(MAX_QUEUE_BYTES),
        )
    }

    fn open_within(
        target: &Target,
        plan: Plan,
        has_budget: bool,
        max_bytes: usize,
    ) -> io::Result<Self> {
        // Each new thread has to copy every CPU's events.
        let cpus = match plan.is_for_rule {
            true => proc::online_cpus()?,
            false => proc::possible_cpus()?,
        };
        let mut counters = Vec::new();
        if plan.has_faults && (plan.hz.is_none() || 4 * cpus.len() <= max_descriptors()) {
            counters.extend([Counter::MajorFaults, Counter::MinorFaults(0)]);
            counters.extend(has_budget.then_some(Counter::MinorFaults(1)));
        }
        counters.extend(plan.hz.map(|_| Counter::Clock));
        let target = target.within_limit(cpus.len() * counters.len());
        let share = match plan.is_for_rule {
            true if cpus.len() * MIN_QUEUE_BYTES > max_rule_bytes() => {
                return Err(io::Error::other("so many CPUs take a higher ulimit -l"));
            }
            true => RULE_TOTAL_BYTES.min(max_rule_bytes() / 2) / cpus.len(),
            false => MAX_TOTAL_BYTES / cpus.len(),
        };
        let smallest = MIN_QUEUE_BYTES.max(os::page_size());
        let mut bytes = max_bytes.min(1 << share.ilog2()).max(smallest);
        let mut options = SampleOptions {
            counter: sys::PERF_COUNT_SW_CPU_CLOCK,
            period: NANOSECONDS_PER_SECOND / u64::from(plan.hz.unwrap_or(1)),
            registers: Registers::PERF_MASK,
            stack_bytes: 0,
            wakeup_bytes: 0,
            is_on: true,
            has_kernel: true,
            tracks_threads: false,
            has_switches: false,
            has_page_size: plan.has_faults,
            counts_losses: true,
        };
        'sizes: while bytes >= smallest {
            let stack_bytes = (bytes / SAMPLES_IN_QUEUE).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES);
            (options.stack_bytes, options.wakeup_bytes) = (stack_bytes as u32, bytes as u32 / 2);
            let (mut sets, mut ids) = (Vec::new(), HashMap::new());
            for &cpu in &cpus {
                let open = |counter: Counter, task| {
                    let event = open_within_refusals(task, cpu, &mut options, |options| {
                        // Switches are dear. A rule takes them only to see the time in the kernel.
                        options.has_switches = plan.hz.is_some()
                            && !(plan.is_for_rule && (options.has_kernel || has_budget));
                        SampleOptions {
                            tracks_threads: counter == counters[0],
                            ..counter.options(*options)
                        }
                    })?;
                    ids.insert(event.id()?, counter);
                    Ok(event)
                };
                let Some(set) = EventSet::open(&target, &counters, bytes, open)? else {
                    bytes /= 2;
                    continue 'sizes;
                };
                sets.push(set);
            }
            return Ok(Self {
                cpus: sets,
                counters: ids,
                options,
                tracker: counters[0],
            });
        }
        Err(io::Error::other(
            "too little memory may be locked (see kernel.perf_event_mlock_kb and ulimit -l)",
        ))
    }

    /// See [`Descriptor::remap`].
    pub fn remap(&mut self) -> io::Result<()> {
        self.cpus.iter_mut().try_for_each(EventSet::remap)
    }

    pub fn switch(&self, counter: Counter, is_on: bool) {
        (self.cpus.iter()).for_each(|set| set.switch(|it| it == counter, is_on));
    }

    /// How many records the kernel has dropped on each CPU, as far as it can tell.
    pub fn lost(&self) -> impl Iterator<Item = u64> {
        (self.cpus.iter()).map(|set| {
            set.events
                .iter()
                .filter_map(|(_, event)| event.lost())
                .sum()
        })
    }

    /// Waits until a queue is half full or `stop` can be read, or for `limit`.
    ///
    /// An event whose threads have all ended is always ready, so it is added to `hung_up` and left out from then on.
    pub fn wait(&self, stop: Option<BorrowedFd>, limit: Duration, hung_up: &mut HashSet<usize>) {
        let live: Vec<_> = (0..self.cpus.len())
            .filter(|cpu| !hung_up.contains(cpu))
            .collect();
        let queues = live.iter().map(|&cpu| self.cpus[cpu].owner().as_fd());
        let watch = |it| PollFd::from_borrowed_fd(it, PollFlags::IN);
        let mut all: Vec<_> = queues.chain(stop).map(watch).collect();
        let _ = poll(&mut all, Timespec::try_from(limit).ok().as_ref());
        for (&cpu, event) in live.iter().zip(&all) {
            if !(event.revents() - PollFlags::IN).is_empty() {
                hung_up.insert(cpu);
            }
        }
    }
}

impl Counter {
    fn options(self, clock: SampleOptions) -> SampleOptions {
        let (counter, period) = match self {
            Self::Clock => {
                return SampleOptions {
                    has_page_size: false,
                    ..clock
                };
            }
            Self::MajorFaults => (sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1),
            Self::MinorFaults(rate) => (sys::PERF_COUNT_SW_PAGE_FAULTS_MIN, FAULT_PERIODS[rate]),
        };
        SampleOptions {
            counter,
            period,
            stack_bytes: FAULT_STACK_BYTES,
            is_on: self != Self::MinorFaults(1),
            has_switches: false,
            ..clock
        }
    }
}

/// Gives up the `options` that the kernel refuses. `adapt` makes the event's own from them.
fn open_within_refusals(
    task: Task,
    cpu: i32,
    options: &mut SampleOptions,
    adapt: impl Fn(&mut SampleOptions) -> SampleOptions,
) -> io::Result<Descriptor> {
    loop {
        let error = match Descriptor::sampling(task, cpu, &adapt(options)) {
            Ok(event) => return Ok(event),
            Err(error) => error,
        };
        match error.kind() {
            io::ErrorKind::PermissionDenied if options.has_kernel => options.has_kernel = false,
            // Before Linux 6.0, and before 5.11.
            io::ErrorKind::InvalidInput if options.counts_losses => options.counts_losses = false,
            io::ErrorKind::InvalidInput if options.has_page_size => options.has_page_size = false,
            _ => return Err(error),
        }
    }
}
