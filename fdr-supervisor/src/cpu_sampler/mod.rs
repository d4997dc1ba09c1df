//! Samples programs from outside: the kernel copies their stacks, and a thread here unwinds them into the ring.
//!
//! The [`events`] fill queues with [`records`], which the [`collector`] takes in order of time. It follows the
//! [`threads`], each one's [`address_space`] and the [`code_file`]s in that. Time that no sample stands for is
//! made up by [`accounting`], and the [`writer`] puts it all into the ring.

mod accounting;
mod address_space;
mod code_file;
mod code_source;
mod collector;
mod events;
mod faults;
mod owners;
mod records;
mod threads;
mod writer;

use std::collections::HashSet;
use std::io::{self, PipeWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fdr_ring::Error;
use fdr_ring::settings::{CpuSampling, Source};

use crate::context::Context;
use crate::programs::Programs;
pub(crate) use address_space::AddressSpace;
pub(crate) use code_file::CodeFiles;
use collector::Collector;
use events::Events;
pub use events::FAULT_PERIODS;
use writer::Writer;

/// A snapshot waits about this long for the samples up to its moment.
const ROUND: Duration = Duration::from_millis(10);
/// Inside a program there is no pipe to stop the thread with, so an exit waits for up to this long.
const MAX_EMBEDDED_ROUND: Duration = Duration::from_millis(40);

/// How often the thread asks whether the budget has room for the events again.
const CLOSED_ROUND: Duration = Duration::from_millis(500);

/// What to sample.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The rate of CPU samples, if there are any.
    pub hz: Option<u32>,
    pub has_faults: bool,
    pub depth: usize,
    /// Whether only a rule wants it.
    pub is_for_rule: bool,
}

/// The source that `sampling` comes to under a supervisor, or why it cannot be had.
pub fn choose(sampling: CpuSampling, has_off_cpu: bool) -> Result<Source, Error> {
    if sampling.source == Source::Timer {
        return Ok(Source::Timer);
    }
    match Events::probe(has_off_cpu) {
        Ok(()) => Ok(Source::Perf),
        Err(cause) if sampling.source == Source::Perf => Err(refused(cause)),
        Err(_) => Ok(Source::Timer),
    }
}

pub fn refused(cause: io::Error) -> Error {
    Error::Io {
        action: "sample with perf_event_open",
        cause,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    /// The thread gives its collector back.
    Suspend,
    Finish,
}

struct Running {
    stop: Arc<OnceLock<Stop>>,
    /// Wakes the thread.
    pipe: Option<PipeWriter>,
    thread: JoinHandle<Option<Collector>>,
}

/// The thread that takes the samples. Dropping it takes the last of them.
pub struct Sampler {
    context: Context,
    plan: Plan,
    running: Option<Running>,
    /// While it is suspended.
    collector: Option<Collector>,
}

fn open(context: Context, programs: Programs, plan: Plan) -> io::Result<Collector> {
    let Context {
        ring,
        clock,
        host,
        names,
        load,
    } = context;
    let events = Events::open(&programs.target(context), plan, load.budget.is_some())?;
    let writer = Writer::new(ring, clock, events.options.period, plan);
    let writer = writer.ok_or(io::ErrorKind::InvalidInput)?;
    let files = CodeFiles::new((!host.is_program).then_some(names));
    Ok(Collector::new(events, writer, files, load, plan))
}

impl Sampler {
    pub(crate) fn start(context: Context, programs: Programs, plan: Plan) -> io::Result<Self> {
        let mut sampler = Self {
            context,
            plan,
            running: None,
            collector: None,
        };
        sampler.spawn(move || {
            context.host.unshare_descriptors()?;
            open(context, programs, plan).map(Some)
        })?;
        if plan.is_for_rule {
            context.load.events.connect();
        }
        Ok(sampler)
    }

    /// `first` gives no collector while the budget has the events closed.
    fn spawn(
        &mut self,
        first: impl FnOnce() -> io::Result<Option<Collector>> + Send + 'static,
    ) -> io::Result<()> {
        let (context @ Context { host, load, .. }, plan) = (self.context, self.plan);
        let (woken, pipe) = (!host.is_program).then(io::pipe).transpose()?.unzip();
        let round = match woken {
            Some(_) => load.period(ROUND),
            None => load.period(ROUND).min(MAX_EMBEDDED_ROUND),
        };
        let stop = Arc::new(OnceLock::new());
        let stopped = Arc::clone(&stop);
        let run = move |mut collector: Option<Collector>| {
            fdr_unwind::prepare();
            let (mut hung_up, mut charged, mut was_wanted) =
                (HashSet::new(), 0, collector.is_some());
            loop {
                match &collector {
                    Some(it) => {
                        it.events()
                            .wait(woken.as_ref().map(AsFd::as_fd), round, &mut hung_up)
                    }
                    None => thread::park_timeout(CLOSED_ROUND),
                }
                match stopped.get() {
                    None => _ = collector.as_mut().map(Collector::round),
                    Some(Stop::Suspend) => return collector,
                    Some(Stop::Finish) => break,
                };
                let is_wanted = !(plan.is_for_rule && load.events.is_down());
                if std::mem::replace(&mut was_wanted, is_wanted) != is_wanted {
                    collector.take().into_iter().for_each(Collector::finish);
                    collector = is_wanted
                        .then(|| open(context, Programs::Running, plan).ok())
                        .flatten();
                    hung_up.clear();
                }
                load.charge(&mut charged);
            }
            collector.into_iter().for_each(Collector::finish);
            None
        };
        let thread = host.spawn_opened(c"fdr-sampler", first, run)?;
        self.running = Some(Running { stop, pipe, thread });
        Ok(())
    }

    fn stop(&mut self, how: Stop) {
        if let Some(Running { stop, pipe, thread }) = self.running.take() {
            _ = stop.set(how);
            pipe.iter().for_each(|mut pipe| _ = pipe.write(&[0]));
            thread.thread().unpark();
            self.collector = thread.join().unwrap_or_default();
        }
    }

    /// Ends the thread, so that this process can fork. The kernel's queues fill meanwhile.
    pub(crate) fn suspend(&mut self) {
        self.stop(Stop::Suspend);
    }

    /// Goes on in the child of the `fork`, while the parent still lives.
    pub(crate) fn resume(&mut self) -> io::Result<()> {
        let Some(collector) = self.collector.take() else {
            return self.spawn(|| Ok(None));
        };
        let mut collector = ManuallyDrop::new(collector);
        collector.remap()?;
        self.spawn(move || Ok(Some(ManuallyDrop::into_inner(collector))))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop(Stop::Finish);
        if let Some(collector) = self.collector.take() {
            collector.finish();
        }
    }
}
