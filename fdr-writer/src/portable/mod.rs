//! The counter and the stack pointer on a CPU that has no folder of its own.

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
