//! What the sampler of allocations needs of its thread.

use std::cell::Cell;

use super::countdown::Countdown;
use super::with_thread;
use crate::state::class::Class;

/// What a thread knows of its allocations.
pub struct ThreadState {
    pub is_inside: Cell<bool>,
    pub class: Cell<Class>,
    pub countdown: Countdown,
}

impl ThreadState {
    pub const fn new() -> Self {
        Self {
            is_inside: Cell::new(false),
            class: Cell::new(Class::NONE),
            countdown: Countdown::new(),
        }
    }

    /// Otherwise all children of one parent would sample the same byte.
    pub fn after_fork(&self) {
        self.countdown.forget();
    }
}

/// Calls `work` with this thread's state. In the preloaded library that never calls `malloc`.
#[inline(always)]
pub fn with_allocations<T>(work: impl FnOnce(&ThreadState) -> T) -> T {
    with_thread(|thread| work(&thread.allocations))
}

/// Whether this thread is doing the recorder's work, such as joining the ring or reading a module.
pub fn is_in_recorder() -> bool {
    with_thread(|thread| thread.is_suspended.get())
}
