//! Makes calls comparable between times or runs that did not record the same ones.

use std::borrow::Cow;

use fdr_indexer::{Call, CallVisitor, Entry, Event, Filter, LogSet, Span, Thread};
use rustc_hash::FxHashSet;

use crate::Error;

/// The logs, each cut to the longest minimum duration among them. Otherwise the calls that one kept
/// would seem slower than all of another's.
pub(crate) fn with_same_min_duration(logs: &LogSet) -> Result<Cow<'_, LogSet>, Error> {
    let threshold = logs.min_duration();
    if (logs.logs().iter()).all(|log| log.record_filter().min_duration == threshold) {
        return Ok(Cow::Borrowed(logs));
    }
    let mut filter = Filter::default();
    filter.min_duration = Some(threshold);
    let cut = logs.logs().iter().map(|log| log.clone().cut(&filter));
    let mut cut = cut.collect::<Result<Vec<_>, _>>()?;
    Ok(Cow::Owned(LogSet::new(cut.remove(0), cut)))
}

/// The functions that were off by themselves in any of the logs, but for the `subjects` of an analysis.
pub(crate) fn hidden_functions(logs: &LogSet, subjects: &[u32]) -> FxHashSet<u32> {
    let off = logs.switched_off().functions.into_iter();
    off.filter(|function| !subjects.contains(function))
        .collect()
}

/// [`LogSet::visit_calls`] without the `hidden` functions.
pub(crate) fn visit_calls_hiding<'a, V: CallVisitor<'a>>(
    logs: &'a LogSet,
    log: usize,
    visitor: V,
    hidden: &FxHashSet<u32>,
) -> Result<V, Error> {
    Ok(if hidden.is_empty() {
        logs.visit_calls(log, visitor)?
    } else {
        logs.visit_calls(log, Hiding::new(visitor, hidden))?.visitor
    })
}

/// Shows a visitor the log as if some functions had been off all the time: their self time is their
/// callers', and so are their callees. Depths and parents' ids stay as they were.
pub(crate) struct Hiding<'h, V, F> {
    pub visitor: V,
    hidden: &'h FxHashSet<u32>,
    /// The thread and each open call that is shown, with the self time of its hidden callees so far.
    shown: Vec<(F, u64)>,
}

impl<'h, V, F> Hiding<'h, V, F> {
    pub(crate) fn new(visitor: V, hidden: &'h FxHashSet<u32>) -> Self {
        Self {
            visitor,
            hidden,
            shown: Vec::new(),
        }
    }
}

impl<'a, F, V: CallVisitor<'a, Frame = F>> CallVisitor<'a> for Hiding<'_, V, F> {
    /// Whether the call is shown.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.shown.clear();
        self.shown.push((self.visitor.begin_thread(thread), 0));
        true
    }

    fn enter(&mut self, entry: &Entry<'a>, _: &mut bool) -> bool {
        let is_shown = !self.hidden.contains(&entry.function);
        if let (true, Some((parent, _))) = (is_shown, self.shown.last_mut()) {
            let frame = self.visitor.enter(entry, parent);
            self.shown.push((frame, 0));
        }
        is_shown
    }

    fn leave(&mut self, call: &Call<'a>, is_shown: bool, _: &mut bool) {
        let own = self.shown.pop_if(|_| is_shown);
        match (own, self.shown.last_mut()) {
            (Some((frame, hidden_ticks)), Some((parent, _))) => {
                let mut call = *call;
                call.self_ticks = call.self_ticks.saturating_add(hidden_ticks);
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
