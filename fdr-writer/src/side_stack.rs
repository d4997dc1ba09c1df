//! Stacks of our own for all but the fast paths, since the thread may be on a fiber's, or on a small signal stack.
//!
//! All threads share a few. Signals are blocked meanwhile: a handler would run on ours, or the kernel would take the
//! thread to have left its signal stack, and start that over. Everything here is async-signal-safe.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;

use fdr_ring::os;

use crate::arch;

/// Only the pages that are touched cost anything.
#[allow(dead_code, reason = "only some CPUs have side stacks")]
pub const BYTES: usize = 256 << 10;
#[allow(dead_code, reason = "only some CPUs have side stacks")]
pub const MAP_FLAGS: i32 =
    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;

/// The addresses of the stacks that are not in use, or 0.
#[allow(dead_code, reason = "only some CPUs have side stacks")]
pub static SPARE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];

/// Runs `work` on a side stack, or in place if there is no memory for one. It leaves `errno` as it was.
#[inline(always)]
pub fn undisturbed<T, Work: FnOnce() -> Option<T>>(work: Work) -> Option<T> {
    extern "C" fn call<T, Work: FnOnce() -> Option<T>>(job: *mut c_void) {
        // SAFETY: the job is the one below, which nothing else uses meanwhile.
        let (work, result) = unsafe { &mut *job.cast::<(Option<Work>, Option<T>)>() };
        *result = work.take().and_then(os::keeping_errno);
    }
    let mut job = (Some(work), None::<T>);
    // SAFETY: the function takes such a job.
    unsafe { arch::on_side_stack((&raw mut job).cast(), call::<T, Work>) };
    job.1
}
