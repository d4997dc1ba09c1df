//! Saves and restores a thread's state around a `vfork`, whose child runs in the thread's memory and calls no fork handlers.

use std::mem::ManuallyDrop;
use std::ptr;

use super::{Thread, with_thread};

/// The state of a thread whose child may change it.
pub struct SavedThread(ManuallyDrop<Thread>);

impl SavedThread {
    /// Has the child's first event begin a thread of its own. Signals must be blocked until the `vfork` is over.
    pub fn before_vfork() -> Self {
        with_thread(|thread| {
            thread.notice_fork_without_handlers();
            // SAFETY: the copy is never used, only put back.
            let saved = Self(ManuallyDrop::new(unsafe { ptr::read(thread) }));
            thread.expect_fork();
            saved
        })
    }

    /// Undoes whatever the child did.
    ///
    /// # Safety
    /// This must be the thread that saved it, and it must have recorded nothing since.
    pub unsafe fn restore(self) {
        // SAFETY: every field is a cell. The child had a buffer of its own, and pushed its frames above ours.
        with_thread(|thread| unsafe { ptr::from_ref(thread).cast_mut().copy_from(&*self.0, 1) });
    }
}
