//! Recovers after a signal handler has jumped out of a fast path, and left the thread marked busy.

use std::sync::atomic::Ordering::Relaxed;

use super::{NO_EPOCH, Thread};

/// The kernel puts more than this between a handler and the code that it interrupted.
const SIGNAL_FRAME_BYTES: usize = 768;

impl Thread {
    /// Whether code that runs at `here` proves that the interrupted fast path is gone. In doubt, it is not:
    /// a handler may have switched to another fiber, and come back.
    pub(super) fn is_abandoned(&self, here: usize) -> bool {
        let holder = self.status.load(Relaxed);
        let is_below = here + SIGNAL_FRAME_BYTES < holder;
        let is_on_one_stack = self.machine_stack.are_on_one_stack(here, holder);
        if is_below && is_on_one_stack && !self.queue.is_full() {
            return false;
        }
        let signal_stack = self.attributes.signal_stack();
        match (signal_stack.contains(&holder), signal_stack.contains(&here)) {
            (true, true) => !is_below,
            (false, false) => !is_below && is_on_one_stack,
            (holder_was_handler, _) => holder_was_handler,
        }
    }

    /// Ends the busy state. The event that was being recorded is either whole or absent.
    pub(super) fn recover(&self) {
        if let Some(depth) = self.writer.recover() {
            self.stack.set_depth(depth);
        }
        self.set_status(NO_EPOCH);
    }
}
