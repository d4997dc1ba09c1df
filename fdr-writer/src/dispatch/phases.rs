//! The backend of [`crate::phases`].

use std::ffi::c_int;

use crate::abi;
use crate::abi::phases::{CODES, PhaseTable};
use crate::phase_tracker::{self, nesting};
use crate::types::phases::{Error, Kind};

fn primary() -> Option<&'static PhaseTable> {
    abi::primary().map(|primary| &primary.phases)
}

pub fn now() -> u64 {
    primary().map_or_else(|| phase_tracker::now(), |primary| (primary.now)())
}

pub fn ticks_per_second() -> u64 {
    primary().map_or_else(
        || phase_tracker::ticks_per_second(),
        |primary| (primary.ticks_per_second)(),
    )
}

pub fn begin(kind: Kind, name: &[u8], tick: Option<u64>) -> Result<(), Error> {
    let Some(primary) = primary() else {
        return nesting::begin(kind, name, tick);
    };
    // SAFETY: the pointer and the length come from one slice.
    outcome(unsafe { (primary.begin)(kind as c_int, name.as_ptr(), name.len(), tick.as_ref()) })
}

pub fn end(kind: Kind, tick: Option<u64>) -> Result<(), Error> {
    match primary() {
        Some(primary) => outcome((primary.end)(kind as c_int, tick.as_ref())),
        None => nesting::end(kind, tick),
    }
}

fn outcome(code: c_int) -> Result<(), Error> {
    if code == 0 {
        return Ok(());
    }
    let known = CODES.iter().find(|&&(_, known)| known == code);
    Err(known.map_or(Error::Unsupported, |&(error, _)| error))
}
