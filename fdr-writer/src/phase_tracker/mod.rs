//! This copy's recording of cycles and phases.

pub mod nesting;

use std::ffi::c_int;
use std::io::{Cursor, Write};
use std::sync::OnceLock;

use fdr_ring::clock::Clock;
use fdr_ring::os;

use crate::abi::errors::set_last_error;
use crate::abi::phases::{CODES, PhaseTable};
use crate::state::recorder;
use crate::types::phases::{Error, Kind};

impl PhaseTable {
    /// This copy's own.
    pub const OWN: Self = Self {
        begin: serve_begin,
        end: serve_end,
        now,
        ticks_per_second,
    };
}

/// Before the first start, it reads the clock that a start would choose.
pub extern "C" fn now() -> u64 {
    static DEFAULT: OnceLock<Clock> = OnceLock::new();
    let default = || *DEFAULT.get_or_init(|| os::keeping_errno(|| Clock::choose(None)));
    recorder::latest()
        .map_or_else(default, |recorder| recorder.clock)
        .now()
}

pub extern "C" fn ticks_per_second() -> u64 {
    recorder::latest().map_or(0, |recorder| recorder.ring.calibration().ticks_per_second)
}

/// # Safety
/// `name` must point to `bytes` bytes.
unsafe extern "C" fn serve_begin(
    kind: c_int,
    name: *const u8,
    bytes: usize,
    tick: Option<&u64>,
) -> c_int {
    // SAFETY: `name` points to `bytes` readable bytes.
    let name = unsafe { std::slice::from_raw_parts(name, bytes) };
    with_kind(kind, |kind| nesting::begin(kind, name, tick.copied()))
}

extern "C" fn serve_end(kind: c_int, tick: Option<&u64>) -> c_int {
    with_kind(kind, |kind| nesting::end(kind, tick.copied()))
}

fn with_kind(code: c_int, work: impl FnOnce(Kind) -> Result<(), Error>) -> c_int {
    let kinds = [Kind::Cycle, Kind::Pause, Kind::Concurrent];
    match kinds.into_iter().find(|&kind| kind as c_int == code) {
        Some(kind) => report(work(kind)),
        None => {
            set_last_error(b"the kind is none of FDR_CYCLE, FDR_PAUSE and FDR_CONCURRENT");
            libc::EINVAL
        }
    }
}

/// Keeps the text of an error without allocating, since a collector may be the caller, and returns its number.
fn report(result: Result<(), Error>) -> c_int {
    let Err(error) = result else { return 0 };
    let mut text = Cursor::new([0; 128]);
    let _ = write!(text, "{error}");
    set_last_error(text.get_ref());
    let known = CODES.iter().find(|&&(known, _)| known == error);
    known.map_or(libc::EINVAL, |&(_, code)| code)
}
