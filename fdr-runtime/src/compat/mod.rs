//! The library's own definitions of what it cannot import from every process.
//!
//! It may be preloaded under glibc 2.28 or musl, wherever it was built, and must bring no other library along. So it
//! imports only what both `libc.so.6` and musl have. The rest is defined here under its usual name, for the
//! standard library too, and hidden from other modules.

/// Gives each function its plain name within this library. `no_mangle` would export it.
macro_rules! hidden {
    ($($name:ident),* $(,)?) => {$(
        #[cfg(target_arch = "x86_64")]
        hidden!($name by "endbr64; jmp");
        #[cfg(target_arch = "aarch64")]
        hidden!($name by "bti c; b");
    )*};
    ($name:ident by $jump:literal) => {
        std::arch::global_asm!(
            concat!(".pushsection .text.hidden.", stringify!($name), ", \"ax\""),
            ".balign 4",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            concat!($jump, " {}"),
            ".cfi_endproc",
            ".popsection",
            sym $name,
        );
    };
}

#[cfg(target_arch = "aarch64")]
mod clear_cache;
mod functions;
mod keys;
mod unwinder;
