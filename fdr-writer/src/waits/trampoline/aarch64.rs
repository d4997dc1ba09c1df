//! The trampoline on AArch64.

use std::mem::offset_of;

use crate::waits::call::{self, Call, Next, Wrapper};
use crate::waits::timing;

/// Defines the function that takes the place of one wrapper's real one.
macro_rules! entry {
    ($name:ident, $wrapper:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "bti c",
                "adrp x9, :got:{0}",
                "ldr x9, [x9, :got_lo12:{0}]",
                "b {1}",
                ".cfi_endproc",
                sym $wrapper,
                sym $crate::waits::trampoline::around,
            )
        }
    };
}
pub(crate) use entry;

const _: () = assert!(offset_of!(Call, seventh) == 0 && offset_of!(Wrapper, real) == 0);
const _: () = assert!(Next::Call as u32 == 0 && Next::Jump as u32 == 1);

/// Runs the wrapper in `x9`. No wrapped function takes an argument in a vector register.
#[unsafe(naked)]
pub unsafe extern "C" fn around() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, .Lfdr_wait_personality",
        "bti c",
        "stp x29, x30, [sp, -{FRAME}]!",
        ".cfi_def_cfa_offset {FRAME}",
        ".cfi_offset x29, -{FRAME}",
        ".cfi_offset x30, 8 - {FRAME}",
        "str x6, [sp, {CALL}]",
        "stp x0, x1, [sp, {ARGS}]",
        "stp x2, x3, [sp, {ARGS} + 16]",
        "stp x4, x5, [sp, {ARGS} + 32]",
        "str x9, [sp, {WRAPPER}]",
        "add x0, sp, {CALL}",
        "mov x1, x30",
        "add x2, sp, {FRAME}",
        "mov x3, x29",
        "mov x29, sp",
        "bl {before}",
        "cmp w0, 1",
        "b.hi 2f",
        "ldr x6, [sp, {CALL}]",
        "ldp x0, x1, [sp, {ARGS}]",
        "ldp x2, x3, [sp, {ARGS} + 16]",
        "ldp x4, x5, [sp, {ARGS} + 32]",
        "ldr x9, [sp, {WRAPPER}]",
        // The module read its import with no barrier, so the address may take a moment to be seen.
        "4:",
        "ldar x16, [x9]",
        "cbz x16, 4b",
        "b.eq 3f",
        "blr x16",
        "str x0, [sp, {RESULT}]",
        "add x0, sp, {CALL}",
        "bl {after}",
        "2:",
        "ldr x0, [sp, {RESULT}]",
        ".cfi_remember_state",
        "ldp x29, x30, [sp], {FRAME}",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_restore_state",
        "3:",
        "ldp x29, x30, [sp], {FRAME}",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".Lfdr_wait_personality:",
        "bti c",
        "b {personality}",
        ".cfi_endproc",
        FRAME = const CALL + size_of::<Call>().next_multiple_of(16),
        CALL = const CALL,
        ARGS = const CALL + offset_of!(Call, args),
        RESULT = const CALL + offset_of!(Call, result),
        WRAPPER = const CALL + offset_of!(Call, wrapper),
        before = sym call::before,
        after = sym call::after,
        personality = sym timing::personality,
    )
}

/// Where the [`Call`] is, above the frame record.
const CALL: usize = 16;
