//! The trampolines of XRay's sleds on AArch64.
//!
//! A sled copies the link register to `x16` and calls its trampoline, which finds the id 16 bytes
//! before its own return address, and returns through `x17` with the link register put back. So the
//! function's unwind table holds at every instruction of the sled. All other registers but the flags
//! stay as they were.

/// Opens the unwind table of code that a sled calls. It has two addresses to tell, so `x17` stands for
/// the sled's, and `x30` is the function's own.
macro_rules! called_by_sled {
    () => {
        ".cfi_startproc; .cfi_return_column x17; .cfi_register x17, x30; .cfi_register x30, x16"
    };
}

macro_rules! return_to_sled {
    () => {
        "mov x17, x30; .cfi_same_value x17; mov x30, x16; ret x17"
    };
}

macro_rules! address_of {
    ($register:literal, $symbol:literal) => {
        concat!(
            concat!("adrp ", $register, ", :got:", $symbol, "\n"),
            concat!(
                "ldr ",
                $register,
                ", [",
                $register,
                ", :got_lo12:",
                $symbol,
                "]"
            ),
        )
    };
}

// After the macros, which both use.
mod fast;
mod slow;

pub fn all() -> [usize; 6] {
    slow::find_extensions();
    let all: [unsafe extern "C" fn(); 6] = [
        fast::entry,
        fast::exit,
        fast::tail_exit,
        fast::entry_with_argument,
        slow::custom_event,
        slow::typed_event,
    ];
    all.map(|code| code as usize)
}
