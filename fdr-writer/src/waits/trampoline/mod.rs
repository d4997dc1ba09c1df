//! The machine code between a program and a function of the C library.
//!
//! No Rust frame is on the stack while the real function runs, so a cancellation, an exception or a `longjmp` passes
//! whatever the program's panic strategy is.

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        mod x86_64;
        pub(super) use x86_64::{around, entry};
    } else if #[cfg(target_arch = "aarch64")] {
        mod aarch64;
        pub(super) use aarch64::{around, entry};
    } else {
        /// No import is redirected on another CPU.
        macro_rules! entry {
            ($name:ident, $wrapper:ident) => {
                unsafe extern "C" fn $name() {}
            };
        }
        pub(super) use entry;
    }
}

/// Defines a table of wrappers. A row has the symbol, its [`fdr_ring::LibcCall`], and the wrapper's two halves.
macro_rules! wrappers {
    ($visibility:vis static $table:ident = [$($name:ident: $function:ident, $before:expr, $after:expr;)*]$(;)?) => {
        $visibility static $table: &[&$crate::waits::call::Wrapper] = &[$({
            static WRAPPER: $crate::waits::call::Wrapper = $crate::waits::call::Wrapper {
                real: std::sync::atomic::AtomicUsize::new(0),
                name: match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
                function: fdr_ring::LibcCall::$function,
                before: $before,
                after: $after,
                entry: wrapper_entry,
            };
            $crate::waits::trampoline::entry!(wrapper_entry, WRAPPER);
            &WRAPPER
        }),*];
    };
}
pub(super) use wrappers;
