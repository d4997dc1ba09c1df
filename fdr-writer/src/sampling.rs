//! Samples of where threads spend their CPU time, and a way for the program to read its own.
//!
//! ```
//! # fn main() -> Result<(), fdr_writer::Error> {
//! # if !cfg!(all(feature = "record", target_os = "linux")) { return Ok(()) }
//! use std::time::Duration;
//! use fdr_writer::sampling::Sampling;
//!
//! let sampler = Sampling::new(1000).start()?;
//! println!("{}", sampler.config());
//! // Work here, and on threads that have called `register_thread`.
//! for sample in sampler.collect(Duration::from_millis(10), 16) {
//!     println!("{:?} {} {:?}", sample.time, sample.tid, sample.frames.first());
//! }
//! sampler.stop();
//! # Ok(()) }
//! ```

use std::fmt;

use std::time::Duration;

use fdr_ring::settings::CpuSampling;
#[doc(inline)]
pub use fdr_ring::settings::Source;

use crate::{Error, backend};

/// How to sample. It prints as `1000 Hz of each thread's CPU time, source perf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is sampled until `start` is called"]
pub struct Sampling {
    /// Samples for each second of a thread's CPU time, from 1 to [`Self::MAX_HZ`].
    pub hz: u32,
    /// What interrupts the threads.
    pub source: Source,
}

impl Sampling {
    /// The highest rate.
    pub const MAX_HZ: u32 = CpuSampling::MAX_HZ;

    /// So many samples for each second of a thread's CPU time, from the best source there is.
    pub fn new(hz: u32) -> Self {
        let source = Source::Auto;
        Self { hz, source }
    }

    /// Forces a source.
    pub fn source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// Registers this thread, and starts sampling all registered ones. If the recorder is off, it starts that too.
    ///
    /// A recording that was started with sampling, as by `fdr record --sample`, keeps its own rate and source.
    pub fn start(self) -> Result<Sampler, Error> {
        backend::sampling::start(self).map(|config| Sampler { config })
    }
}

impl From<u32> for Sampling {
    fn from(hz: u32) -> Self {
        Self::new(hz)
    }
}

impl From<CpuSampling> for Sampling {
    fn from(CpuSampling { hz, source }: CpuSampling) -> Self {
        Self { hz, source }
    }
}

impl From<Sampling> for CpuSampling {
    fn from(Sampling { hz, source }: Sampling) -> Self {
        Self { hz, source }
    }
}

impl fmt::Display for Sampling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hz, source } = self;
        write!(f, "{hz} Hz of each thread's CPU time, source {source}")
    }
}

/// Sampling that the program has started. A process has one at a time, and dropping it stops it.
#[derive(Debug)]
#[must_use = "dropping it stops the sampling"]
pub struct Sampler {
    config: Sampling,
}

impl Sampler {
    /// The rate and the source that are in use.
    pub fn config(&self) -> Sampling {
        self.config
    }

    /// This process's samples since the start or the last call, oldest first, with at most `max_depth` frames each.
    /// If there are none, it waits for some, but no longer than `timeout`.
    ///
    /// They stay in the ring too. Those that it has overwritten meanwhile are missing.
    pub fn collect(&self, timeout: Duration, max_depth: usize) -> Vec<Sample> {
        backend::sampling::collect(timeout, max_depth)
    }

    /// Stops sampling, unless the recording was started with it. The recorder stays on, and threads stay registered.
    pub fn stop(self) {}
}

impl Drop for Sampler {
    fn drop(&mut self) {
        backend::sampling::stop();
    }
}

/// Where a thread was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// When, on `CLOCK_MONOTONIC`.
    pub time: Duration,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The CPU time that it stands for.
    pub cpu_time: Duration,
    /// Whether outer frames are missing.
    pub cut: bool,
    /// The stack, innermost first.
    pub frames: Vec<Frame>,
}

/// A place in the code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its address in this process, or 0 if its module is gone. In a caller it lies inside the call instruction.
    pub address: usize,
    /// The demangled name of its function, if the symbol table has one.
    pub name: Option<String>,
}

/// Has the calling thread sampled whenever sampling is on, until it unregisters or ends. A second call does nothing.
///
/// Under `fdr record --sample`, every thread is registered from its start.
pub fn register_thread() -> Result<(), Error> {
    backend::sampling::register_thread()
}

/// Ends the sampling of the calling thread.
pub fn unregister_thread() {
    backend::sampling::unregister_thread();
}
