//! The sampler, as one copy of the recorder offers it to the others and to the C API.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use fdr_ring::os;

use super::{collect, interrupts};
use crate::abi::errors::report;
use crate::abi::sampling::{RawSample, RawSampling, SamplerTable, Visit};
use crate::allocation_sampler::unsampled;
use crate::types::sampling::Sampling;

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
            Sampling::try_from(*raw).and_then(|it| unsampled(|| super::start_for_program(it)));
        report(used.map(|used| *raw = used.into()))
    })
}

unsafe extern "C" fn collect(
    timeout_ns: u64,
    max_depth: usize,
    visit: Option<Visit>,
    context: *mut c_void,
) -> usize {
    // SAFETY: `context` was given for `visit`, and the sample is valid during the call.
    let forward = |sample: &RawSample| visit.map_or((), |visit| unsafe { visit(sample, context) });
    os::keeping_errno(|| collect::collect(Duration::from_nanos(timeout_ns), max_depth, forward))
}

extern "C" fn stop() {
    super::stop_for_program();
}

extern "C" fn register_thread() -> c_int {
    os::keeping_errno(|| report(super::register_thread()))
}

extern "C" fn unregister_thread() {
    interrupts::unregister();
}
