//! `execl`, `execlp` and `execle`, which take the program's arguments as their own.
//!
//! Stable Rust cannot define a variadic function. So machine code stores the arguments that came in registers just
//! below those that came on the stack, which makes one array of them all.

use std::ffi::{c_char, c_int};

use super::{EXECV, EXECVE, EXECVP, EXECVPE, StringArray, Target, inheriting, replace_process};

#[cfg(target_arch = "x86_64")]
macro_rules! call_with_array {
    ($function:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "endbr64",
            // The return address makes room for the last register.
            "mov r11, [rsp]",
            "sub rsp, 40",
            ".cfi_def_cfa_offset 48",
            "mov [rsp], r11",
            ".cfi_offset rip, -48",
            "mov [rsp + 8], rsi",
            "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx",
            "mov [rsp + 32], r8",
            "mov [rsp + 40], r9",
            "lea rsi, [rsp + 8]",
            "call {}",
            "mov r11, [rsp]",
            "mov [rsp + 40], r11",
            ".cfi_offset rip, -8",
            "add rsp, 40",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            sym $function,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! call_with_array {
    ($function:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x30, x1, [sp, -64]!",
            ".cfi_def_cfa_offset 64",
            ".cfi_offset x30, -64",
            "stp x2, x3, [sp, 16]",
            "stp x4, x5, [sp, 32]",
            "stp x6, x7, [sp, 48]",
            "add x1, sp, 8",
            "bl {}",
            "ldr x30, [sp], 64",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $function,
        )
    };
}

/// Defines a variadic function, whose body sees an array.
macro_rules! variadic {
    ($name:ident($path:ident, $arguments:ident) $body:block) => {
        const _: () = {
            unsafe extern "C" fn with_array(
                $path: *const c_char,
                $arguments: StringArray,
            ) -> c_int {
                // SAFETY: POSIX requires that the arguments end with a null pointer.
                unsafe { $body }
            }
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                call_with_array!(with_array)
            }
        };
    };
}

variadic!(execl(path, arguments) {
    inheriting(Target::path(path), path, arguments, &EXECV, &EXECVE)
});
variadic!(execlp(name, arguments) {
    inheriting(Target::Search(name), name, arguments, &EXECVP, &EXECVPE)
});
variadic!(execle(path, arguments) {
    let count = super::environment::entries(arguments).count();
    replace_process(Target::path(path), *arguments.add(count + 1).cast(), |environment| {
        Some(EXECVE.get()?(path, arguments, environment))
    })
});
