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

use std::time::Duration;

use crate::{Error, backend};

pub use crate::types::sampling::{Frame, Sample, Sampling};

#[doc(inline)]
pub use fdr_ring::settings::Source;

impl Sampling {
    /// Registers this thread, and starts sampling all registered ones. If the recorder is off, it starts that too.
    ///
    /// A recording that was started with sampling, as by `fdr record --sample`, keeps its own rate and source.
    pub fn start(self) -> Result<Sampler, Error> {
        backend::sampling::start(self).map(|config| Sampler { config })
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
