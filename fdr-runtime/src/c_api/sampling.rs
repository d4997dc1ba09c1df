//! The functions of `fdr.h` for samples of CPU time.

use std::ffi::{c_int, c_void};
use std::ptr;

use fdr_writer::internal::abi::{RawSampling, Visit};

use crate::primary::table;

#[unsafe(no_mangle)]
extern "C" fn fdr_sampling_start(sampling: Option<&mut RawSampling>) -> c_int {
    if !(table().is_recording)() {
        // SAFETY: null stands for the defaults.
        let code = unsafe { (table().start)(ptr::null()) };
        if ![0, libc::EALREADY].contains(&code) {
            return code;
        }
    }
    (table().sampler.start)(sampling)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_sampling_collect(
    timeout_ns: u64,
    max_depth: usize,
    visit: Option<Visit>,
    context: *mut c_void,
) -> usize {
    // SAFETY: `fdr.h` requires that `visit` accepts `context`.
    unsafe { (table().sampler.collect)(timeout_ns, max_depth, visit, context) }
}

#[unsafe(no_mangle)]
extern "C" fn fdr_sampling_stop() {
    (table().sampler.stop)();
}

#[unsafe(no_mangle)]
extern "C" fn fdr_register_thread() -> c_int {
    (table().sampler.register_thread)()
}

#[unsafe(no_mangle)]
extern "C" fn fdr_unregister_thread() {
    (table().sampler.unregister_thread)();
}
