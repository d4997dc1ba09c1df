//! The table for cycles and phases.

use std::ffi::c_int;

use crate::types::phases::Error;

/// The error numbers of the [`Table`](super::Table) and of the C API.
pub const CODES: [(Error, c_int); 5] = [
    (Error::NotOpen, libc::ENOENT),
    (Error::LeftOpen, libc::EBUSY),
    (Error::OutOfOrder, libc::ERANGE),
    (Error::TooDeep, libc::EOVERFLOW),
    (Error::Interrupted, libc::EINTR),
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
