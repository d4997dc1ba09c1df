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
mod owners;
mod records;
mod threads;
mod writer;

use std::collections::HashSet;
use std::io::{self, PipeWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::Duration;

use fdr_ring::Error;
use fdr_ring::settings::{CpuSampling, Source};

use crate::Host;
use crate::context::Context;
pub(crate) use address_space::AddressSpace;
pub(crate) use code_file::CodeFiles;
use collector::Collector;
use events::Events;
use writer::Writer;

/// A snapshot waits about this long for the samples up to its moment.
const ROUND: Duration = Duration::from_millis(10);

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

fn refused(cause: io::Error) -> Error {
    Error::Io {
        action: "sample with perf_event_open",
        cause,
    }
}

/// The thread that takes the samples. Dropping it takes the last of them.
pub struct Sampler {
    host: Host,
    /// With the pipe that stops it.
    thread: Option<(PipeWriter, JoinHandle<Option<Collector>>)>,
    /// While it is suspended.
    collector: Option<Collector>,
}

impl Sampler {
    /// Samples `pid` from its next `exec` on, with all that it starts.
    pub(crate) fn start(
        Context {
            ring,
            clock,
            host,
            names,
            ..
        }: Context,
        pid: u32,
        (hz, depth): (u32, usize),
    ) -> Result<Self, Error> {
        let start = || {
            let events = Events::open(pid, hz)?;
            let writer = Writer::new(ring, clock, events.options.period, depth);
            let writer = writer.ok_or(io::ErrorKind::InvalidInput)?;
            let mut sampler = Self {
                host,
                thread: None,
                collector: None,
            };
            sampler.spawn(Collector::new(events, writer, CodeFiles::new(Some(names))))?;
            Ok(sampler)
        };
        start().map_err(refused)
    }

    fn spawn(&mut self, mut collector: Collector) -> io::Result<()> {
        let (stopped, stop) = io::pipe()?;
        let run = move || {
            fdr_unwind::prepare();
            let mut hung_up = HashSet::new();
            while collector
                .events()
                .wait(stopped.as_fd(), ROUND, &mut hung_up)
            {
                collector.round();
            }
            Some(collector)
        };
        self.thread = Some((stop, self.host.spawn(c"fdr-sampler", run)?));
        Ok(())
    }

    /// Ends the thread, so that this process can fork. The kernel's queues fill meanwhile.
    pub(crate) fn suspend(&mut self) {
        if let Some((mut stop, thread)) = self.thread.take() {
            _ = stop.write(&[0]);
            self.collector = thread.join().unwrap_or_default();
        }
    }

    /// Goes on in the child of the `fork`, while the parent still lives.
    pub(crate) fn resume(&mut self) -> io::Result<()> {
        let Some(collector) = self.collector.take() else {
            return Ok(());
        };
        let mut collector = ManuallyDrop::new(collector);
        collector.remap()?;
        self.spawn(ManuallyDrop::into_inner(collector))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.suspend();
        if let Some(collector) = self.collector.take() {
            collector.finish();
        }
    }
}
