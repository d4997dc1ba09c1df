//! What the log itself lacks.

use fdr_indexer::{Log, Thread, WarningKind};
use serde_json::{Value, json};

use super::draft::Draft;
use super::functions::Functions;
use crate::input::empty_note;

pub fn to_json(draft: &Draft<'_>, functions: &Functions<'_>) -> Value {
    let (log, calls) = (draft.log, functions.incomplete);
    let losses = log.losses();
    let overwritten = log.threads().iter().map(Thread::overwritten_events);
    let overwritten = overwritten.fold(losses.overwritten_events, u64::saturating_add);
    let missed = log.snapshot().map_or(0, |found| found.missed_triggers);
    let counts = [
        (overwritten, "Older events that the ring overwrote"),
        (
            losses.overwritten_samples,
            "Older samples that the ring overwrote",
        ),
        (
            losses.overwritten_phases,
            "Older cycles and phases that the ring overwrote",
        ),
        (
            losses.overwritten_waits,
            "Older waits and wake-ups that the ring overwrote",
        ),
        (
            losses.dropped_waits,
            "Waits and wake-ups that could not be kept",
        ),
        (losses.dropped_samples, "Samples that could not be kept"),
        (
            losses.dropped_phases,
            "Cycles and phases that could not be kept",
        ),
        (losses.dropped_names, "Names that did not fit"),
        (missed, "Slow calls that got no snapshot"),
        (
            calls.entry_lost,
            "Calls whose entry was lost; not in the statistics",
        ),
        (
            calls.unfinished,
            "Calls still open at their thread's last record; not in the statistics",
        ),
        (
            calls.unwound,
            "Calls left by an exception, a panic or a longjmp; not in the statistics",
        ),
        (
            calls.untrusted,
            "Calls during which records are missing, the clock stepped back, or their function was switched off; not in the statistics",
        ),
    ];
    let counts: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).collect();
    let warnings = draft.diagnostics.warnings().map(|(_, it)| it.to_string());
    json!({
        "wrapped": wrapping(log, calls.entry_lost),
        "counts": counts,
        "warnings": warnings.collect::<Vec<_>>(),
        "notes": draft.diagnostics.notes(),
        "why_empty": empty_note(log),
    })
}

/// XRay counts no losses. Blocks out of order prove them, but a ring that stops at the end of a lap,
/// or has one buffer for each thread, leaves only exits without entries.
fn wrapping(log: &Log, lost_entries: u64) -> Option<&'static str> {
    let any_thread = |test: fn(&Thread) -> bool| log.threads().iter().any(test);
    let is_damaged = log.warnings().iter().any(|warning| {
        use WarningKind::{DamagedBlock, SkippedBytes, Truncated};
        matches!(warning.kind, DamagedBlock | SkippedBytes | Truncated)
    });
    if any_thread(Thread::has_wrapped_in_xray) {
        Some(
            "XRay's ring had wrapped: older records were overwritten, and the log does not say how many.",
        )
    } else if lost_entries > 0 && !is_damaged && any_thread(Thread::is_from_xray_ring) {
        Some(
            "XRay's ring may have wrapped: some calls end in the log but do not begin in it. \
             Either older records were overwritten, or those calls began before tracing did.",
        )
    } else {
        None
    }
}
