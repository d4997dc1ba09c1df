//! What one copy of the recorder offers to the others. They may be of other releases and compilers.

use std::ffi::{c_char, c_int, c_void};

use fdr_unwind::Registers;

use super::Options;
use super::allocations::AllocationTable;
use super::phases::PhaseTable;
use super::sampling::SamplerTable;
use super::spans::SpanTable;
use crate::state::site::Site;

/// Takes the next bytes of a log, and returns 0 or an error number.
pub type Write =
    unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, count: usize) -> c_int;

/// The functions of the process's recorder. Those that can fail return 0 or an error number.
///
/// It grows only at its end. A later release must check `size` before it touches a later field, and
/// needs a new symbol for any other change, also to [`Site`].
#[repr(C)]
pub struct Table {
    /// The bytes in this struct.
    pub size: usize,
    /// Records an entry, and returns the token for `exit`, or 0 if there is to be none.
    pub enter: extern "C" fn(&Site) -> u64,
    /// Like `enter`, with an argument.
    pub enter_with: extern "C" fn(&Site, u64) -> u64,
    /// Records the exit of the call that got a token.
    pub exit: extern "C" fn(u64),
    /// Records some bytes as a custom event.
    pub event: unsafe extern "C" fn(*const u8, usize),
    /// Whether calls are being recorded.
    pub is_recording: extern "C" fn() -> bool,
    /// Starts recording. The pointer may be null.
    pub start: unsafe extern "C" fn(*const Options) -> c_int,
    /// Stops recording.
    pub stop: extern "C" fn(),
    /// Writes a log to a path, with a reason.
    pub snapshot: unsafe extern "C" fn(*const c_char, *const c_char) -> c_int,
    /// Gives a log to a function and its context, with a reason.
    pub snapshot_to: unsafe extern "C" fn(Write, *mut c_void, *const c_char) -> c_int,
    /// The text of this thread's last error.
    pub error: extern "C" fn() -> *const c_char,
    /// Brings the modules that have been loaded since the last call into the recording.
    pub notice_modules: extern "C" fn(),
    /// Does the work of `__cyg_profile_func_enter`, given its arguments and its first stack pointer.
    pub enter_hook: unsafe extern "C" fn(usize, usize, usize),
    /// The same for `__cyg_profile_func_exit`.
    pub exit_hook: unsafe extern "C" fn(usize, usize, usize),
    /// Records the stack from the registers of a live frame, without so many innermost frames.
    pub backtrace: extern "C" fn(&Registers, usize),
    /// The sampler of allocations.
    pub allocations: &'static AllocationTable,
    /// Begins and ends cycles and phases.
    pub phases: PhaseTable,
    /// The sampler of CPU time.
    pub sampler: &'static SamplerTable,
    /// Records spans.
    pub spans: &'static SpanTable,
    /// Gives the user a warning, from its bytes and their number.
    pub warn: unsafe extern "C" fn(*const u8, usize),
}

impl Table {
    #[inline(always)]
    pub(crate) fn forward_entry(&self, site: &Site, argument: Option<u64>) -> u64 {
        match argument {
            Some(argument) => (self.enter_with)(site, argument),
            None => (self.enter)(site),
        }
    }

    /// The field `warn`, unless the table is of the first release, which ends before it.
    pub(crate) fn warn_function(&self) -> Option<unsafe extern "C" fn(*const u8, usize)> {
        (self.size > std::mem::offset_of!(Self, warn)).then_some(self.warn)
    }
}
