//! The sampler, as one copy of the recorder offers it to the others and to the C API.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use crate::sampler::collect::{self, LentSample};
use crate::sampler::interrupter;
use fdr_ring::settings::SOURCES;

use crate::Error;
use crate::allocations::unobserved;
use crate::link::serve::report;
use crate::sampling::{Sampling, Source};
use fdr_ring::os;

/// `fdr_sampling` of `fdr.h`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawSampling {
    hz: u32,
    source: u32,
}

impl RawSampling {
    /// As an option, where a rate of zero asks for no sampling.
    pub(crate) fn given(self) -> Result<Option<Sampling>, Error> {
        (self.hz != 0).then(|| self.try_into()).transpose()
    }
}

impl From<Sampling> for RawSampling {
    fn from(Sampling { hz, source }: Sampling) -> Self {
        let source = source as u32;
        Self { hz, source }
    }
}

impl TryFrom<RawSampling> for Sampling {
    type Error = Error;

    fn try_from(raw: RawSampling) -> Result<Self, Error> {
        let source = SOURCES
            .get(raw.source as usize)
            .copied()
            .ok_or(Error::OutOfRange {
                setting: "the sampling source",
                value: raw.source.into(),
                min: Source::Auto as u64,
                max: Source::Timer as u64,
            })?;
        Ok(Self::new(raw.hz).source(source))
    }
}

/// Takes a sample, and the context that came with it.
pub type Visit = unsafe extern "C" fn(&LentSample, *mut c_void);

/// Part of the [`Table`](crate::link::Table), whose rules it follows. `fdr.h` documents the functions.
#[repr(C)]
pub struct SamplerTable {
    /// `fdr_sampling_start`
    pub start: extern "C" fn(Option<&mut RawSampling>) -> c_int,
    /// `fdr_sampling_collect`
    pub collect: unsafe extern "C" fn(u64, usize, Option<Visit>, *mut c_void) -> usize,
    /// `fdr_sampling_stop`
    pub stop: extern "C" fn(),
    /// `fdr_register_thread`
    pub register_thread: extern "C" fn() -> c_int,
    /// `fdr_unregister_thread`
    pub unregister_thread: extern "C" fn(),
}

impl SamplerTable {
    /// This copy's sampler.
    pub const OWN: Self = Self {
        start,
        collect,
        stop,
        register_thread,
        unregister_thread,
    };
}

extern "C" fn start(raw: Option<&mut RawSampling>) -> c_int {
    let mut default = Sampling::new(1000).into();
    let raw = raw.unwrap_or(&mut default);
    os::keeping_errno(|| {
        let used =
            Sampling::try_from(*raw).and_then(|it| unobserved(|| crate::sampler::start_own(it)));
        report(used.map(|used| *raw = used.into()))
    })
}

unsafe extern "C" fn collect(
    timeout_ns: u64,
    max_depth: usize,
    visit: Option<Visit>,
    context: *mut c_void,
) -> usize {
    // SAFETY: the caller's function accepts its context.
    let lend = |sample: &LentSample| visit.map_or((), |visit| unsafe { visit(sample, context) });
    os::keeping_errno(|| collect::collect(Duration::from_nanos(timeout_ns), max_depth, lend))
}

extern "C" fn stop() {
    crate::sampler::stop_own();
}

extern "C" fn register_thread() -> c_int {
    os::keeping_errno(|| report(crate::sampler::register_thread()))
}

extern "C" fn unregister_thread() {
    interrupter::unregister();
}
