//! Finds one call by its thread and its times, and the calls of the same function around it.

use std::ops::RangeInclusive;

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, LogSet, Thread};

use super::CallKey;
use crate::Error;

/// Returns the call, if it is complete in the logs, and the calls of the same function that enclose it.
pub(super) fn find(
    logs: &LogSet,
    function: u32,
    thread: (u32, u32),
    ticks: RangeInclusive<u64>,
) -> Result<(Option<CallKey>, Vec<CallKey>), Error> {
    let visitors = logs.fold_calls(|log| ExactCallSearch {
        log,
        function,
        thread,
        ticks: ticks.clone(),
        is_in_thread: false,
        exact: Vec::new(),
        around: Vec::new(),
    })?;
    let exact = visitors
        .iter()
        .flat_map(|visitor| &visitor.exact)
        .min()
        .copied();
    Ok((
        exact,
        visitors
            .into_iter()
            .flat_map(|visitor| visitor.around)
            .collect(),
    ))
}

struct ExactCallSearch {
    log: usize,
    function: u32,
    thread: (u32, u32),
    ticks: RangeInclusive<u64>,
    is_in_thread: bool,
    exact: Vec<CallKey>,
    around: Vec<CallKey>,
}

impl<'a> CallVisitor<'a> for ExactCallSearch {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.is_in_thread = (thread.pid(), thread.tid()) == self.thread;
    }

    #[inline]
    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    #[inline]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        if call.function != self.function || !self.is_in_thread {
            return;
        }
        let own = call.start_tick..=call.end_tick;
        if own == self.ticks && call.status == CallStatus::Complete {
            self.exact.push((self.log, call.id));
        } else if own.contains(self.ticks.start()) && own.contains(self.ticks.end()) {
            self.around.push((self.log, call.id));
        }
    }
}
