//! The threads that observe the programs from outside, and write into the ring what they see.

use std::io;

use crate::{OffCpu, Sampler};

/// Dropping it takes their last records.
#[derive(Default)]
pub struct Observers {
    /// Takes CPU samples through perf.
    pub sampler: Option<Sampler>,
    /// Follows the threads' states.
    pub off_cpu: Option<OffCpu>,
}

impl Observers {
    /// Ends the threads, so that this process can fork. It then has to forget this, or it would end the child's work too.
    pub fn suspend(&mut self) {
        self.sampler.iter_mut().for_each(Sampler::suspend);
        self.off_cpu.iter_mut().for_each(OffCpu::suspend);
    }

    /// Goes on in the child of the `fork`, while the parent still lives. One that fails does not stop the other.
    pub fn resume(&mut self) -> io::Result<()> {
        let sampled = self.sampler.as_mut().map_or(Ok(()), Sampler::resume);
        sampled.and(self.off_cpu.as_mut().map_or(Ok(()), OffCpu::resume))
    }
}
