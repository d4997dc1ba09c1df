//! Follows the states of a program's threads from a thread of its own, and writes their changes into the ring.
//!
//! [`context_switches`] gets every context switch from the kernel. Where that is not allowed, [`polling`] reads each
//! thread's `schedstat` now and then.

mod aliases;
mod context_switches;
pub mod embedded;
mod perf;
mod polling;
pub(crate) mod proc;

use std::io;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::context::Context;
use aliases::Aliases;
use fdr_ring::StateQueue;
use fdr_ring::os;

/// Where the states come from.
trait Source: Send {
    /// Pushes what has happened since the last round. Returns the tick up to which that is complete, and
    /// how long to wait for the next round.
    fn round(&mut self, queue: &StateQueue) -> (u64, Duration);

    /// Maps the kernel's queues anew, in the child of a `fork`.
    fn remap(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A message to the thread. The thread ends when the channel closes.
enum Message {
    Follow(Box<dyn Source>),
    /// It ends, and gives its source back.
    Suspend,
}

/// Holds the locked memory that following context switches would take.
pub(crate) fn reserve_queues() -> impl Sized {
    perf::CpuQueue::open_all(Some(0))
}

/// The thread that follows the states. Dropping it takes the last of them.
pub struct OffCpu {
    context: Context,
    messages: Option<Sender<Message>>,
    thread: Option<JoinHandle<Option<Box<dyn Source>>>>,
    /// While it is suspended.
    source: Option<Box<dyn Source>>,
}

impl OffCpu {
    /// Starts the thread, which runs `prepare` and waits for a source. It comes before any event that it
    /// could inherit, or the ring would fill with its own switches.
    pub(crate) fn start(context: Context, prepare: fn()) -> io::Result<Self> {
        let Context { ring, clock, .. } = context;
        let mut off_cpu = Self {
            context,
            messages: None,
            thread: None,
            source: None,
        };
        (ring.state_queue().iter()).for_each(|queue| queue.set_watermark(clock.now()));
        off_cpu.spawn(prepare)?;
        Ok(off_cpu)
    }

    fn spawn(&mut self, prepare: fn()) -> io::Result<()> {
        let context = self.context;
        let queue = (context.ring.state_queue()).ok_or(io::ErrorKind::InvalidInput)?;
        let (messages, given) = mpsc::channel();
        let writing = Writing(queue);
        queue.begin(os::pid_namespace());
        self.thread = Some(context.host.spawn(c"fdr-off-cpu", move || {
            let (Writing(queue), Ok(Message::Follow(mut source))) = (&writing, given.recv()) else {
                return None;
            };
            prepare();
            let mut aliases = Aliases::new(context);
            let mut round = || {
                let (watermark, pause) = source.round(queue);
                aliases.push(queue);
                queue.set_watermark(watermark);
                pause
            };
            let last = loop {
                match given.recv_timeout(round()) {
                    Err(RecvTimeoutError::Timeout) => {}
                    last => break last,
                }
            };
            round();
            matches!(last, Ok(Message::Suspend)).then_some(source)
        })?);
        self.messages = Some(messages);
        Ok(())
    }

    /// Ends the thread, so that this process can fork. The kernel's queues fill meanwhile.
    pub(crate) fn suspend(&mut self) {
        self.send(Message::Suspend);
        self.source = self.thread.take().and_then(|it| it.join().ok()?);
    }

    /// Goes on in the child of the `fork`, while the parent still lives.
    pub(crate) fn resume(&mut self) -> io::Result<()> {
        let Some(source) = self.source.take() else {
            return Ok(());
        };
        let mut source = ManuallyDrop::new(source);
        source.remap()?;
        self.spawn(|| ())?;
        self.send(Message::Follow(ManuallyDrop::into_inner(source)));
        Ok(())
    }

    /// Follows the process `program` from its next `exec` on, with all its threads and children.
    pub fn follow_switches(&self, program: u32) -> io::Result<()> {
        context_switches::ContextSwitches::of_program(
            self.context.ring,
            self.context.clock,
            program,
        )
        .map(|source| self.follow(source))
    }

    /// Follows the threads that record into the ring, as well as can be done without their switches.
    pub fn follow_clocks(&self) {
        self.follow(polling::Polling::new(self.context));
    }

    /// Does [`Self::follow_switches`] if it can, and otherwise [`Self::follow_clocks`], with a warning to pass on.
    pub fn follow_best(&self, program: u32) -> Option<String> {
        self.or_clocks(crate::perf::is_killed_by_seccomp(), || {
            self.follow_switches(program)
        })
    }

    fn or_clocks(
        &self,
        is_forbidden: bool,
        follow_switches: impl FnOnce() -> io::Result<()>,
    ) -> Option<String> {
        let obstacle = if is_forbidden {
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
        self.send(Message::Follow(Box::new(source)));
    }

    fn send(&self, message: Message) {
        if let Some(messages) = &self.messages {
            let _ = messages.send(message);
        }
    }
}

impl Drop for OffCpu {
    fn drop(&mut self) {
        self.messages = None;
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
