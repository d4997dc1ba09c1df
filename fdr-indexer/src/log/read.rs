//! The ways to read the events and calls of a whole log.

use super::Log;
use crate::calls::{CallPart, CallVisitor, fold_calls};
use crate::diagnostics::{Error, Progress};
use crate::events::{Event, EventBatch, EventOrder, Planner};
use crate::threads::Thread;

impl Log {
    /// All threads' events, in time order.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.event_batches(EventOrder::Time)
            .flat_map(EventBatch::into_vec)
    }

    /// All events in consecutive batches of a few thousand. Taking a batch is cheap; decoding and
    /// merging happen when it is used, which can be on another core.
    pub fn event_batches(&self, order: EventOrder) -> impl Iterator<Item = EventBatch<'_>> + Send {
        Planner::new(&self.threads, order)
    }

    /// Pairs all calls on all cores. Each core's visitor comes from `new_visitor` and gets a
    /// consecutive part of the log; they are returned in that order.
    pub fn fold_calls<'a, V>(&'a self, new_visitor: impl Fn() -> V + Sync) -> Result<Vec<V>, Error>
    where
        V: CallVisitor<'a> + Send,
    {
        let visitors = fold_calls(&self.threads, new_visitor);
        self.watch().check()?;
        visitors
    }

    /// The log in parts of about `bytes`, thread after thread, for output that is made in parallel
    /// and written in order.
    pub fn call_parts(
        &self,
        bytes: usize,
    ) -> impl Iterator<Item = Result<CallPart<'_>, Error>> + Send {
        Thread::call_parts(&self.threads, bytes)
    }

    /// Follows the reading of this log, and of those cut from it.
    pub fn progress(&self) -> Progress {
        self.store.progress.clone()
    }
}
