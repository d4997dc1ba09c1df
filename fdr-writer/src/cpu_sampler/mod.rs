//! Samples the CPU time of threads: [`interrupts`] calls back, and the callback records the stack.

mod collect;
pub mod interrupts;
mod table;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fdr_format::extension::SampleKind;
use fdr_ring::{NANOSECONDS_PER_SECOND, os};

use crate::Error;
use crate::state::class::Class;
use crate::state::recorder;
use crate::types::sampling::Sampling;
use crate::unwind::{self, Registers};
use crate::warning::warn;
use interrupts::Interruption;

/// Checks `sampling`, and replaces an automatic source by the one that will be used.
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

/// Leaves this thread's mask alone, so the caller may be blocking signals.
fn start(sampling: Sampling) -> Result<(), Error> {
    check_rate(sampling)?;
    let period = (NANOSECONDS_PER_SECOND / u64::from(sampling.hz)) as u32;
    interrupts::register().map_err(cannot_sample)?;
    match interrupts::start(period, sampling.source, record) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::AlreadyStarted),
        Err(cause) => Err(cannot_sample(cause)),
    }
}

/// Samples a program that has joined the ring of an `fdr record`, if that asks for it.
pub fn start_for_fdr_record() {
    if let Some(Err(cause)) = recorders_sampling()
        .filter(|_| !is_sampled_from_outside())
        .map(start)
    {
        let pid = std::process::id();
        warn(format_args!("process {pid} is not sampled: {cause}"));
    }
}

/// Registers a thread that has just begun. The argument says whether its creator's emulated mask blocks the signal.
pub fn register_new_thread(is_blocked_by_program: bool) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    os::keeping_errno(|| {
        if let Err(cause) = interrupts::register()
            && !HAS_WARNED.swap(true, Relaxed)
        {
            warn(format_args!(
                "some threads are not sampled: cannot make a timer: {cause}"
            ));
        }
        interrupts::emulation::unblock_for_sampler(is_blocked_by_program);
    });
}

/// Registers this thread, and lets the signal reach it.
pub fn register_thread() -> Result<(), Error> {
    if is_sampled_from_outside() {
        return Ok(());
    }
    interrupts::register().map_err(cannot_sample)?;
    interrupts::emulation::unblock_for_sampler(false);
    Ok(())
}

/// The sampling that the recording was started with. The program neither starts nor stops that.
fn recorders_sampling() -> Option<Sampling> {
    recorder::active()?.settings.sampling.map(Into::into)
}

fn is_sampled_from_outside() -> bool {
    recorder::active().is_some_and(|recorder| recorder.settings.is_sampled_from_outside)
}

/// Starts the sampling that the program asks for, and returns the rate and the source in use.
pub fn start_for_program(wanted: Sampling) -> Result<Sampling, Error> {
    check_rate(wanted)?;
    let recorder = recorder::active().ok_or(Error::NotStarted)?;
    let used = match recorders_sampling() {
        Some(used) if is_sampled_from_outside() => used,
        used => check(used.unwrap_or(wanted))?,
    };
    let collector = collect::Collector::from_now(recorder);
    if recorders_sampling().is_none() {
        start(wanted)?;
        announce(true);
    }
    register_thread()?;
    collector.install();
    Ok(used)
}

pub fn stop_for_program() {
    if recorders_sampling().is_none() {
        interrupts::stop();
        announce(false);
    }
}

/// A rule's samples pause while the program takes its own.
fn announce(is_on: bool) {
    static IS_ANNOUNCED: AtomicBool = AtomicBool::new(false);
    let samples = recorder::active().and_then(|it| it.ring_with_samples().samples());
    if IS_ANNOUNCED.swap(is_on, Relaxed) || is_on {
        samples.inspect(|samples| samples.note_own_sampler(is_on));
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
            unwind::record_from(SampleKind::Cpu, periods, period, Class::NONE, &registers, 0)
        }
        None => unwind::record_without_stack(periods, period),
    }
}

fn cannot_sample(cause: io::Error) -> Error {
    Error::Io {
        action: "sample this thread",
        cause,
    }
}
