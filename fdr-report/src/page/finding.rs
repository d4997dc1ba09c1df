//! Findings about a span's lifetime, which is no call on one thread.

use anyhow::Result;
use fdr_analysis::Slow;
use fdr_analysis::spans::explain_span;
use fdr_indexer::Trigger;
use serde_json::{Value, json};

use super::Draft;
use super::finding::{Kind, MOST_CAUSES};
use super::passages::Passages;
use crate::commands::explain::{ListedTrigger, SpanReport};

/// `None` unless `slow` chooses a span of `function`.
pub fn finding(
    draft: &mut Draft<'_>,
    kind: Kind,
    function: u32,
    slow: Slow,
    triggers: &[Trigger],
) -> Result<Option<Value>> {
    let logs = draft.logs;
    let part = format!("explanation of {}", logs.symbols().name(function));
    let found = draft.attempt(&part, explain_span(logs, function, slow))?;
    let Some(found) = found.flatten() else {
        return Ok(None);
    };
    let triggers = triggers
        .iter()
        .map(|trigger| ListedTrigger::new(logs, trigger))
        .collect();
    let report = SpanReport::new(logs, &found, triggers, MOST_CAUSES, draft.diagnostics);
    let (Some(report), Some(span)) = (report, &found.slow) else {
        return Ok(None);
    };
    let mut passages = Passages::default();
    report.write_text(&mut passages)?;
    let clock = logs.clock();
    Ok(Some(json!({
        "kind": kind,
        "name": draft.function(function),
        "is_span": true,
        "slowest_ns": clock.nanoseconds(span.duration_ticks),
        "typical_ns": found.typical.map(|typical| clock.nanoseconds(typical.ticks)),
        "passages": passages.finish(),
        "timelines": {},
    })))
}
