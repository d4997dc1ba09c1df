//! The interface through which the pairer reports calls.

use super::call::{Call, Entry};
use super::span::Span;
use crate::events::Event;
use crate::threads::Thread;

/// Follows threads into and out of their calls.
///
/// A thread may be split among several visitors. Each call is left in just one of them. A visitor
/// that starts in mid-thread first enters the open calls as [`EntryOrigin::Resumed`](crate::EntryOrigin::Resumed), and never
/// leaves those that outlast its part.
pub trait CallVisitor<'a> {
    /// What the visitor keeps with each open call, such as its node in a tree.
    type Frame;

    /// Calls of `thread` follow. Returns the parent of the outermost ones.
    fn begin_thread(&mut self, thread: &'a Thread) -> Self::Frame;

    /// A call begins inside `parent`.
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Self::Frame) -> Self::Frame;

    /// The innermost open call, for which [`Self::enter`] returned `frame`, ends.
    fn leave(&mut self, call: &Call<'a>, frame: Self::Frame, parent: &mut Self::Frame);

    /// The program logged an event.
    fn user_event(&mut self, _event: &Event<'a>) {}

    /// A span ends. Its polls are calls, on this thread or on others.
    fn span(&mut self, _span: &Span) {}

    /// After `tick`, records are missing or the clock steps back. No open call keeps a trusted duration.
    fn gap(&mut self, _tick: u64) {}
}

/// Ignores every call, where only the stack at the end is wanted.
impl<'a> CallVisitor<'a> for () {
    type Frame = ();

    fn begin_thread(&mut self, _: &'a Thread) {}

    #[inline]
    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    #[inline]
    fn leave(&mut self, _: &Call<'a>, (): (), (): &mut ()) {}
}
