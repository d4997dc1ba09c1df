//! What a stack sample needs to know of its thread, which may be anywhere, even in mid-record.

use std::ops::Range;

use fdr_ring::Owner;

use super::with_thread;
use crate::state::recorder::Recorder;

/// Who this thread is in the recording, and the part of its stack that can be read. `None` if it is
/// the recorder that has called, while it sets the thread up.
#[inline]
pub fn for_sample(
    recorder: &'static Recorder,
    stack_pointer: usize,
) -> Option<(Owner, Range<usize>)> {
    with_thread(|thread| {
        let owner = thread.owner(recorder)?;
        Some((owner, thread.machine_stack.readable_around(stack_pointer)))
    })
}
