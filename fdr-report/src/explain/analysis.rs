//! The steps of an explanation, which [`Query`](super::Query) and the HTML page share.
//!
//! They are apart because the page analyses more functions than it shows, and goes on if a step fails.

use std::borrow::Cow;
use std::io;

use fdr_analysis::frames::Lookup;
use fdr_analysis::spans::{SpanExplanation, explain_span};
use fdr_analysis::{Error, Explanation, SampledExplanation, Slow, explain_with};
use fdr_indexer::{LogSet, Trigger};
use serde::Serialize;

use super::hang::HangReport;
use super::report::Report;
use super::sink::TextSink;
use super::spans::SpanReport;
use super::triggers::{ListedTrigger, slowest_first, triggering_call};

/// Some slow calls or spans of one function, compared with its typical ones.
pub struct Analysis<'a> {
    pub logs: Cow<'a, LogSet>,
    pub function: u32,
    slow: Slow,
    pub found: Found,
    /// If the call is one of several that a snapshot was taken for, they all.
    shared: Option<Explanation>,
}

pub enum Found {
    Calls(Box<Explanation>),
    Span(Box<SpanExplanation>),
}

impl<'a> Analysis<'a> {
    /// The first step. If `use_spans`, a function that is a span is explained by its lifetime.
    pub fn of(
        logs: &'a LogSet,
        function: u32,
        slow: Slow,
        use_spans: bool,
        lookup: &Lookup,
    ) -> Result<Self, Error> {
        let mut shared = None;
        let (logs, found) = if use_spans && let Some(span) = explain_span(logs, function, slow)? {
            (Cow::Borrowed(logs), Found::Span(span.into()))
        } else {
            let logs = logs.with_whole_calls_of(function)?;
            let calls = explain_with(&logs, function, slow, lookup)?;
            shared = explain_triggers(&logs, function, slow, lookup)?;
            (logs, Found::Calls(calls.into()))
        };
        Ok(Self {
            logs,
            function,
            slow,
            found,
            shared,
        })
    }

    /// The second step: what the samples inside the calls add.
    pub fn samples(&self, lookup: &Lookup) -> Result<SampledExplanation, Error> {
        match self.found {
            Found::Calls(_) => {
                fdr_analysis::explain_samples(&self.logs, self.function, self.slow, lookup)
            }
            Found::Span(_) => Ok(SampledExplanation::default()),
        }
    }

    /// The last step: names and words, for at most `top` causes. `None` if one call or span was asked for, and none fits.
    pub fn answer(
        &self,
        samples: &SampledExplanation,
        triggers: &[Trigger],
        top: usize,
    ) -> Option<Answer> {
        let logs = &*self.logs;
        let triggers = Vec::from_iter(triggers.iter().map(|it| ListedTrigger::new(logs, it)));
        Some(Answer(match &self.found {
            Found::Calls(found) if found.threshold_ticks.is_none() && found.slow_calls == 0 => {
                return None;
            }
            Found::Calls(found) => {
                let mut report = Report::new(logs, self.function, found, samples, triggers, top);
                if let Some(all) = &self.shared {
                    let samples = SampledExplanation::default();
                    report.share_with(Report::new(
                        logs,
                        self.function,
                        all,
                        &samples,
                        Vec::new(),
                        top,
                    ));
                }
                Reports::Calls(report.into())
            }
            Found::Span(found) => {
                Reports::Span(SpanReport::new(logs, found, triggers, top)?.into())
            }
        }))
    }
}

/// The calls that broke the same rule as the `slow` one, if it is a snapshot's first trigger and they have several causes.
fn explain_triggers(
    logs: &LogSet,
    function: u32,
    slow: Slow,
    lookup: &Lookup,
) -> Result<Option<Explanation>, Error> {
    let mut triggers = slowest_first(logs);
    triggers.retain(|it| it.function == function);
    let [first, .., last] = &triggers[..] else {
        return Ok(None);
    };
    if slow != triggering_call(first) {
        return Ok(None);
    }
    let all = Slow::AboveTicks(last.duration_ticks().saturating_sub(1));
    let found = explain_with(logs, function, all, lookup)?;
    Ok((found.groups.len() > 1).then_some(found))
}

/// An explanation of calls or of a span. It serializes as the JSON of `fdr explain`.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Answer(Reports);

#[derive(Serialize)]
#[serde(untagged)]
enum Reports {
    Calls(Box<Report>),
    Span(Box<SpanReport>),
    Hang(Box<HangReport>),
}

impl Answer {
    pub(super) fn of_hang(report: HangReport) -> Self {
        Self(Reports::Hang(report.into()))
    }

    /// Writes it for people.
    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        match &self.0 {
            Reports::Calls(report) => report.write_text(out),
            Reports::Span(report) => report.write_text(out),
            Reports::Hang(report) => report.write_text(out),
        }
    }

    /// Says so if the flags that narrow the log left no call.
    pub(super) fn within(mut self, cut_flags: &[String]) -> Self {
        if let Reports::Calls(report) = &mut self.0 {
            report.blame_cut_if_empty(cut_flags);
        }
        self
    }
}
