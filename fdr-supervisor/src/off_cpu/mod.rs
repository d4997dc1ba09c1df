//! Follows the states of a program's threads from a thread of its own, and writes their changes into the ring.
//!
//! [`context_switches`] gets every context switch from the kernel. Where that is not allowed, [`polling`] reads each
//! thread's `schedstat` now and then. [`throttling`] watches the cgroups.

mod aliases;
mod context_switches;
mod fallback;
mod perf;
mod polling;
pub(crate) mod proc;
mod throttling;

use std::io;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::context::Context;
use crate::perf_set::Target;
use crate::programs::Programs;
use aliases::Aliases;
use fdr_ring::StateQueue;
use fdr_ring::clock::Clock;
use fdr_ring::os;
use throttling::Throttling;

/// Where the user wants the states to come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OffCpuSource {
    /// [`Self::Perf`] where that is allowed, and [`Self::Clock`] elsewhere.
    Auto,
    /// The kernel's records of context switches.
    Perf,
    /// Each thread's clocks, which are polled.
    Clock,
}

trait Source: Send {
    /// Pushes what has happened since the last round. Returns the tick up to which that is complete, and
    /// how long to wait for the next round.
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration);

    /// Maps the kernel's queues anew, in the child of a `fork`.
    fn remap(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Holds the locked memory that following context switches would take.
pub(crate) fn reserve_queues() -> impl Sized {
    perf::CpuQueue::open_all(&Target::Exec(0), usize::MAX)
}

/// The thread that follows the states. Dropping it takes the last of them.
pub struct OffCpu {
    context: Context,
    /// A message suspends the thread, which then gives its source back. It ends when the channel closes.
    suspend: Option<Sender<()>>,
    thread: Option<JoinHandle<Option<Box<dyn Source>>>>,
    /// While it is suspended.
    source: Option<Box<dyn Source>>,
}

impl OffCpu {
    /// Follows `programs` by their switches, unless `source` is the clock. The budget may stop those of a rule.
    pub(crate) fn start(
        context: Context,
        programs: Programs,
        source: OffCpuSource,
        is_for_rule: bool,
    ) -> io::Result<Self> {
        if matches!(context.clock, Clock::Scripted(_)) {
            return Err(io::Error::other("the clock is scripted"));
        }
        let mut off_cpu = Self {
            context,
            suspend: None,
            thread: None,
            source: None,
        };
        if let Some(queue) = context.ring.state_queue() {
            queue.set_for_rule(is_for_rule);
            queue.set_watermark(context.clock.now());
        }
        off_cpu.spawn(move || {
            let unshared = context.host.unshare_descriptors();
            let polling = polling::Polling::new(context, is_for_rule);
            if source == OffCpuSource::Clock {
                return Ok(Box::new(polling));
            }
            unshared?;
            let target = programs.target(context);
            Ok(Box::new(fallback::SwitchesOrPolling::open(
                context,
                &target,
                polling,
                is_for_rule,
            )?))
        })?;
        Ok(off_cpu)
    }

    /// Returns once the thread has its source.
    fn spawn(
        &mut self,
        open: impl FnOnce() -> io::Result<Box<dyn Source>> + Send + 'static,
    ) -> io::Result<()> {
        let context = self.context;
        let queue = (context.ring.state_queue()).ok_or(io::ErrorKind::InvalidInput)?;
        let (suspend, suspended) = mpsc::channel();
        let follow = move |mut source: Box<dyn Source>| {
            let _writing = Writing(queue);
            let (mut aliases, mut throttling) = (Aliases::new(context), Throttling::new(context));
            let mut charged = 0;
            let mut round = || {
                let (watermark, pause) = source.round(&queue);
                throttling.poll(&queue);
                aliases.push(&queue);
                queue.set_watermark(watermark);
                context.load.charge(&mut charged);
                pause
            };
            let last = loop {
                match suspended.recv_timeout(round()) {
                    Err(RecvTimeoutError::Timeout) => {}
                    last => break last,
                }
            };
            round();
            last.is_ok().then_some(source)
        };
        let open = move || open().inspect(|_| queue.begin(os::pid_namespace()));
        self.thread = Some(context.host.spawn_opened(c"fdr-off-cpu", open, follow)?);
        self.suspend = Some(suspend);
        Ok(())
    }

    /// Ends the thread, so that this process can fork. The kernel's queues fill meanwhile.
    pub(crate) fn suspend(&mut self) {
        self.suspend.iter().for_each(|it| _ = it.send(()));
        self.source = self.thread.take().and_then(|it| it.join().ok()?);
    }

    /// Goes on in the child of the `fork`, while the parent still lives.
    pub(crate) fn resume(&mut self) -> io::Result<()> {
        let Some(source) = self.source.take() else {
            return Ok(());
        };
        let mut source = ManuallyDrop::new(source);
        source.remap()?;
        self.spawn(move || Ok(ManuallyDrop::into_inner(source)))
    }
}

impl Drop for OffCpu {
    fn drop(&mut self) {
        self.suspend = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// Tells the ring's readers when the thread has ended, however that came about.
struct Writing(StateQueue<'static>);

impl Drop for Writing {
    fn drop(&mut self) {
        self.0.end();
    }
}
