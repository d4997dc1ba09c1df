//! The way from a sled into Rust code, with every register saved. Events always take it.

use std::arch::naked_asm;
use std::arch::x86_64::__cpuid;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::side_stack::on_side_stack;
use crate::thread::layout;
use crate::thread::sleds::{Sled, run_slowly};

static HAS_XSAVE: AtomicBool = AtomicBool::new(false);

/// x87, SSE, AVX, AVX-512 and APX. AMX's 8 KiB are left alone: nothing that we call touches them.
const SAVED_STATE: u32 = 0b111 | 0b111 << 5 | 1 << 19;
/// Those end at byte 2,688.
const SAVE_AREA_BYTES: usize = 2688;

/// Finds out which registers there are to save.
pub(super) fn find_extensions() {
    const OSXSAVE: u32 = 1 << 27;
    HAS_XSAVE.store(__cpuid(1).ecx & OSXSAVE != 0, Relaxed);
}

/// An event's sled is in the middle of a function, where the flags are live too.
macro_rules! event {
    ($name:ident, $sled:expr) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "pushfq",
                ".cfi_adjust_cfa_offset 8",
                "call 2f",
                "popfq",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                "2:",
                park!(),
                "mov r10, {SLED}",
                "jmp {slow_path}",
                ".cfi_endproc",
                SLED = const ($sled as u64) << 32,
                slow_path = sym slow_path,
            )
        }
    };
}

event!(custom_event, Sled::CustomEvent);
event!(typed_event, Sled::TypedEvent);

/// Saves the general registers, and goes on on a side stack. Those of `park!` are below the stack pointer already.
/// `r10` holds the low half of the function's entry record, and the [`Sled`] above it.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn slow_path() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 40",
        ".cfi_adjust_cfa_offset 40",
        ".irp register, r9, r8, rdx, rsi, rdi, r10",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdx, [rsp + 72]",
        "mov [rsp + 24], rdx",
        "mov r11, [rip + {thread_offset}@GOTPCREL]",
        "mov r11, [r11]",
        "cmp byte ptr fs:[r11 + {IS_SUSPENDED}], 0",
        "jne 2f",
        "mov rdi, rsp",
        "lea rsi, [rip + {save_vectors}]",
        "call {on_side_stack}",
        "2:",
        ".irp register, r10, rdi, rsi, rdx, r8, r9, r10, r11, rcx, rdx, rax",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "ret",
        ".cfi_endproc",
        thread_offset = sym layout::THREAD_OFFSET,
        on_side_stack = sym on_side_stack,
        save_vectors = sym save_vectors,
        IS_SUSPENDED = const layout::IS_SUSPENDED,
    )
}

/// Saves the other registers, and calls [`run_slowly`]. `saved` is the frame of [`slow_path`].
#[unsafe(naked)]
unsafe extern "C" fn save_vectors(saved: *mut c_void) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {SAVE_AREA_BYTES}",
        "and rsp, -64",
        "mov rax, [rip + {has_xsave}@GOTPCREL]",
        "cmp byte ptr [rax], 0",
        "je 4f",
        // XSAVE writes only some bits of its header, and XRSTOR checks all.
        "xor edx, edx",
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov [rsp + \\offset], rdx",
        ".endr",
        "mov eax, {SAVED_STATE}",
        "xsave64 [rsp]",
        "jmp 42f",
        "4:",
        "fxsave64 [rsp]",
        "42:",
        "mov r11, [rip + {thread_offset}@GOTPCREL]",
        "mov r11, [r11]",
        "mov byte ptr fs:[r11 + {IS_SUSPENDED}], 1",
        "lea rcx, [rdi + 8]",
        // Above eleven registers and the sled's return address.
        "lea rdx, [rdi + 96]",
        "mov esi, [rdi]",
        "mov edi, [rdi + 4]",
        "call {run_slowly}",
        "mov r11, [rip + {thread_offset}@GOTPCREL]",
        "mov r11, [r11]",
        "mov byte ptr fs:[r11 + {IS_SUSPENDED}], 0",
        "mov rax, [rip + {has_xsave}@GOTPCREL]",
        "cmp byte ptr [rax], 0",
        "je 5f",
        "xor edx, edx",
        "mov eax, {SAVED_STATE}",
        "xrstor64 [rsp]",
        "jmp 6f",
        "5:",
        "fxrstor64 [rsp]",
        "6:",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        thread_offset = sym layout::THREAD_OFFSET,
        has_xsave = sym HAS_XSAVE,
        run_slowly = sym run_slowly,
        IS_SUSPENDED = const layout::IS_SUSPENDED,
        SAVE_AREA_BYTES = const SAVE_AREA_BYTES,
        SAVED_STATE = const SAVED_STATE,
    )
}

/// Puts the kernel's clock in `rax`, in nanoseconds. Of the other registers, it changes only `rdx`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn monotonic() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp register, rcx, rsi, rdi, r8, r9, r10, r11",
        "push \\register",
        ".endr",
        "sub rsp, 16",
        "and rsp, -16",
        "mov rax, [rip + {clock_id}@GOTPCREL]",
        "mov edi, [rax]",
        "mov rsi, rsp",
        "mov rax, [rip + {clock_gettime}@GOTPCREL]",
        "call [rax]",
        "imul rax, [rsp], 1000000000",
        "add rax, [rsp + 8]",
        "lea rsp, [rbp - 56]",
        ".irp register, r11, r10, r9, r8, rdi, rsi, rcx, rbp",
        "pop \\register",
        ".endr",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        clock_gettime = sym crate::sys::process::CLOCK_GETTIME,
        clock_id = sym crate::sys::process::CLOCK_ID,
    )
}
