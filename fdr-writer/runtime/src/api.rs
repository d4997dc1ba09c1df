//! The functions of `fdr.h`, which documents them. Each goes to the process's one recorder.

use std::ffi::{c_char, c_int, c_void};

use fdr_writer::internal::Registers;
use fdr_writer::internal::link::Options;

use crate::leader::table;

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_start(options: *const Options) -> c_int {
    // SAFETY: the header asks the same of our caller.
    unsafe { (table().start)(options) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_stop() {
    (table().stop)();
}

#[unsafe(no_mangle)]
extern "C" fn fdr_is_recording() -> c_int {
    (table().is_recording)().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_event(bytes: *const c_void, size: usize) {
    // SAFETY: the header asks the same of our caller.
    unsafe { (table().event)(bytes.cast(), size) }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fdr_backtrace() {
    table().forward_backtrace(&Registers::here(), 1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_snapshot(path: *const c_char) -> c_int {
    // SAFETY: the header asks the same of our caller.
    unsafe { (table().snapshot)(path, c"snapshot".as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_error() -> *const c_char {
    (table().error)()
}
