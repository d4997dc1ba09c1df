//! What the slow path records or queues.

use fdr_format::extension::SpanEnd;

use super::shadow_stack::{Frame, Token};
use super::tail_calls::Jump;

/// Something to record.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The frame's start is not set yet.
    Enter(Frame),
    Exit {
        token: Token,
    },
    /// The exit of a call that has no guard.
    Return(Return),
    /// An exception was caught by the function that would make this call. It is never queued.
    Catch(Frame),
    /// With its type, if it has one.
    Custom(Option<u16>, &'a [u8]),
    /// It is never queued.
    SpanEnd(&'a SpanEnd),
}

/// The exit of a sled or a hook.
#[derive(Clone, Copy)]
pub struct Return {
    pub id: u32,
    pub kind: ReturnKind,
    /// As in a [`Frame`].
    pub stack_pointer: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReturnKind {
    Sled,
    TailSled(Jump),
    Hook,
    /// The function's frame is gone, and the stack pointer is at its return address.
    TailCalledHook,
}

/// Whether the code that made an event is still there.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Now,
    Queued,
}
