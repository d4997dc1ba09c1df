//! The settings and the samples of [`crate::sampling`].

use std::fmt;
use std::time::Duration;

use fdr_ring::settings::{CpuSampling, Source};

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
