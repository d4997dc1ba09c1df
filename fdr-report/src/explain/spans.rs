//! The explanation of one span's lifetime.

use std::io;

use fdr_analysis::spans::{Activity, SpanCause, SpanExplanation, Wait};
use fdr_indexer::LogSet;
use serde::Serialize;

use super::sink::TextSink;
use super::triggers::{self, ListedTrigger};
use crate::call_list::ListedCall;
use crate::json::is_false;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::{Printable, count, counted, duration, moment};

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct SpanReport {
    function: String,
    verdict: &'static str,
    summary: String,
    spans: u64,
    span: ListedCall,
    polls_found: u64,
    typical_spans: u64,
    typical_ns: u64,
    typical_running_ns: u64,
    causes: Vec<ListedCause>,
    longest_wait: Option<ListedWait>,
    triggers: Vec<ListedTrigger>,
}

#[derive(Serialize)]
struct ListedCause {
    path: Vec<String>,
    kind: &'static str,
    extra_ns: u64,
    /// Always 0, but every explanation has it.
    extra_calls: u64,
    typical_ns: u64,
    #[serde(skip_serializing_if = "is_false")]
    includes_off: bool,
    text: String,
}

impl ListedCause {
    fn new(logs: &LogSet, cause: &SpanCause, has_off: bool) -> Self {
        let name = |&id: &u32| logs.symbols().name(id).into_owned();
        let path: Vec<_> = cause.path.iter().map(name).collect();
        let (kind, doing) = match cause.activity {
            Activity::Running => ("running", "running"),
            Activity::NotStarted => ("not_started", "before its first poll"),
            Activity::Held => ("held", "after its last poll"),
            _ => ("waiting", "waiting"),
        };
        let includes_off = has_off && cause.activity == Activity::Running;
        let text = match path.join(" > ") {
            place if place.is_empty() => doing.to_owned(),
            place if includes_off => format!("{doing} in {place}, or in functions that were off"),
            place => format!("{doing} in {place}"),
        };
        Self {
            path,
            kind,
            extra_ns: logs.clock().nanoseconds(cause.ticks - cause.typical_ticks),
            extra_calls: 0,
            typical_ns: logs.clock().nanoseconds(cause.typical_ticks),
            includes_off,
            text,
        }
    }
}

#[derive(Serialize)]
struct ListedWait {
    start_ns: i64,
    duration_ns: u64,
    from_tid: Option<u32>,
    to_tid: Option<u32>,
    meanwhile: Option<ListedCall>,
}

impl ListedWait {
    fn new(logs: &LogSet, wait: &Wait) -> Self {
        Self {
            start_ns: logs.clock().since_start(wait.start_tick),
            duration_ns: logs.clock().nanoseconds(wait.ticks),
            from_tid: wait.from_tid,
            to_tid: wait.to_tid,
            meanwhile: wait
                .blocking_poll
                .as_ref()
                .map(|poll| ListedCall::new(logs, poll)),
        }
    }

    fn describe(&self) -> String {
        let (took, start) = (duration(self.duration_ns), moment(self.start_ns));
        let mut text = format!("Its longest time without a poll is {took}, from {start}");
        if let Some(tid) = self.to_tid {
            text += &format!(", until thread {tid} took it up");
        }
        if let Some(poll) = &self.meanwhile {
            text += &format!(
                ". Meanwhile one poll of {} held thread {} for {}, from {}",
                poll.function,
                poll.tid,
                duration(poll.duration_ns),
                poll.start()
            );
        }
        text + "."
    }
}

impl SpanReport {
    /// Returns `None` if no span was chosen.
    pub fn new(
        logs: &LogSet,
        explanation: &SpanExplanation,
        triggers: Vec<ListedTrigger>,
        top: usize,
    ) -> Option<Self> {
        let span = ListedCall::new(logs, explanation.slow.as_ref()?);
        let (typical, clock) = (explanation.typical, logs.clock());
        let typical_ns = typical.map_or(0, |typical| clock.nanoseconds(typical.ticks));
        let verdict = match typical {
            _ if span.polls != Some(explanation.polls_found) => "polls_missing",
            None => "too_few_calls",
            Some(_) if span.duration_ns / 2 < typical_ns => "no_cause",
            Some(_) => "explained",
        };
        let causes = explanation
            .causes
            .iter()
            .take(if verdict == "no_cause" { 0 } else { top });
        let has_off = !logs.switched_off().functions.is_empty();
        let mut report = Self {
            function: span.function.clone(),
            verdict,
            summary: String::new(),
            spans: explanation.spans,
            span,
            polls_found: explanation.polls_found,
            typical_spans: typical.map_or(0, |typical| typical.count),
            typical_ns,
            typical_running_ns: typical
                .map_or(0, |typical| clock.nanoseconds(typical.running_ticks)),
            causes: causes
                .map(|cause| ListedCause::new(logs, cause, has_off))
                .collect(),
            longest_wait: explanation
                .longest_wait
                .as_ref()
                .map(|wait| ListedWait::new(logs, wait)),
            triggers,
        };
        report.summary = report.summarise();
        Some(report)
    }

    fn summarise(&self) -> String {
        match self.causes.first() {
            _ if self.verdict == "polls_missing" => format!(
                "Only {} of its polls can be found whole, so there is no telling where the time went. \
                 The others were overwritten, left out, or exited out of order.",
                count(self.polls_found)
            ),
            Some(cause) if self.typical_spans == 0 => format!(
                "There are too few spans to compare with. The largest part is {} {}.",
                duration(cause.extra_ns),
                cause.text
            ),
            Some(cause) => format!(
                "It spent {} {}, where a typical span spends {}.",
                duration(cause.extra_ns.saturating_add(cause.typical_ns)),
                cause.text,
                duration(cause.typical_ns)
            ),
            None if self.verdict == "no_cause" => {
                "It lived less than twice as long as a typical span.".into()
            }
            None => "No single part of its lifetime stands out.".into(),
        }
    }

    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        triggers::write_text(&self.triggers, out)?;
        writeln!(
            out,
            "{}: one of {} lived {}.",
            Printable(self.function.as_bytes()),
            counted(self.spans, "span"),
            self.span.describe()
        )?;
        write!(
            out,
            "It ran for {} in {}.",
            duration(self.span.running_ns.unwrap_or(0)),
            counted(self.span.polls.unwrap_or(0), "poll")
        )?;
        if self.typical_spans > 0 {
            let (lives, runs) = (duration(self.typical_ns), duration(self.typical_running_ns));
            write!(out, " A typical one lives {lives} and runs for {runs}.")?;
        }
        let mut text = self.summary.clone();
        let matters = |wait: &&ListedWait| wait.duration_ns >= self.span.duration_ns / 10;
        if let Some(wait) = self.longest_wait.as_ref().filter(matters) {
            text = format!("{text} {}", wait.describe());
        }
        writeln!(out, "\n")?;
        out.paragraph(&text, "")?;
        if self.causes.is_empty() {
            return Ok(());
        }
        let is_compared = self.typical_spans > 0;
        let time = if is_compared { "extra time" } else { "time" };
        let mut table = Table::new([Right(time), Right("typical"), Left("where")]);
        for cause in &self.causes {
            let typical = is_compared.then(|| duration(cause.typical_ns));
            table.push([
                duration(cause.extra_ns),
                typical.unwrap_or_default(),
                cause.text.clone(),
            ]);
        }
        writeln!(out)?;
        out.table(&table)
    }
}
