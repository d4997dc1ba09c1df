//! What the sampler of allocations needs of its thread.

use super::with_thread;
use crate::allocations::observer::ThreadState;

/// Lends this thread's state. In the preloaded library that never calls `malloc`.
#[inline(always)]
pub fn with_allocations<T>(work: impl FnOnce(&ThreadState) -> T) -> T {
    with_thread(|thread| work(&thread.allocations))
}

/// Whether this thread is doing the recorder's work, such as joining the ring or reading a module.
pub fn is_in_recorder() -> bool {
    with_thread(|thread| thread.is_suspended.get())
}
