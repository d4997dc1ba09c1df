//! Takes phases to this copy's recorder, or to the one that [`link`] has found.

use std::ffi::c_int;
use std::io::{Cursor, Write};

use std::sync::OnceLock;

use crate::link;
use crate::phases::{Error, Kind, nesting};
use crate::recorder;
use fdr_ring::clock::Clock;
use fdr_ring::os;

/// The error numbers of the [`Table`](link::Table) and of the C API.
const CODES: [(Error, c_int); 6] = [
    (Error::NotOpen, libc::ENOENT),
    (Error::LeftOpen, libc::EBUSY),
    (Error::OutOfOrder, libc::ERANGE),
    (Error::TooDeep, libc::EOVERFLOW),
    (Error::Interrupted, libc::EINTR),
    (Error::Unsupported, libc::ENOSYS),
];

/// What one copy of the recorder offers to the others for phases. A null tick means now.
#[repr(C)]
pub struct PhaseTable {
    /// Begins one of a kind, given its name's bytes and their number.
    pub begin: unsafe extern "C" fn(c_int, *const u8, usize, Option<&u64>) -> c_int,
    /// Ends one of a kind.
    pub end: extern "C" fn(c_int, Option<&u64>) -> c_int,
    /// The present tick.
    pub now: extern "C" fn() -> u64,
    /// The clock's rate.
    pub ticks_per_second: extern "C" fn() -> u64,
}

impl PhaseTable {
    /// This copy's own.
    pub const OWN: Self = Self {
        begin: serve_begin,
        end: serve_end,
        now: own_now,
        ticks_per_second: own_rate,
    };
}

fn leader() -> Option<&'static PhaseTable> {
    link::leader().map(|leader| &leader.phases)
}

pub fn now() -> u64 {
    leader().map_or_else(|| own_now(), |leader| (leader.now)())
}

pub fn ticks_per_second() -> u64 {
    leader().map_or_else(|| own_rate(), |leader| (leader.ticks_per_second)())
}

pub fn begin(kind: Kind, name: &[u8], tick: Option<u64>) -> Result<(), Error> {
    let Some(leader) = leader() else {
        return nesting::begin(kind, name, tick);
    };
    // SAFETY: they are the parts of a slice.
    outcome(unsafe { (leader.begin)(kind as c_int, name.as_ptr(), name.len(), tick.as_ref()) })
}

pub fn end(kind: Kind, tick: Option<u64>) -> Result<(), Error> {
    match leader() {
        Some(leader) => outcome((leader.end)(kind as c_int, tick.as_ref())),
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

/// Before the first start, it reads the clock that a start would choose.
extern "C" fn own_now() -> u64 {
    static DEFAULT: OnceLock<Clock> = OnceLock::new();
    let default = || *DEFAULT.get_or_init(|| os::keeping_errno(|| Clock::choose(None)));
    recorder::latest()
        .map_or_else(default, |recorder| recorder.clock)
        .now()
}

extern "C" fn own_rate() -> u64 {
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
    // SAFETY: the caller says so.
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
            link::serve::keep_error(b"the kind is none of FDR_CYCLE, FDR_PAUSE and FDR_CONCURRENT");
            libc::EINVAL
        }
    }
}

/// Keeps the text of an error without allocating, since a collector may be the caller, and returns its number.
fn report(result: Result<(), Error>) -> c_int {
    let Err(error) = result else { return 0 };
    let mut text = Cursor::new([0; 128]);
    let _ = write!(text, "{error}");
    link::serve::keep_error(text.get_ref());
    let known = CODES.iter().find(|&&(known, _)| known == error);
    known.map_or(libc::EINVAL, |&(_, code)| code)
}
