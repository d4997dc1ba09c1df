//! Samples the CPU time of threads: the [`interrupter`] calls back, and the callback records the stack.

pub mod collect;
pub mod interrupter;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fdr_format::extension::SampleKind;

use crate::error::warn;
use crate::samples::{self, Class, Registers};
use crate::sampling::Sampling;
use crate::{Error, recorder};
use fdr_ring::NANOSECONDS_PER_SECOND;
use fdr_ring::os;
use interrupter::Interruption;

/// Says why `sampling` cannot be had, or else which source it comes to.
pub fn check(sampling: Sampling) -> Result<Sampling, Error> {
    check_rate(sampling)?;
    let source = fdr_supervisor::perf::choose(sampling.source).map_err(|cause| Error::Io {
        action: "sample with perf_event_open",
        cause,
    })?;
    Ok(sampling.source(source))
}

pub fn check_rate(sampling: Sampling) -> Result<(), Error> {
    Ok(fdr_ring::settings::CpuSampling::from(sampling).check()?)
}

/// Starts sampling the registered threads and this one, unless that is going on already.
pub fn ensure(sampling: Sampling) -> Result<(), Error> {
    if is_sampled_from_outside() {
        return Ok(());
    }
    match start(sampling) {
        Ok(()) | Err(Error::AlreadyStarted) => register_thread(),
        failed => failed,
    }
}

/// Leaves this thread's mask alone, so the caller may be holding signals back.
fn start(sampling: Sampling) -> Result<(), Error> {
    check_rate(sampling)?;
    let period = (NANOSECONDS_PER_SECOND / u64::from(sampling.hz)) as u32;
    interrupter::register().map_err(cannot_sample)?;
    match interrupter::start(period, sampling.source, record) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::AlreadyStarted),
        Err(cause) => Err(cannot_sample(cause)),
    }
}

/// Samples a program that has joined the ring of an `fdr record`, if that asks for it.
pub fn start_attached() {
    if let Some(Err(cause)) = of_recording()
        .filter(|_| !is_sampled_from_outside())
        .map(start)
    {
        let pid = std::process::id();
        warn(format_args!("process {pid} is not sampled: {cause}"));
    }
}

/// Registers a thread that has just begun. Its creator may have had the signal blocked, as far as that could tell.
pub fn register_new_thread(seems_blocked: bool) {
    static TOLD: AtomicBool = AtomicBool::new(false);
    os::keeping_errno(|| {
        if let Err(cause) = interrupter::register()
            && !TOLD.swap(true, Relaxed)
        {
            warn(format_args!(
                "some threads are not sampled: cannot make a timer: {cause}"
            ));
        }
        interrupter::program::open_mask(seems_blocked);
    });
}

/// Registers this thread, and lets the signal reach it.
pub fn register_thread() -> Result<(), Error> {
    if is_sampled_from_outside() {
        return Ok(());
    }
    interrupter::register().map_err(cannot_sample)?;
    interrupter::program::open_mask(false);
    Ok(())
}

/// The sampling that the recording was started with. The program neither starts nor stops that.
fn of_recording() -> Option<Sampling> {
    recorder::active()?.settings.sampling.map(Into::into)
}

fn is_sampled_from_outside() -> bool {
    recorder::active().is_some_and(|recorder| recorder.settings.is_sampled_from_outside)
}

/// Starts sampling at the program's wish, and gives what is then in use.
pub fn start_own(wanted: Sampling) -> Result<Sampling, Error> {
    check_rate(wanted)?;
    let recorder = recorder::active().ok_or(Error::NotStarted)?;
    let used = match of_recording() {
        Some(used) if is_sampled_from_outside() => used,
        used => check(used.unwrap_or(wanted))?,
    };
    let collector = collect::Collector::from_now(recorder);
    if of_recording().is_none() {
        start(wanted)?;
    }
    register_thread()?;
    collector.install();
    Ok(used)
}

pub fn stop_own() {
    if of_recording().is_none() {
        interrupter::stop();
    }
}

fn record(interruption: Interruption) {
    let Interruption {
        periods,
        period,
        context,
    } = interruption;
    // SAFETY: the context is null, or that of the handler that is running.
    match unsafe { context.as_ref() }.map(Registers::interrupted) {
        Some(registers) => {
            samples::record_from(SampleKind::Cpu, periods, period, Class::NONE, &registers, 0)
        }
        None => samples::record_leftover(periods, period),
    }
}

fn cannot_sample(cause: io::Error) -> Error {
    Error::Io {
        action: "sample this thread",
        cause,
    }
}
