//! Stacks of our own for all but the fast paths, since the thread may be on a small fiber stack or signal stack.
//!
//! All threads share a few. Signals are blocked meanwhile: a handler would run on ours, or the kernel would conclude
//! that the thread has left its signal stack, and overwrite that. Everything here is async-signal-safe.

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        mod pool;
        mod x86_64;
        pub use x86_64::on_side_stack;
    } else if #[cfg(target_arch = "aarch64")] {
        mod aarch64;
        mod pool;
        pub use aarch64::on_side_stack;
    } else {
        mod portable;
        pub use portable::on_side_stack;
    }
}

use std::ffi::c_void;

use fdr_ring::os;

/// Runs `work` on a side stack, or in place if there is no memory for one. It leaves `errno` as it was.
#[inline(always)]
pub fn run<T, Work: FnOnce() -> Option<T>>(work: Work) -> Option<T> {
    extern "C" fn call<T, Work: FnOnce() -> Option<T>>(job: *mut c_void) {
        // SAFETY: `job` points to the local variable of `run`, which does not touch it during the call.
        let (work, result) = unsafe { &mut *job.cast::<(Option<Work>, Option<T>)>() };
        *result = work.take().and_then(os::keeping_errno);
    }
    let mut job = (Some(work), None::<T>);
    // SAFETY: `call` casts its argument back to the type of `job`.
    unsafe { on_side_stack((&raw mut job).cast(), call::<T, Work>) };
    job.1
}
