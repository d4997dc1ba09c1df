//! [`crate::sampling`], in terms of the [`SamplerTable`] of the process's recorder.

use std::ffi::{CStr, c_int, c_void};
use std::time::Duration;
use std::{io, slice};

use fdr_ring::Settings;

use crate::abi::sampling::{RawSample, SamplerTable};
use crate::allocation_sampler::unsampled;
use crate::types::sampling::{Frame, Sample, Sampling};
use crate::{Error, abi};

fn table() -> &'static SamplerTable {
    abi::primary().map_or(&SamplerTable::OWN, |primary| primary.sampler)
}

fn outcome(code: c_int, action: &'static str) -> Result<(), Error> {
    match code {
        0 => Ok(()),
        libc::EALREADY => Err(Error::AlreadyStarted),
        libc::ENODATA => Err(Error::NotStarted),
        code => Err(Error::Io {
            action,
            cause: io::Error::from_raw_os_error(code),
        }),
    }
}

pub fn start(wanted: Sampling) -> Result<Sampling, Error> {
    crate::cpu_sampler::check_rate(wanted)?;
    let (table, mut raw) = (table(), wanted.into());
    if !super::is_recording() {
        match super::start(&unsampled(Settings::default), None, None) {
            Ok(()) | Err(Error::AlreadyStarted) => {}
            Err(error) => return Err(error),
        }
    }
    outcome((table.start)(Some(&mut raw)), "start sampling")?;
    raw.try_into()
}

pub fn stop() {
    (table().stop)();
}

pub fn register_thread() -> Result<(), Error> {
    outcome((table().register_thread)(), "sample this thread")
}

pub fn unregister_thread() {
    (table().unregister_thread)();
}

pub fn collect(timeout: Duration, max_depth: usize) -> Vec<Sample> {
    let mut samples = Vec::<Sample>::new();
    let timeout = timeout.as_nanos().try_into().unwrap_or(u64::MAX);

    // SAFETY: `keep` gets the list, which outlives the call.
    unsafe { (table().collect)(timeout, max_depth, Some(keep), (&raw mut samples).cast()) };
    samples
}

unsafe extern "C" fn keep(raw: &RawSample, samples: *mut c_void) {
    // SAFETY: the table passes on our list. Both arrays have `depth` items, and a name is null or terminated.
    unsafe {
        let addresses = slice::from_raw_parts(raw.addresses, raw.depth);
        let names = slice::from_raw_parts(raw.names, raw.depth);
        let frames = addresses.iter().zip(names).map(|(&address, &name)| Frame {
            address,
            name: (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into()),
        });
        (*samples.cast::<Vec<Sample>>()).push(Sample {
            time: Duration::from_nanos(raw.time_ns),
            pid: raw.pid,
            tid: raw.tid,
            cpu_time: Duration::from_nanos(raw.cpu_ns),
            cut: raw.cut != 0,
            frames: frames.collect(),
        });
    }
}
