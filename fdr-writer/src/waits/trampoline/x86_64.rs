//! The trampoline on x86-64.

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
                "endbr64",
                "mov r11, [rip + {}@GOTPCREL]",
                "jmp {}",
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

/// Runs the wrapper in `r11`. No wrapped function takes an argument in a vector register.
#[unsafe(naked)]
pub unsafe extern "C" fn around() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, .Lfdr_wait_personality",
        "sub rsp, {FRAME}",
        ".cfi_adjust_cfa_offset {FRAME}",
        "mov [rsp + {ARGS}], rdi",
        "mov [rsp + {ARGS} + 8], rsi",
        "mov [rsp + {ARGS} + 16], rdx",
        "mov [rsp + {ARGS} + 24], rcx",
        "mov [rsp + {ARGS} + 32], r8",
        "mov [rsp + {ARGS} + 40], r9",
        "mov [rsp + {WRAPPER}], r11",
        "lea rdx, [rsp + {FRAME} + 8]",
        "mov rdi, rsp",
        "mov rsi, [rsp + {FRAME}]",
        "mov rcx, rbp",
        "call {before}",
        "cmp eax, 1",
        "ja 2f",
        // None of these changes the flags.
        "mov rdi, [rsp + {ARGS}]",
        "mov rsi, [rsp + {ARGS} + 8]",
        "mov rdx, [rsp + {ARGS} + 16]",
        "mov rcx, [rsp + {ARGS} + 24]",
        "mov r8, [rsp + {ARGS} + 32]",
        "mov r9, [rsp + {ARGS} + 40]",
        "mov r11, [rsp + {WRAPPER}]",
        "mov eax, 0",
        "je 3f",
        "call [r11]",
        "mov [rsp + {RESULT}], rax",
        "mov rdi, rsp",
        "call {after}",
        "2:",
        "mov rax, [rsp + {RESULT}]",
        "add rsp, {FRAME}",
        ".cfi_adjust_cfa_offset -{FRAME}",
        "ret",
        ".cfi_adjust_cfa_offset {FRAME}",
        "3:",
        "add rsp, {FRAME}",
        ".cfi_adjust_cfa_offset -{FRAME}",
        "jmp [r11]",
        ".Lfdr_wait_personality:",
        "endbr64",
        "jmp {personality}",
        ".cfi_endproc",
        FRAME = const size_of::<Call>() | 8,
        ARGS = const offset_of!(Call, args),
        RESULT = const offset_of!(Call, result),
        WRAPPER = const offset_of!(Call, wrapper),
        before = sym call::before,
        after = sym call::after,
        personality = sym timing::personality,
    )
}
