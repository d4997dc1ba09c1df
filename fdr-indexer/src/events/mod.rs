//! Records with absolute ticks: of one thread, or of all threads in time order.
//!
//! The [`Planner`] moves a cursor along each thread, and cuts time into windows. Each window is an
//! [`EventBatch`], which is decoded and merged only when it is used.

mod batch;
mod cursor;
mod event;
mod planner;

pub use batch::EventBatch;
pub use event::{Event, EventKind, EventOrder};
pub(crate) use planner::Planner;

use crate::threads::Thread;

impl Thread {
    /// The thread's events, in the order in which they were recorded.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        Planner::new(std::slice::from_ref(self), EventOrder::Thread).flat_map(EventBatch::into_vec)
    }
}
