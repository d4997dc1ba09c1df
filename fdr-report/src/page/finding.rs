//! One explanation on the page.

use fdr_analysis::phases::Phases;
use fdr_analysis::{Explanation, Slow, TimedCall};
use fdr_indexer::Trigger;
use serde_json::{Value, json};

use super::draft::Draft;
use super::paragraphs::Paragraphs;
use super::timelines;
use crate::Result;
use crate::explain::{Analysis, Found};
use crate::text::counted;

const MAX_CAUSES: usize = 8;
const MAX_PARAGRAPHS: usize = 60;
/// Cold caches, page faults and interrupts make calls this slow.
const JITTER_NS: u64 = 100_000;

/// Why a function is on the page.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Trigger,
    Outliers,
    /// Nothing stands out, so the slowest call has to do.
    Slowest,
    /// It takes most of the recorded time, in calls far longer than the outliers.
    Dominant,
}

/// Some slow calls, or a slow span. There is at least one.
pub struct Finding<'a> {
    pub kind: Kind,
    analysis: Analysis<'a>,
}

impl<'a> Finding<'a> {
    /// `None` if no call is slow in that way.
    pub fn of_calls(
        draft: &mut Draft<'a>,
        kind: Kind,
        function: u32,
        slow: Slow,
    ) -> Result<Option<Self>> {
        Self::of(draft, kind, function, slow, false)
    }

    /// The lifetime of the span that `slow` chooses, or else [`Self::of_calls`].
    pub fn of_span_or_calls(
        draft: &mut Draft<'a>,
        kind: Kind,
        function: u32,
        slow: Slow,
    ) -> Result<Option<Self>> {
        Self::of(draft, kind, function, slow, true)
    }

    fn of(
        draft: &mut Draft<'a>,
        kind: Kind,
        function: u32,
        slow: Slow,
        use_spans: bool,
    ) -> Result<Option<Self>> {
        let part = format!("explanation of {}", draft.logs.symbols().name(function));
        let analysis = Analysis::of(draft.logs, function, slow, use_spans, &draft.lookup);
        let Some(analysis) = draft.attempt(&part, analysis)? else {
            return Ok(None);
        };
        match &analysis.found {
            Found::Span(span) if span.slow.is_none() => Self::of_calls(draft, kind, function, slow),
            Found::Calls(calls) if calls.slowest.is_empty() => Ok(None),
            _ => Ok(Some(Self { kind, analysis })),
        }
    }

    pub fn function(&self) -> u32 {
        self.analysis.function
    }

    /// `None` for a span.
    pub fn calls(&self) -> Option<&Explanation> {
        match &self.analysis.found {
            Found::Calls(calls) => Some(calls),
            Found::Span(_) => None,
        }
    }

    pub fn slowest(&self) -> &TimedCall {
        match &self.analysis.found {
            Found::Calls(calls) => &calls.slowest[0],
            Found::Span(span) => &span.slow.as_slice()[0],
        }
    }

    /// Whether these calls are mere jitter beside one of `ticks`.
    pub fn is_jitter_beside(&self, draft: &Draft<'_>, ticks: u64) -> bool {
        let own = self.slowest().duration_ticks;
        draft.logs.clock().nanoseconds(own) < JITTER_NS && own < ticks / 100
    }

    /// Whether `call` would tell the same story again: it is inside one of these calls, or around it.
    pub fn covers(&self, call: &TimedCall) -> bool {
        let end = |call: &TimedCall| call.start_tick.saturating_add(call.duration_ticks);
        let mut known = self.calls().into_iter().flat_map(|calls| {
            let grouped = calls.groups.iter().flat_map(|group| &group.slowest);
            grouped.chain(&calls.slowest)
        });
        call.function == self.function()
            || known.any(|known| {
                (known.pid, known.tid) == (call.pid, call.tid)
                    && known.start_tick < end(call)
                    && call.start_tick < end(known)
            })
    }

    pub fn to_json(
        &self,
        draft: &mut Draft<'_>,
        triggers: &[Trigger],
        phases: &Phases<'_>,
    ) -> Result<Value> {
        let samples = self.analysis.samples(&draft.lookup);
        let samples = draft.attempt("samples in an explanation", samples)?;
        let triggers = if self.kind == Kind::Trigger {
            triggers
        } else {
            &[]
        };
        let mut paragraphs = Paragraphs::default();
        if let Some(answer) =
            self.analysis
                .answer(&samples.unwrap_or_default(), triggers, MAX_CAUSES)
        {
            answer.write_text(&mut paragraphs)?;
        }
        let mut paragraphs = paragraphs.finish();
        if let Some(more @ 1..) = paragraphs.len().checked_sub(MAX_PARAGRAPHS) {
            paragraphs.truncate(MAX_PARAGRAPHS);
            draft.left_out.push(format!(
                "An explanation lacks its last {}; `fdr explain` has all of it.",
                counted(more as u64, "paragraph")
            ));
        }
        let clock = draft.logs.clock();
        let mut json = json!({
            "kind": self.kind,
            "name": draft.function(self.function()),
            "slowest_ns": clock.nanoseconds(self.slowest().duration_ticks),
            "paragraphs": paragraphs,
        });
        match &self.analysis.found {
            Found::Calls(found) => {
                json["median_ns"] = clock.nanoseconds(found.median_ticks).into();
                json["calls"] = found.calls.into();
                json["timelines"] = timelines::pair(draft, found, phases)?;
            }
            Found::Span(found) => {
                json["is_span"] = true.into();
                json["typical_ns"] = found.typical.map(|it| clock.nanoseconds(it.ticks)).into();
                json["timelines"] = json!({});
            }
        }
        Ok(json)
    }
}
