//! The way from a sled into Rust code, with every register saved. Events always take it.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::side_stack::on_side_stack;
use crate::thread::layout;
use crate::thread::sleds::{Sled, run_slowly};

/// The general registers, and four more words.
const GENERALS_BYTES: usize = 192;

/// Bit 0 for SVE, and bit 1 for SME.
static EXTENSIONS: AtomicU8 = AtomicU8::new(0);

/// Finds out which registers there are to save.
pub(super) fn find_extensions() {
    const HWCAP_SVE: u32 = 22;
    const HWCAP2_SME: u32 = 23;
    // SAFETY: getauxval only reads the auxiliary vector.
    let has = |entry, bit: u32| (unsafe { libc::getauxval(entry) } >> bit & 1) as u8;
    EXTENSIONS.store(
        has(libc::AT_HWCAP, HWCAP_SVE) | has(libc::AT_HWCAP2, HWCAP2_SME) << 1,
        Relaxed,
    );
}

/// An event's sled makes a plain call in mid-function, where `x16`, `x17` and the flags are live too.
/// A jump from afar needs one of those registers, so it runs the first instruction itself.
macro_rules! event {
    ($name:ident, $sled:expr) => {
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "stp x16, x17, [sp, -16]!",
                ".cfi_def_cfa_offset 16",
                "bti c",
                "movz x17, {SLED}, lsl 32",
                "mov x16, x30",
                "bl {slow_path}",
                "ldp x16, x17, [sp], 16",
                ".cfi_def_cfa_offset 0",
                "ret",
                ".cfi_endproc",
                SLED = const $sled as u32,
                slow_path = sym slow_path,
            )
        }
    };
}

event!(custom_event, Sled::CustomEvent);
event!(typed_event, Sled::TypedEvent);

/// Does `$operation`, `str` or `ldr`, to each `$register` at `sp`, at the `$offset` for its number `\n`.
macro_rules! vectors {
    ($operation:literal, $register:literal, $offset:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            concat!($operation, " ", $register, "\\n, [sp, ", $offset, "]\n"),
            ".endr",
        )
    };
}

/// The same for all scalable registers.
macro_rules! scalable {
    ($operation:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n",
            concat!($operation, " p\\n, [sp, \\n, mul vl]\n"),
            ".endr\n",
            vectors!($operation, "z", "2 + \\n, mul vl"),
        )
    };
}

/// Does `$operation`, `stp` or `ldp`, to the general registers that a call may change, and to two for our own use.
macro_rules! generals {
    ($operation:literal) => {
        concat!(
            concat!($operation, " x0, x1, [sp]\n"),
            concat!($operation, " x2, x3, [sp, 16]\n"),
            concat!($operation, " x4, x5, [sp, 32]\n"),
            concat!($operation, " x6, x7, [sp, 48]\n"),
            concat!($operation, " x8, x9, [sp, 64]\n"),
            concat!($operation, " x10, x11, [sp, 80]\n"),
            concat!($operation, " x12, x13, [sp, 96]\n"),
            concat!($operation, " x14, x15, [sp, 112]\n"),
            concat!($operation, " x19, x20, [sp, 128]\n"),
            concat!($operation, " x18, xzr, [sp, 144]"),
        )
    };
}

/// Saves the general registers and the flags, and goes on on a side stack. `x17` holds the low half of the function's
/// entry record, and the [`Sled`] above it. A system call may clear scalable registers, so those are saved here too.
///
/// From `x29` up are a frame record, the sled's address and the function's return address. Below it
/// are that request, the flags, the floating-point status and the general registers.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn slow_path() {
    naked_asm!(
        ".arch_extension sve",
        ".arch_extension sme",
        called_by_sled!(),
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32",
        ".cfi_offset x29, -32",
        "stp x30, x16, [sp, 16]",
        ".cfi_offset x17, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "sub sp, sp, {GENERALS}",
        generals!("stp"),
        ".cfi_offset x19, 128 - 32 - {GENERALS}",
        ".cfi_offset x20, 136 - 32 - {GENERALS}",
        "mrs x0, nzcv",
        "mrs x1, fpsr",
        "stp x0, x1, [x29, -32]",
        address_of!("x0", "{thread_offset}"),
        "ldr x0, [x0]",
        "mrs x20, tpidr_el0",
        "add x20, x20, x0",
        "ldrb w0, [x20, {IS_SUSPENDED}]",
        "cbnz w0, 6f",
        "stur x17, [x29, -16]",
        // Bit 1 of x19 stays set only in streaming mode, in which plain vector instructions are illegal.
        address_of!("x19", "{extensions}"),
        "ldrb w19, [x19]",
        "tbz x19, 1, 32f",
        "mrs x0, svcr",
        "bfi x19, x0, 1, 1",
        "32:",
        "cbz x19, 34f",
        "rdvl x0, 1",
        "add x0, x0, x0, lsl 4",
        "sub sp, sp, x0, lsl 1",
        scalable!("str"),
        "tbz x19, 1, 34f",
        "smstop sm",
        "34:",
        "mov x0, x29",
        "adrp x1, {save_vectors}",
        "add x1, x1, :lo12:{save_vectors}",
        "bl {on_side_stack}",
        "tbz x19, 1, 52f",
        "smstart sm",
        "52:",
        "cbz x19, 6f",
        scalable!("ldr"),
        "6:",
        "ldp x0, x1, [x29, -32]",
        "msr nzcv, x0",
        "msr fpsr, x1",
        "sub sp, x29, {GENERALS}",
        generals!("ldp"),
        ".cfi_restore x19",
        ".cfi_restore x20",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x30, x16, [sp, 16]",
        ".cfi_register x17, x30",
        ".cfi_register x30, x16",
        // A copy of the return address would make the call seem alive after a `longjmp`.
        "str xzr, [sp, 24]",
        "ldr x29, [sp], 32",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        return_to_sled!(),
        ".cfi_endproc",
        ".arch_extension nosme",
        ".arch_extension nosve",
        thread_offset = sym layout::THREAD_OFFSET,
        extensions = sym EXTENSIONS,
        on_side_stack = sym on_side_stack,
        save_vectors = sym save_vectors,
        GENERALS = const GENERALS_BYTES,
        IS_SUSPENDED = const layout::IS_SUSPENDED,
    )
}

/// Saves the vector registers, and calls [`run_slowly`]. `frame` is the `x29` of [`slow_path`], whose `x20` is the thread.
#[unsafe(naked)]
unsafe extern "C" fn save_vectors(frame: *mut c_void) {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "sub sp, sp, 512",
        vectors!("str", "q", "16 * \\n"),
        "mov w1, 1",
        "strb w1, [x20, {IS_SUSPENDED}]",
        // As if the function's call had pushed its return address.
        "add x2, x0, 24",
        "sub x3, x0, {GENERALS}",
        "ldp w1, w0, [x0, -16]",
        "bl {run_slowly}",
        "strb wzr, [x20, {IS_SUSPENDED}]",
        vectors!("ldr", "q", "16 * \\n"),
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        run_slowly = sym run_slowly,
        GENERALS = const GENERALS_BYTES,
        IS_SUSPENDED = const layout::IS_SUSPENDED,
    )
}
