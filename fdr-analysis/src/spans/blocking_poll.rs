//! Looks for a poll that kept a worker thread busy while a span waited.

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::FxHashSet;

use super::Wait;
use crate::{Error, TimedCall};

/// Finds [`Wait::blocking_poll`]. Of nested polls, it picks the innermost.
pub(super) fn find(
    logs: &LogSet,
    span: &TimedCall,
    wait: &Wait,
    functions: &FxHashSet<u32>,
) -> Result<Option<TimedCall>, Error> {
    let visitor = LongPolls {
        span,
        wait,
        functions,
        thread: (0, 0),
        workers: FxHashSet::default(),
        long_polls: Vec::new(),
    };
    let LongPolls {
        workers,
        long_polls,
        ..
    } = logs.visit_calls(span.log, visitor)?;
    let on_workers = long_polls
        .into_iter()
        .filter(|poll| workers.contains(&poll.tid));
    // Prefer the thread of the span's next poll, since the span may have waited for that thread.
    Ok(on_workers.min_by_key(|poll| (Some(poll.tid) != wait.to_tid, poll.duration_ticks)))
}

struct LongPolls<'f> {
    span: &'f TimedCall,
    wait: &'f Wait,
    functions: &'f FxHashSet<u32>,
    thread: (u32, u32),
    workers: FxHashSet<u32>,
    long_polls: Vec<TimedCall>,
}

impl<'a> CallVisitor<'a> for LongPolls<'_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
    }

    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        if self.thread.0 != self.span.pid {
            return;
        }
        if call.function == self.span.function {
            self.workers.insert(self.thread.1);
        }
        let (start, ticks) = (self.wait.start_tick, self.wait.ticks);
        let overlap = call
            .end_tick
            .min(start + ticks)
            .saturating_sub(call.start_tick.max(start));
        // A call that encloses the span's own poll does not block it.
        let is_around = call.start_tick <= start
            && call.end_tick >= start + ticks
            && self.wait.from_tid.or(self.wait.to_tid) == Some(self.thread.1);
        if overlap > ticks / 2
            && !is_around
            && call.status == CallStatus::Complete
            && self.functions.contains(&call.function)
        {
            self.long_polls
                .push(TimedCall::new(self.span.log, self.thread, call));
        }
    }
}
