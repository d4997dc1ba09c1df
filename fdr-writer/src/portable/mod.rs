//! The counter and the stack pointer on a CPU that has no folder of its own.

/// What a call pushes.
pub const RETURN_ADDRESS_BYTES: usize = 0;

/// No counter is known here, so the recorder uses `CLOCK_MONOTONIC`.
pub fn counter_is_invariant() -> bool {
    false
}

/// Stands in for the CPU's counter.
pub fn counter() -> u64 {
    crate::os::nanoseconds(libc::CLOCK_MONOTONIC)
}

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

/// No mark is known here, so recursion looks like a signal, and its events are queued.
pub fn is_marked() -> bool {
    false
}

/// Runs `work`.
pub fn marked<T>(work: impl FnOnce() -> T) -> T {
    work()
}
