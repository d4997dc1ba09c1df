//! Follows the states of a program's threads from outside it, and writes their changes into the ring.
//!
//! [`switches`] has every context switch from the kernel. Where that is not allowed, [`polling`] looks
//! at each thread's CPU clock now and then.

mod perf;
mod polling;
mod proc;
mod switches;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::clock::Clock;
use crate::os;
use crate::ring::{Ring, StateQueue};

/// Where the states come from.
trait Source: Send {
    /// Pushes what has happened since the last round, and says how long to wait for the next.
    fn round(&mut self, queue: &StateQueue) -> Duration;
}

/// The thread that follows the states. Dropping it takes the last of them.
pub struct OffCpu {
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl OffCpu {
    /// Whether a seccomp filter is in place, which may answer `perf_event_open` by killing the process.
    pub fn perf_may_be_fatal() -> bool {
        crate::sampler::perf::may_be_fatal()
    }

    /// Follows the programs that this thread starts from now on, with all their threads and children.
    pub(crate) fn by_switches(ring: Ring<'static>, clock: Clock) -> io::Result<Self> {
        Self::start(ring, switches::Switches::open(clock)?)
    }

    /// Follows the threads that record into the ring.
    pub(crate) fn by_polling(ring: Ring<'static>, clock: Clock) -> io::Result<Self> {
        Self::start(ring, polling::Polling::new(ring, clock))
    }

    fn start(ring: Ring<'static>, mut source: impl Source + 'static) -> io::Result<Self> {
        let queue = ring.state_queue().ok_or(io::ErrorKind::InvalidInput)?;
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_over);
        queue.begin(os::identity().namespace);
        let follow = move || {
            while !flag.load(Acquire) {
                thread::park_timeout(source.round(&queue));
            }
            source.round(&queue);
            queue.end();
        };
        // The thread inherits the blocked signals, and so takes none that is meant for the program.
        let builder = thread::Builder::new().name("fdr-off-cpu".into());
        let thread = os::undisturbed(|| builder.spawn(follow)).inspect_err(|_| queue.end())?;
        Ok(Self {
            is_over,
            thread: Some(thread),
        })
    }
}

impl Drop for OffCpu {
    fn drop(&mut self) {
        self.is_over.store(true, Release);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
