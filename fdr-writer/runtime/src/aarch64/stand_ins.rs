//! The functions that stand in for the C library's, and must see their callers' registers.

/// The body of a hook of `-finstrument-functions`. It calls `$handler` with one more argument: where
/// its own return address is, which is just below its caller's stack pointer.
macro_rules! hook {
    ($handler:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            "add x2, sp, 8",
            "bl {}",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $handler,
        )
    };
}

pub(crate) use hook;
