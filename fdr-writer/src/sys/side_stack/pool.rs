//! The pool of side stacks, and what the machine code of each CPU needs to use it.
//!
//! That code blocks all signals, takes a stack from [`SPARE`] or maps one, and calls the function on it. Then it returns
//! the stack to the pool, or unmaps it if that is full, and restores the signal mask.

use std::sync::atomic::AtomicUsize;

/// Only the pages that are touched cost anything.
pub const BYTES: usize = 256 << 10;
pub const MAP_FLAGS: i32 =
    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;

/// The addresses of the stacks that are not in use, or 0.
pub static SPARE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];

/// `naked_asm!` with the operands that each CPU's `on_side_stack` uses.
macro_rules! switch_asm {
    ($($line:literal,)*) => {
        std::arch::naked_asm!(
            $($line,)*
            spare = sym super::pool::SPARE,
            SPARE_BYTES = const size_of_val(&super::pool::SPARE),
            BYTES = const super::pool::BYTES,
            ACCESS = const libc::PROT_READ | libc::PROT_WRITE,
            MAP_FLAGS = const super::pool::MAP_FLAGS,
            SIG_BLOCK = const libc::SIG_BLOCK,
            SIG_SETMASK = const libc::SIG_SETMASK,
            SIGPROCMASK = const libc::SYS_rt_sigprocmask,
            MMAP = const libc::SYS_mmap,
            MUNMAP = const libc::SYS_munmap,
        )
    };
}

pub(super) use switch_asm;
