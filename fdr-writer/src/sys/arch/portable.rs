//! The stack pointer on a CPU that has no module of its own.

/// What a call pushes.
pub const RETURN_ADDRESS_BYTES: usize = 0;

/// An address in the current stack frame. It is even.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let local = 0usize;
    (&raw const local).addr()
}

/// Not needed without [`has_static_tls`].
pub fn thread_pointer() -> usize {
    0
}

/// Whether this module's thread-local storage is known to be at a fixed distance from [`thread_pointer`].
pub fn has_static_tls() -> bool {
    false
}

/// It is not known where a function keeps its return address.
pub fn hook_return_slot(_: usize, _: usize, _: impl Fn(usize) -> Option<u32>) -> Option<usize> {
    None
}

/// There are no sleds.
pub fn is_sled_frame_dead(
    _: (usize, u32),
    _: usize,
    _: impl Fn(usize) -> Option<u32>,
    _: impl FnOnce(usize) -> bool,
) -> bool {
    false
}

/// No hook has a [`hook_return_slot`].
pub fn is_hook_frame_dead(
    _: usize,
    _: (usize, bool),
    _: impl Fn(usize) -> bool,
    _: impl Fn(usize) -> Option<u32>,
    _: impl FnOnce(usize) -> bool,
) -> bool {
    false
}
