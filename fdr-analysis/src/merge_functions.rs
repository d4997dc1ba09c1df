//! Merges functions into their callers.
//!
//! A function that was switched off for a time is in some calls or runs and not in others. Merging it
//! everywhere makes them comparable.

use fdr_indexer::{Call, CallVisitor, Entry, Event, LogSet, Span, Thread};
use rustc_hash::FxHashSet;

use crate::Error;

/// The functions that were off by themselves in any of the logs, but for the `subjects` of an analysis.
pub(crate) fn functions_to_merge(logs: &LogSet, subjects: &[u32]) -> FxHashSet<u32> {
    let off = logs.switched_off().functions.into_iter();
    off.filter(|function| !subjects.contains(function))
        .collect()
}

/// [`LogSet::visit_calls`] without the `merged` functions.
pub(crate) fn visit_calls_merging<'a, V: CallVisitor<'a>>(
    logs: &'a LogSet,
    log: usize,
    visitor: V,
    merged: &FxHashSet<u32>,
) -> Result<V, Error> {
    Ok(if merged.is_empty() {
        logs.visit_calls(log, visitor)?
    } else {
        logs.visit_calls(log, MergeFunctions::new(visitor, merged))?
            .visitor
    })
}

/// Shows a visitor the log as if some functions had been off all the time: their self time is their
/// callers', and so are their callees. Depths and parents' ids stay as they were.
pub(crate) struct MergeFunctions<'h, V, F> {
    pub visitor: V,
    merged: &'h FxHashSet<u32>,
    /// The thread and each open call that is kept, with the self time of its merged callees so far.
    kept: Vec<(F, u64)>,
}

impl<'h, V, F> MergeFunctions<'h, V, F> {
    pub(crate) fn new(visitor: V, merged: &'h FxHashSet<u32>) -> Self {
        Self {
            visitor,
            merged,
            kept: Vec::new(),
        }
    }
}

impl<'a, F, V: CallVisitor<'a, Frame = F>> CallVisitor<'a> for MergeFunctions<'_, V, F> {
    /// Whether the call is kept.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.kept.clear();
        self.kept.push((self.visitor.begin_thread(thread), 0));
        true
    }

    fn enter(&mut self, entry: &Entry<'a>, _: &mut bool) -> bool {
        let is_kept = !self.merged.contains(&entry.function);
        if let (true, Some((parent, _))) = (is_kept, self.kept.last_mut()) {
            let frame = self.visitor.enter(entry, parent);
            self.kept.push((frame, 0));
        }
        is_kept
    }

    fn leave(&mut self, call: &Call<'a>, is_kept: bool, _: &mut bool) {
        let own = self.kept.pop_if(|_| is_kept);
        match (own, self.kept.last_mut()) {
            (Some((frame, merged_ticks)), Some((parent, _))) => {
                let mut call = *call;
                call.self_ticks = call.self_ticks.saturating_add(merged_ticks);
                self.visitor.leave(&call, frame, parent);
            }
            (None, Some((_, ticks))) => *ticks = ticks.saturating_add(call.self_ticks),
            (_, None) => {}
        }
    }

    fn user_event(&mut self, event: &Event<'a>) {
        self.visitor.user_event(event);
    }

    fn span(&mut self, span: &Span) {
        self.visitor.span(span);
    }

    fn gap(&mut self, tick: u64) {
        self.visitor.gap(tick);
    }
}
