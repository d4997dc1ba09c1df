//! Machine code for glibc's streams. It takes the decision of [`super::stdio`] in a few instructions, and so can afford
//! to wrap the functions for single characters. It also turns a call of `fprintf` into one of `vfprintf`.

use std::ffi::CStr;
use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fdr_ring::Caller;

use super::stdio::{self, File, LINE_BYTES};
use super::transfers::after;
use crate::waits::call::{Call, Next, Wrapper};
use crate::waits::library;
use crate::waits::trampoline::wrappers;

// These are only ever entered through their shortcuts.
wrappers! {
    pub static SHORTCUTS = [
        getc: Getc, stdio::before_getc, after;
        fgetc: Getc, stdio::before_getc, after;
        putc: Putc, stdio::before_putc::<1>, after;
        fputc: Putc, stdio::before_putc::<1>, after;
        fprintf: Fprintf, |call| stdio::before_fprintf(past_shortcut(call)), after;
        __fprintf_chk: Fprintf, |call| stdio::before_fprintf(past_shortcut(call)), after;
        printf: Printf, before_printf, after;
        __printf_chk: Printf, before_printf, after;
    ]
}

fn before_printf(call: &mut Call) -> Next {
    stdio::before_puts(past_shortcut(call))
}

/// Makes the program the caller, in place of the frame that holds the `va_list`.
fn past_shortcut(call: &mut Call) -> &mut Call {
    let frame = call.wait.caller.fp;
    // SAFETY: `variadic!` has pushed a frame record there.
    let [fp, pc] = unsafe { std::ptr::with_exposed_provenance::<[u64; 2]>(frame as usize).read() };
    call.wait.caller = Caller {
        pc,
        sp: frame + 16,
        fp,
    };
    call
}

const _: () = assert!(LINE_BYTES == 256);
const READ: usize = offset_of!(File, read_ptr);
const WRITE: usize = offset_of!(File, write_ptr);

/// Jumps to the real function if the stream has enough bytes after its `$pointer`. `$load` puts the stream in `r11`, and
/// `$need` that number. Otherwise the `$slow` lines run, with `r11` at the real function and the wrapper's entry.
macro_rules! shortcut {
    ($pointer:expr, $load:literal, $need:literal) => {
        shortcut!($pointer, $load, $need, "jmp [r11 + 8]")
    };
    ($pointer:expr, $load:literal, $need:literal, $($slow:expr),+) => {{
        static TARGETS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];
        #[unsafe(naked)]
        unsafe extern "C" fn code() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                $load,
                "xor r10d, r10d",
                "test r11, r11",
                "jz 3f",
                "mov r10, [r11 + {POINTER} + 8]",
                "sub r10, [r11 + {POINTER}]",
                "3:",
                $need,
                "cmp r10, r11",
                "mov r11, [rip + {targets}@GOTPCREL]",
                "jl 2f",
                "jmp [r11]",
                "2:",
                $($slow,)+
                ".cfi_endproc",
                targets = sym TARGETS,
                POINTER = const $pointer,
            )
        }
        (&TARGETS, code as unsafe extern "C" fn())
    }};
}

/// Builds the psABI's `va_list` for the arguments after the first `$named`, and passes it in `$register`.
macro_rules! variadic {
    ($load:literal, $named:literal, $register:literal) => {
        shortcut!(
            WRITE,
            $load,
            "mov r11d, 256",
            "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
            "mov rbp, rsp; .cfi_def_cfa_register rbp",
            "sub rsp, 32 + 176",
            "mov [rsp + 40], rsi; mov [rsp + 48], rdx; mov [rsp + 56], rcx; mov [rsp + 64], r8; mov [rsp + 72], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n movups [rsp + 80 + 16 * \\n], xmm\\n\n .endr",
            concat!("mov dword ptr [rsp], 8 * ", $named, "; mov dword ptr [rsp + 4], 48"),
            "lea rax, [rbp + 16]; mov [rsp + 8], rax",
            "lea rax, [rsp + 32]; mov [rsp + 16], rax",
            concat!("mov ", $register, ", rsp"),
            "call [r11 + 8]",
            "leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp",
            "ret"
        )
    };
}

/// The code that takes the place of `wrapper`'s entry, if there is any. `is_libc` says whose its real function is.
pub fn shortcut(wrapper: &Wrapper, is_libc: bool) -> Option<usize> {
    let real = wrapper.real.load(Relaxed);
    let (targets, code) = match wrapper.name.to_bytes() {
        b"getc" => shortcut!(READ, "mov r11, rdi", "mov r11d, 1"),
        b"fgetc" => shortcut!(READ, "mov r11, rdi", "mov r11d, 1"),
        b"fread" => shortcut!(READ, "mov r11, rcx", "mov r11, rsi; imul r11, rdx"),
        b"fgets" => shortcut!(READ, "mov r11, rdx", "mov r11d, 256"),
        b"getline" => shortcut!(READ, "mov r11, rdx", "mov r11d, 256"),
        b"putc" => shortcut!(WRITE, "mov r11, rsi", "mov r11d, 1"),
        b"fputc" => shortcut!(WRITE, "mov r11, rsi", "mov r11d, 1"),
        b"fputs" => shortcut!(WRITE, "mov r11, rsi", "mov r11d, 256"),
        b"fwrite" => shortcut!(WRITE, "mov r11, rcx", "mov r11, rsi; imul r11, rdx"),
        b"fprintf" => variadic!("mov r11, rdi", 2, "rdx"),
        b"__fprintf_chk" => variadic!("mov r11, rdi", 3, "rcx"),
        b"printf" => variadic!("mov r11, [rip + stdout@GOTPCREL]; mov r11, [r11]", 1, "rsi"),
        b"__printf_chk" => variadic!("mov r11, [rip + stdout@GOTPCREL]; mov r11, [r11]", 2, "rdx"),
        _ => return None,
    };
    if let Some(name) = with_list(wrapper.name) {
        // Another library's `fprintf` has to be called as it is.
        let found = library::find_all([name].into_iter()).pop().flatten();
        match found.filter(|it| it.is_libc && is_libc) {
            Some(found) => wrapper.real.store(found.address, Release),
            None => return Some(real),
        }
    }
    targets[0].store(real, Release);
    targets[1].store(wrapper.entry as usize, Release);
    Some(code as usize)
}

/// The function that does the same with a `va_list`.
fn with_list(name: &CStr) -> Option<&'static CStr> {
    match name.to_bytes() {
        b"fprintf" => Some(c"vfprintf"),
        b"__fprintf_chk" => Some(c"__vfprintf_chk"),
        b"printf" => Some(c"vprintf"),
        b"__printf_chk" => Some(c"__vprintf_chk"),
        _ => None,
    }
}
