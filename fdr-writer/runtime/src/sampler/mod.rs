//! The sampler's part of `fdr.h`, and the stand-ins that make sampling automatic.

// In a static executable, nothing would be left behind a stand-in to call.
#[cfg(not(fdr_archive))]
mod signals;
#[cfg(not(fdr_archive))]
mod threads;

use std::ffi::{c_int, c_void};
use std::ptr;

use fdr_writer::internal::sampler::{RawSampling, Visit};

#[cfg(fdr_archive)]
pub use fdr_writer::internal::spawn_plainly as spawn_unsampled;
#[cfg(not(fdr_archive))]
pub use threads::spawn_unsampled;

use crate::leader::table;

#[unsafe(no_mangle)]
extern "C" fn fdr_sampling_start(sampling: Option<&mut RawSampling>) -> c_int {
    let Some(sampler) = table().sampler() else {
        return libc::ENOSYS;
    };
    if !(table().is_recording)() {
        // SAFETY: null stands for the defaults.
        let code = unsafe { (table().start)(ptr::null()) };
        if ![0, libc::EALREADY].contains(&code) {
            return code;
        }
    }
    (sampler.start)(sampling)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdr_sampling_collect(
    timeout_ns: u64,
    max_depth: usize,
    visit: Option<Visit>,
    context: *mut c_void,
) -> usize {
    // SAFETY: the header asks the same of our caller.
    (table().sampler()).map_or(0, |it| unsafe {
        (it.collect)(timeout_ns, max_depth, visit, context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn fdr_sampling_stop() {
    table().sampler().inspect(|it| (it.stop)());
}

#[unsafe(no_mangle)]
extern "C" fn fdr_register_thread() -> c_int {
    (table().sampler()).map_or(libc::ENOSYS, |it| (it.register_thread)())
}

#[unsafe(no_mangle)]
extern "C" fn fdr_unregister_thread() {
    table().sampler().inspect(|it| (it.unregister_thread)());
}
