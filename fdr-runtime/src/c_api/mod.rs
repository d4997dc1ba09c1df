//! The functions of `fdr.h`, which documents them. Each goes to the process's one recorder.

mod phases;
mod sampling;

use std::ffi::{c_char, c_int, c_void};

use fdr_writer::allocations::Rate;
use fdr_writer::internal::Registers;
use fdr_writer::internal::abi::{AllocationTable, Options};

use crate::primary::table;

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_start(options: *const Options) -> c_int {
    // SAFETY: `fdr.h` requires that `options` is null or valid.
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
    // SAFETY: `fdr.h` requires that `bytes` is null or points to `size` bytes.
    unsafe { (table().event)(bytes.cast(), size) }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fdr_backtrace() {
    (table().backtrace)(&Registers::here(), 1);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_snapshot(path: *const c_char) -> c_int {
    // SAFETY: `fdr.h` requires that `path` is null or terminated.
    unsafe { (table().snapshot)(path, c"snapshot".as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_error() -> *const c_char {
    (table().error)()
}

fn allocations() -> &'static AllocationTable {
    table().allocations
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_class_named(name: *const c_char) -> u32 {
    if name.is_null() {
        return 0;
    }
    // SAFETY: the header asks for a terminated name.
    unsafe { (allocations().class_named)(name.cast(), libc::strlen(name)) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_set_class(class: u32) -> u32 {
    (allocations().set_class)(class)
}

#[unsafe(no_mangle)]
extern "C" fn fdr_alloc_switch(on: c_int) {
    (allocations().switch_all)(on != 0);
}

#[unsafe(no_mangle)]
extern "C" fn fdr_alloc_switch_class(class: u32, on: c_int) {
    (allocations().switch_class)(class, on != 0);
}

#[unsafe(no_mangle)]
extern "C" fn fdr_alloc_rate(mean_bytes: u64) {
    let rate = if mean_bytes == 0 {
        Rate::default().mean_bytes()
    } else {
        mean_bytes
    };
    (allocations().set_rate)(rate);
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fdr_alloc_report(size: usize) {
    allocations().report(size);
}
