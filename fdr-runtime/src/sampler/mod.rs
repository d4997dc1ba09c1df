//! The sampler's part of `fdr.h`, and the stand-ins that make sampling automatic.

// In a static executable, nothing would be left behind a stand-in to call.
#[cfg(not(fdr_archive))]
mod signals;
#[cfg(not(fdr_archive))]
mod threads;

use std::ffi::{c_int, c_void};
use std::ptr;

use fdr_writer::internal::link::{RawSampling, Visit};

use crate::leader::table;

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
    // SAFETY: the header asks the same of our caller.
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
