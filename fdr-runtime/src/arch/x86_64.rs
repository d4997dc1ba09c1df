//! What the library needs to know of x86-64. `fdr-patch` has the sleds.

use std::ops::Range;

/// An entry sled as LLVM writes it: a jump over a no-op, whose displacement no assembler's padding has.
pub const ENTRY_SLEDS: &[&[u8]] = &[&[0xeb, 9, 0x66, 0x0f, 0x1f, 0x84, 0, 0, 2, 0, 0]];

/// Instruction caches follow stores by themselves here.
pub fn publish(_code: &Range<usize>) {}

pub fn synchronize_cores() {}

/// The loader gives code no protection but what its segment asks for.
pub fn added_protection(_properties: &[u8]) -> libc::c_int {
    0
}

/// The body of a hook of `-finstrument-functions`. It calls `$handler` with one more argument: where
/// its own return address is.
macro_rules! hook {
    ($handler:path) => {
        std::arch::naked_asm!(".cfi_startproc", "mov rdx, rsp", "jmp {}", ".cfi_endproc", sym $handler)
    };
}
pub(crate) use hook;
