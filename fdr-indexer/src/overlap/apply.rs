//! Cuts a log to its partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::calls::CallStatus;
use crate::clock::TickRanges;
use crate::diagnostics::Error;
use crate::log::Log;
use crate::threads::{CALLS, Partition, SharedCall, Thread, Unpartitioned};

impl Log {
    /// Drops what other logs count. With `only_calls`, samples, waits and phases stay, as in a [`Filter`](crate::Filter).
    pub fn keep_partition(
        mut self,
        partition: &Partition,
        only_calls: bool,
    ) -> Result<Self, Error> {
        if partition.is_empty() {
            return Ok(self);
        }
        let mut unpartitioned = BTreeMap::new();
        for thread in &mut self.threads {
            let Some((windows, calls)) = partition.get(&(thread.key(), CALLS)) else {
                continue;
            };
            thread.shared_calls = calls.as_slice().into();
            if let Some(windows) = windows.clone().filter(|_| only_calls) {
                let thread = thread.clone();
                unpartitioned.insert(thread.key(), Arc::new(Unpartitioned { thread, windows }));
            }
        }
        self.keep_windows(|thread| partition.get(&(thread.key(), CALLS))?.0.as_ref())?;
        for thread in &mut self.threads {
            thread.unpartitioned = unpartitioned.remove(&thread.key());
        }
        if !only_calls {
            self.side.partition = Some(partition.clone().into());
        }
        Ok(self)
    }

    /// Widens the partition to hold whole the complete calls of `functions` that began in another log's.
    pub(crate) fn restore_calls(&mut self, functions: impl Fn(u32) -> bool) -> Result<(), Error> {
        let mut widened = BTreeMap::new();
        for thread in &mut self.threads {
            if let Some((whole, windows)) = thread.widen(&functions) {
                widened.insert(thread.key(), windows);
                *thread = whole;
            }
        }
        if widened.is_empty() {
            return Ok(());
        }
        self.keep_windows(|thread| widened.get(&thread.key()))
    }
}

impl Thread {
    /// The unpartitioned thread, and windows that reach back as far as it has the calls of `functions` that
    /// end in them.
    fn widen(&self, functions: impl Fn(u32) -> bool) -> Option<(Self, TickRanges)> {
        let Unpartitioned { thread, windows } = self.unpartitioned.as_deref()?;
        let is_wanted =
            |&((_, function), _, continued): &SharedCall| !continued && functions(function);
        let wanted = self.shared_calls.iter().filter(|it| is_wanted(it)).count();
        let calls = self.calls().filter(|call| {
            call.cut_short
                && (self.shared_call(call.start_tick, call.function)).is_some_and(is_wanted)
        });
        let mut widened = windows.clone();
        for call in calls
            .take(wanted)
            .filter(|it| it.status == CallStatus::Complete)
        {
            let index = windows.iter().position(|&(_, to)| call.end_tick <= to)?;
            // A gap would cost the call its duration.
            let after_gaps = thread.blocks.iter().filter(|it| it.gap_before);
            let after_gap =
                (after_gaps.map(|it| it.first_tick())).rfind(|&tick| tick <= windows[index].0);
            let after_window = windows[..index].last().map(|&(_, to)| to.saturating_add(1));
            let from = call
                .start_tick
                .max(after_gap.max(after_window).unwrap_or(0));
            widened[index].0 = from.min(widened[index].0);
        }
        (widened != *windows).then(|| (thread.clone(), widened))
    }
}
