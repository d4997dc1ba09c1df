//! Follows the states of a program's threads from a thread of its own, and writes their changes into the ring.
//!
//! [`switches`] has every context switch from the kernel. Where that is not allowed, [`polling`] looks
//! at the scheduler's account of each thread now and then.

pub mod embedded;
mod perf;
mod polling;
mod proc;
mod switches;

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::clock::Clock;
use crate::os;
use crate::ring::{Ring, StateQueue};
use crate::switches::service;

/// Where the states come from.
trait Source: Send {
    /// Pushes what has happened since the last round. Returns the tick up to which that is complete, and
    /// how long to wait for the next round.
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration);
}

/// The thread that follows the states. Dropping it takes the last of them.
pub struct OffCpu {
    ring: Ring<'static>,
    clock: Clock,
    /// The thread ends when this is closed.
    sources: Option<Sender<Box<dyn Source>>>,
    /// It is closed when the thread has done with the ring.
    ended: Receiver<()>,
}

impl OffCpu {
    /// Starts the thread, which runs `prepare` and waits for a source. It comes before any event that it
    /// could inherit, or the ring would fill with its own switches.
    pub(crate) fn start(
        ring: Ring<'static>,
        clock: Clock,
        mut prepare: impl FnMut() + Send + 'static,
    ) -> io::Result<Self> {
        let queue = ring.state_queue().ok_or(io::ErrorKind::InvalidInput)?;
        let ((sources, orders), (ending, ended)) =
            (mpsc::channel::<Box<dyn Source>>(), mpsc::channel());
        let (mut source, mut pause) = (None::<Box<dyn Source>>, Duration::MAX);
        let writing = Writing(queue, ending);
        queue.set_horizon(clock.now());
        queue.begin(os::identity().namespace);
        service::start(c"fdr-off-cpu", service::spawn_plainly, move || {
            let queue = writing.queue();
            let goes_on = match orders.recv_timeout(pause) {
                Ok(given) => {
                    prepare();
                    source = Some(given);
                    true
                }
                Err(why) => why == RecvTimeoutError::Timeout,
            };
            if let Some(source) = &mut source {
                let horizon;
                (horizon, pause) = source.round(queue);
                queue.set_horizon(horizon);
            }
            goes_on
        })?;
        Ok(Self {
            ring,
            clock,
            sources: Some(sources),
            ended,
        })
    }

    /// Follows the process `program` from its next `exec` on, with all its threads and children.
    pub fn follow_switches(&self, program: u32) -> io::Result<()> {
        switches::Switches::of_program(self.ring, self.clock, program)
            .map(|source| self.follow(source))
    }

    /// Follows the threads that record into the ring, as well as can be done without their switches.
    pub fn follow_clocks(&self) {
        self.follow(polling::Polling::new(self.ring, self.clock));
    }

    /// Does [`Self::follow_switches`] if it can, and otherwise [`Self::follow_clocks`], with a warning to pass on.
    pub fn follow_best(&self, program: u32) -> Option<String> {
        self.or_clocks(|| self.follow_switches(program))
    }

    fn or_clocks(&self, follow_switches: impl FnOnce() -> io::Result<()>) -> Option<String> {
        let obstacle = if crate::sampler::perf::may_be_fatal() {
            "a seccomp filter may forbid perf_event_open".into()
        } else {
            follow_switches().err()?.to_string()
        };
        self.follow_clocks();
        Some(format!(
            "context switches are not recorded, because {obstacle}; each thread's clocks will show \
             long waits, long runs and preemptions, and leave the rest unknown"
        ))
    }

    fn follow(&self, source: impl Source + 'static) {
        if let Some(sources) = &self.sources {
            let _ = sources.send(Box::new(source));
        }
    }
}

impl Drop for OffCpu {
    fn drop(&mut self) {
        self.sources = None;
        let _ = self.ended.recv();
    }
}

/// Tells the ring's readers and the owner when the thread has ended, however that came about.
struct Writing(
    StateQueue<'static>,
    #[allow(dead_code, reason = "held for its drop")] Sender<()>,
);

impl Writing {
    fn queue(&self) -> &StateQueue<'static> {
        &self.0
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.0.end();
    }
}
