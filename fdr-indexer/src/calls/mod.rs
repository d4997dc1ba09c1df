//! Pairs entries with exits. Everything that needs calls gets them here.
//!
//! The [`Pairer`] applies a thread's steps to its [`Stack`], and reports each call to a [`CallVisitor`].
//! To use every core, a log is cut into [`CallPart`]s, and the stack at the start of each is found by
//! fast-forwarding.

mod call;
mod fast_forward;
mod iter;
mod pairer;
mod parts;
mod span;
mod stack;
mod stack_effect;
mod visitor;

pub use call::{Call, CallStatus, Entry, EntryOrigin};
pub(crate) use fast_forward::fast_forward_in_parallel;
pub(crate) use pairer::Pairer;
pub use parts::CallPart;
pub(crate) use parts::{fold_calls, visit_thread};
pub use span::Span;
pub(crate) use stack::Stack;
pub use visitor::CallVisitor;
