//! `system` and `popen`, which start the shell from within the C library, past the other interposers.
//!
//! They take no environment, so the process's own has to change. It stays so, since other threads may be reading it.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::environment::environ;
use super::{Target, missing, preload_check};
use crate::loader::next::{Next, next};

next! {
    // A thread may be cancelled in either.
    SYSTEM: c"system" as unsafe extern "C-unwind" fn(*const c_char) -> c_int;
    POPEN: c"popen" as unsafe extern "C-unwind" fn(*const c_char, *const c_char) -> *mut libc::FILE;
}

fn prepare() {
    // SAFETY: the path is terminated, and the C library keeps its environment valid and writable.
    unsafe {
        if let Some(preload) = preload_check::to_remove(Target::path(c"/bin/sh".as_ptr()), environ)
        {
            preload.remove_in_place();
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn system(command: *const c_char) -> c_int {
    prepare();
    match SYSTEM.get() {
        // SAFETY: the caller's arguments must be valid for the function that this one replaces.
        Some(next) => unsafe { next(command) },
        None => missing(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    prepare();
    match POPEN.get() {
        // SAFETY: the caller's arguments must be valid for the function that this one replaces.
        Some(next) => unsafe { next(command, mode) },
        None => ptr::null_mut(),
    }
}
