//! The backend of the API. Each call goes to the process's primary copy of the recorder, which may be this one.

pub mod allocations;
mod final_snapshots;
mod forward;
pub mod phases;
pub mod sampling;
mod snapshot;
pub mod spans;

use std::path::Path;

use fdr_ring::Settings;

use crate::allocation_sampler::unsampled;
use crate::unwind::{self, Registers};
use crate::{Error, abi, control, thread};
use final_snapshots::FinalSnapshots;

pub use crate::state::recorder::active_epoch;
pub use crate::state::site::Site;
pub use crate::thread::{enter, enter_with, exit};
pub use crate::warning::warn;
pub use snapshot::{snapshot, snapshot_to};

#[inline]
pub fn is_recording() -> bool {
    active_epoch() != 0 && abi::primary().is_none_or(|primary| (primary.is_recording)())
}

pub fn event(payload: &[u8]) {
    match abi::primary() {
        Some(primary) => primary.forward_event(payload),
        None => thread::event(payload),
    }
}

#[inline(always)]
pub fn backtrace() {
    if active_epoch() != 0 {
        backtrace_from(&Registers::here());
    }
}

fn backtrace_from(registers: &Registers) {
    match abi::primary() {
        Some(primary) => (primary.backtrace)(registers, 0),
        None => unwind::backtrace(registers, 0),
    }
}

pub fn start(
    settings: &Settings,
    at_exit: Option<&Path>,
    on_panic: Option<&Path>,
) -> Result<(), Error> {
    unsampled(|| {
        // These are not forwarded, since each copy has its own panic hook.
        let logs = FinalSnapshots::new(at_exit, on_panic)?;
        settings.check()?;
        match abi::primary() {
            Some(primary) => primary.forward_start(settings)?,
            None => control::start(settings)?,
        }
        logs.install();
        Ok(())
    })
}

pub fn stop() {
    unsampled(|| match abi::primary() {
        Some(primary) => (primary.stop)(),
        None => control::stop(),
    })
}
