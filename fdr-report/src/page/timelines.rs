//! A slow call beside a typical one.

use std::cmp::Reverse;

use fdr_analysis::critical_path::Segment;
use fdr_analysis::phases::Phases;
use fdr_analysis::timeline::{MAX_LEVELS, call_nearest, timeline};
use fdr_analysis::{Explanation, TimedCall};
use fdr_indexer::EventKind;
use serde_json::{Value, json};

use super::draft::Draft;
use super::path_threads;
use crate::Result;
use crate::call_list::ListedCall;
use crate::text::{Printable, count, counted, duration};

const MAX_PAUSES: usize = 100;
const MAX_PAYLOAD_BYTES: usize = 200;

/// The slowest of the slow calls, and a typical call unless it is the same.
pub fn pair(draft: &mut Draft<'_>, found: &Explanation, phases: &Phases<'_>) -> Result<Value> {
    let slow = &found.slowest[0];
    // Where half of the calls are slow, the median is no contrast.
    let ticks = if found.median_ticks >= slow.duration_ticks && found.typical_calls > 0 {
        found.typical_ticks
    } else {
        found.median_ticks
    };
    let typical = call_nearest(draft.logs, slow.function, ticks);
    let typical = draft.attempt("typical call", typical)?.flatten();
    let typical = typical.filter(|call| call.id != slow.id);
    Ok(json!({
        "slow": to_json(draft, "slow", slow, &found.critical_path.segments, phases)?,
        "typical": typical.map(|call| to_json(draft, "typical", &call, &[], phases)).transpose()?,
    }))
}

fn to_json(
    draft: &mut Draft<'_>,
    which: &str,
    call: &TimedCall,
    segments: &[Segment],
    phases: &Phases<'_>,
) -> Result<Value> {
    let logs = draft.logs;
    let Some(found) = draft.attempt("timeline", timeline(logs, call))? else {
        return Ok(Value::Null);
    };
    let clock = logs.clock();
    let end_tick = call.start_tick.saturating_add(call.duration_ticks);
    let offset =
        |tick: u64| clock.nanoseconds(tick.clamp(call.start_tick, end_tick) - call.start_tick);
    let length = |start: u64, end: u64| clock.nanoseconds(end.saturating_sub(start));

    let spans: Vec<_> = found
        .slices
        .iter()
        .map(|span| {
            json!([
                span.function.map(|function| draft.function(function)),
                span.level,
                offset(span.start_tick),
                length(span.start_tick, span.end_tick),
                span.calls,
                span.status.name(),
            ])
        })
        .collect();
    let events: Vec<_> = found
        .events
        .iter()
        .map(|event| {
            let payload = match event.kind {
                EventKind::User { payload, .. } => payload,
                _ => &[],
            };
            let shown = &payload[..payload.len().min(MAX_PAYLOAD_BYTES)];
            let rest = if shown == payload { "" } else { "…" };
            let name = draft.name(&format!("{}{rest}", Printable(shown)));
            json!([name, offset(event.tick)])
        })
        .collect();
    let mut pauses: Vec<_> = phases
        .cycles
        .iter()
        .flat_map(|cycle| cycle.phases.iter().map(move |phase| (cycle.tid, phase)))
        .filter(|(_, phase)| {
            phase.is_outermost_pause()
                && phase.start_tick < end_tick
                && call.start_tick < phase.end_tick
        })
        .collect();

    let mut left_out = Vec::new();
    if found.resolution_ticks > 0 {
        left_out.push(format!(
            "has {}, so those under {} are joined into runs, without their callees",
            counted(found.calls, "call"),
            duration(clock.nanoseconds(found.resolution_ticks)),
        ));
    }
    if found.too_deep > 0 {
        let calls = counted(found.too_deep, "call");
        left_out.push(format!("lacks {calls} below level {MAX_LEVELS}"));
    }
    if found.event_count > events.len() as u64 {
        let all = count(found.event_count);
        left_out.push(format!("has the first {} of {all} events", events.len()));
    }
    if pauses.len() > MAX_PAUSES {
        let all = count(pauses.len() as u64);
        left_out.push(format!("has the {MAX_PAUSES} longest of {all} pauses"));
        pauses.sort_by_key(|(_, phase)| Reverse(phase.elapsed_ticks()));
        pauses.truncate(MAX_PAUSES);
    }
    let (threads, path) = path_threads::to_json(draft, call, segments, &mut left_out);
    let left_out = (!left_out.is_empty()).then(|| {
        let name = logs.symbols().name(call.function);
        format!(
            "The timeline of the {which} call of {name} {}.",
            left_out.join("; it ")
        )
    });
    draft.left_out.extend(left_out.clone());

    pauses.sort_by_key(|(_, phase)| phase.start_tick);
    let pauses: Vec<_> = pauses
        .iter()
        .map(|(tid, phase)| {
            let (start, end) = (offset(phase.start_tick), offset(phase.end_tick));
            json!([
                draft.name(&phase.name),
                start,
                end.saturating_sub(start),
                tid
            ])
        })
        .collect();
    Ok(json!({
        "call": ListedCall::new(logs, call).describe(),
        "duration_ns": clock.nanoseconds(call.duration_ticks),
        "cut_short": call.cut_short,
        "spans": spans,
        "events": events,
        "pauses": pauses,
        "threads": threads,
        "path": path,
        "left_out": left_out,
    }))
}
