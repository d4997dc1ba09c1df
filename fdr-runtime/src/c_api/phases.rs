//! The functions of `fdr.h` for cycles and phases.

use std::ffi::{CStr, c_char, c_int};

use fdr_writer::internal::abi::PhaseTable;

fn table() -> &'static PhaseTable {
    &crate::primary::table().phases
}

/// # Safety
/// `name` must be null or terminated.
unsafe fn begin(kind: c_int, name: *const c_char, tick: Option<&u64>) -> c_int {
    // SAFETY: `name` is terminated unless it is null, and the table gets the pointer and the length of one slice.
    unsafe {
        let name = if name.is_null() {
            c""
        } else {
            CStr::from_ptr(name)
        }
        .to_bytes();
        (table().begin)(kind, name.as_ptr(), name.len(), tick)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_phase_begin(kind: c_int, name: *const c_char) -> c_int {
    // SAFETY: `fdr.h` requires that `name` is null or terminated.
    unsafe { begin(kind, name, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_phase_begin_at(kind: c_int, name: *const c_char, tick: u64) -> c_int {
    // SAFETY: `fdr.h` requires that `name` is null or terminated.
    unsafe { begin(kind, name, Some(&tick)) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_phase_end(kind: c_int) -> c_int {
    (table().end)(kind, None)
}

#[unsafe(no_mangle)]
extern "C" fn fdr_phase_end_at(kind: c_int, tick: u64) -> c_int {
    (table().end)(kind, Some(&tick))
}

#[unsafe(no_mangle)]
extern "C" fn fdr_now() -> u64 {
    (table().now)()
}

#[unsafe(no_mangle)]
extern "C" fn fdr_ticks_per_second() -> u64 {
    (table().ticks_per_second)()
}
