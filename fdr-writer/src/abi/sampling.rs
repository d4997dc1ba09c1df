//! The table for samples of CPU time, and the values that pass through it.

use std::ffi::{c_char, c_int, c_void};

use fdr_ring::settings::{SOURCES, Source};

use crate::Error;
use crate::types::sampling::Sampling;

/// `fdr_sample` of `fdr.h`. It grows only at its end.
#[repr(C)]
pub struct RawSample {
    pub time_ns: u64,
    pub cpu_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub cut: c_int,
    pub depth: usize,
    pub addresses: *const usize,
    pub names: *const *const c_char,
}

/// `fdr_sampling` of `fdr.h`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawSampling {
    hz: u32,
    source: u32,
}

impl RawSampling {
    /// As an option, where a rate of zero asks for no sampling.
    pub(crate) fn to_option(self) -> Result<Option<Sampling>, Error> {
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
pub type Visit = unsafe extern "C" fn(&RawSample, *mut c_void);

/// Part of the [`Table`](super::Table), whose rules it follows. `fdr.h` documents the functions.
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
