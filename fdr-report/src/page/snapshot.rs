//! Why and when the log was written, and where its threads were then.

use std::cmp::Reverse;
use std::path::Path;

use fdr_indexer::Thread;
use serde_json::{Value, json};

use super::draft::Draft;
use super::paragraphs::Paragraphs;
use crate::Result;
use crate::explain::HangReport;
use crate::text::{Printable, counted};

const MAX_THREADS: usize = 32;
const OUTER_CALLS: usize = 8;
const INNER_CALLS: usize = 32;

pub fn describe(draft: &mut Draft<'_>) -> Value {
    let log = draft.log;
    let snapshot = log.snapshot();
    let reason = snapshot.map_or("", |snapshot| &snapshot.reason);
    let last_tick = log.threads().iter().map(Thread::last_tick).max();
    let name = Path::new(log.name()).file_name().unwrap_or_default();
    json!({
        "name": Printable(name.as_encoded_bytes()).to_string(),
        "threads": log.threads().len(),
        "span_ns": last_tick.map(|tick| log.clock().since_start(tick).max(0)),
        "unix_ms": snapshot.and_then(|snapshot| snapshot.unix_nanoseconds).map(|time| time / 1_000_000),
        "reason": Printable(reason.as_bytes()).to_string(),
        "is_routine": matches!(reason, "" | "exit") || reason.ends_with(" exited with status 0"),
        "has_trigger": snapshot.is_some_and(|snapshot| !snapshot.triggers.is_empty()),
        // In others' logs the open calls are mostly those whose exits were never flushed.
        "open_calls": if snapshot.is_some() { open_calls(draft) } else { Vec::new() },
    })
}

/// What `fdr explain` says of a hang, or null.
pub fn hang(draft: &mut Draft<'_>, asked: Option<u32>) -> Result<Value> {
    let report = HangReport::of(draft.logs, asked, &draft.lookup);
    let report = draft.attempt("explanation of a hang", report)?.flatten();
    let Some((title, report)) = report.and_then(|it| Some((it.title()?, it))) else {
        return Ok(Value::Null);
    };
    let mut paragraphs = Paragraphs::default();
    report.write_text(&mut paragraphs)?;
    let title = Printable(title.as_bytes()).to_string();
    Ok(json!({ "title": title, "paragraphs": paragraphs.finish() }))
}

/// Each thread's open calls at its last record, the thread that recorded last first.
fn open_calls(draft: &mut Draft<'_>) -> Vec<Value> {
    let log = draft.log;
    let mut threads: Vec<_> = log.threads().iter().collect();
    threads.sort_by_cached_key(|thread| Reverse(thread.last_tick()));
    let mut busy = threads
        .into_iter()
        .map(|thread| (thread, thread.unfinished_calls()))
        .filter(|(_, calls)| !calls.is_empty());
    let mut listed = Vec::new();
    for (thread, mut calls) in busy.by_ref().take(MAX_THREADS) {
        let hidden = calls.len().saturating_sub(OUTER_CALLS + INNER_CALLS);
        if hidden > 0 {
            calls.drain(OUTER_CALLS..OUTER_CALLS + hidden);
            draft.left_out.push(format!(
                "The stack of thread {} lacks {} in its middle; `fdr stack` has them.",
                thread.tid(),
                counted(hidden as u64, "open call")
            ));
        }
        let calls = calls.iter().rev().map(|call| {
            // As text, since a script's numbers have only 53 bits.
            let argument = call.arguments.iter().next().map(|value| value.to_string());
            let open_ns = log.clock().nanoseconds(call.elapsed_ticks());
            json!([draft.function(call.function), argument, open_ns])
        });
        let calls: Vec<_> = calls.collect();
        listed.push(json!({
            "tid": thread.tid(),
            "name": thread.name(),
            "last_ns": log.clock().since_start(thread.last_tick()),
            "calls": calls,
            "hidden": hidden,
            "hidden_at": INNER_CALLS,
        }));
    }
    if let more @ 1.. = busy.count() {
        draft.left_out.push(format!(
            "The open calls of {} are not shown; `fdr stack` has them.",
            counted(more as u64, "more thread")
        ));
    }
    listed
}
