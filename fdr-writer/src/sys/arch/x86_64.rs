//! The stack pointer, the thread pointer and return addresses on x86-64.

use std::arch::asm;

/// What a call pushes.
pub const RETURN_ADDRESS_BYTES: usize = 8;

/// An address in the current stack frame.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The address that thread-local storage is relative to.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps it in the segment's first word.
    unsafe {
        asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack, preserves_flags))
    };
    pointer
}

/// Whether this module's thread-local storage is at one distance from every [`thread_pointer`].
/// Linking this makes it so, by one initial-exec relocation.
#[inline(never)]
pub fn has_static_tls() -> bool {
    // SAFETY: this only reads the global offset table.
    unsafe {
        asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            "2: .zero 1",
            ".popsection",
            "movq 2b@gottpoff(%rip), {}",
            out(reg) _,
            options(att_syntax, readonly, nostack, preserves_flags),
        );
    }
    true
}

/// Where the function that has just called a hook may keep its return address. Most calls push it right at
/// the `caller`'s stack pointer.
#[inline(always)]
pub fn hook_return_slot(
    _body: usize,
    caller: usize,
    _peek: impl Fn(usize) -> Option<u32>,
) -> Option<usize> {
    Some(caller.wrapping_sub(RETURN_ADDRESS_BYTES))
}

/// Whether the call whose sled was at `place` has lost its return address: whether the word there `differs`.
#[inline(always)]
pub fn is_sled_frame_dead(
    (place, _return_address): (usize, u32),
    _here: usize,
    _peek: impl Fn(usize) -> Option<u32>,
    differs: impl FnOnce(usize) -> bool,
) -> bool {
    differs(place)
}

/// Whether the hooked call that kept its return address in `slot` is gone: whether the word there `differs`.
#[inline(always)]
pub fn is_hook_frame_dead(
    slot: usize,
    _new: (usize, bool),
    _is_open: impl Fn(usize) -> bool,
    _peek: impl Fn(usize) -> Option<u32>,
    differs: impl FnOnce(usize) -> bool,
) -> bool {
    differs(slot)
}
