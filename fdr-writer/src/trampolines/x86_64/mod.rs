//! The trampolines of XRay's sleds on x86-64.
//!
//! A sled stands where arguments or results are live, and its function may have any calling convention. So these leave
//! every register but the flags as it was. A function's sled calls its trampoline, which finds the id in the bytes
//! before the call.

/// Parks the registers that trampolines work in below the stack pointer. The red zone is free at a function's two
/// ends, and the stack pointer, and with it the unwind table, stays put.
macro_rules! park {
    () => {
        "mov [rsp - 8], rax; mov [rsp - 16], rdx; mov [rsp - 24], rcx; mov [rsp - 32], r11; mov [rsp - 40], r10"
    };
}

// After the macro, which both use.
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
