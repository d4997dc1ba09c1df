//! Interposes `_exit`, which skips `atexit`, so that the time since the last sample counts and the end is no crash.

use std::ffi::c_int;

use fdr_writer::internal::cpu_sampler::flush;
use fdr_writer::internal::process::set_exiting;

use crate::loader::next::{Next, next};

next! {
    EXIT: c"_exit" as unsafe extern "C" fn(c_int) -> !;
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    flush();
    set_exiting(true);
    loop {
        // SAFETY: both end the process.
        unsafe {
            match EXIT.get() {
                Some(next) => next(status),
                None => libc::syscall(libc::SYS_exit_group, status),
            }
        };
    }
}
