//! Chooses the slow calls that the page opens on.

use std::cmp::Reverse;

use fdr_analysis::phases::Phases;
use fdr_analysis::{Slow, TimedCall};
use fdr_indexer::Thread;
use serde_json::Value;

use super::draft::Draft;
use super::finding::{Finding, Kind};
use super::functions::Functions;
use crate::Result;
use crate::explain::{MIN_WAIT_NS, slowest_triggers, triggering_call};

const MAX_FINDINGS: usize = 3;
/// Each try reads the log several times.
const MAX_TRIES: usize = 6;
/// One slow call, and the three that it takes to tell what is typical.
const MIN_CALLS: u64 = 4;

/// What was asked for, the snapshot's trigger, and then the worst outliers.
pub fn all(
    draft: &mut Draft<'_>,
    asked: Option<u32>,
    functions: &Functions<'_>,
    phases: &Phases<'_>,
) -> Result<Vec<Value>> {
    let mut findings: Vec<Finding<'_>> = Vec::new();
    let mut lifetimes = Vec::new();
    if let Some(function) = asked {
        match Finding::of_span_or_calls(draft, Kind::Outliers, function, Slow::Outliers)? {
            Some(span) if span.calls().is_none() => {
                lifetimes.push(span.to_json(draft, &[], phases)?)
            }
            Some(calls) => findings.push(calls),
            None => findings.extend(Finding::of_calls(
                draft,
                Kind::Slowest,
                function,
                Slow::Ranked(1),
            )?),
        }
        if findings.is_empty() && lifetimes.is_empty() {
            let name = draft.logs.symbols().name(function);
            let message = format!("no complete call of {name} could be explained");
            draft.diagnostics.note(draft.log.name(), &message);
        }
    }
    // An asked function that is no span comes before a trigger that is one.
    let lifetimes_at = findings.len();
    let triggers = slowest_triggers(draft.logs);
    if let Some(trigger) = triggers.first() {
        let slow = triggering_call(trigger);
        match Finding::of_span_or_calls(draft, Kind::Trigger, trigger.function, slow)? {
            Some(span) if span.calls().is_none() => {
                lifetimes.push(span.to_json(draft, &triggers, phases)?)
            }
            calls => findings.extend(calls),
        }
    }

    // A caller's slowest call is longer than its callee's, so it comes first and explains both.
    let mut candidates: Vec<_> = functions.slowest_calls().collect();
    candidates.sort_by_key(|(all, _)| Reverse((all.count >= MIN_CALLS, all.max)));
    let (chosen, mut tries) = (findings.len(), 0);
    for (all, call) in &candidates {
        let excess_ns = draft.logs.clock().nanoseconds(all.max - all.median);
        let stands_out =
            all.count >= MIN_CALLS && all.max / 2 > all.median && excess_ns >= MIN_WAIT_NS;
        if stands_out && !findings.iter().any(|finding| finding.covers(call)) {
            let slow = Slow::Outliers;
            findings.extend(Finding::of_calls(
                draft,
                Kind::Outliers,
                call.function,
                slow,
            )?);
            tries += 1;
        }
        if findings.len() + lifetimes.len() >= MAX_FINDINGS || tries == MAX_TRIES {
            break;
        }
    }
    if let ([], [], Some((_, call))) = (&findings[..], &lifetimes[..], candidates.first()) {
        let slow = Slow::Ranked(1);
        findings.extend(Finding::of_calls(
            draft,
            Kind::Slowest,
            call.function,
            slow,
        )?);
    }
    if chosen == 0 && lifetimes.is_empty() {
        add_dominant(draft, functions, &mut findings)?;
    }
    let lead_ticks = findings.first().map_or(0, |it| it.slowest().duration_ticks);
    findings.retain(|it| it.kind == Kind::Trigger || !it.is_jitter_beside(draft, lead_ticks));
    let mut all = findings
        .iter()
        .map(|finding| finding.to_json(draft, &triggers, phases))
        .collect::<Result<Vec<_>>>()?;
    all.splice(lifetimes_at..lifetimes_at, lifetimes);
    Ok(all)
}

/// Adds the function that takes most of the time, if its slowest call is longer than the first finding's.
/// It may have too few calls to have outliers.
fn add_dominant<'a>(
    draft: &mut Draft<'a>,
    functions: &Functions<'_>,
    findings: &mut Vec<Finding<'a>>,
) -> Result<()> {
    let Some(first) = findings.first() else {
        return Ok(());
    };
    let known = first.slowest();
    let last_tick = draft.log.threads().iter().map(Thread::last_tick).max();
    let span_ns = last_tick.map_or(0, |tick| draft.log.clock().since_start(tick));
    let span_ticks = draft
        .logs
        .clock()
        .ticks(u64::try_from(span_ns).unwrap_or(0));
    let thread = |call: &TimedCall| (call.pid, call.tid);

    let candidates = functions
        .dominant(span_ticks)
        .filter_map(|(call, is_own_time)| {
            let is_apart = !findings.iter().any(|finding| finding.covers(call));
            let dwarfs = call.duration_ticks / 10 >= known.duration_ticks;
            // A call around the others, such as `main`, adds nothing unless the time is its own.
            let is_new = is_apart || is_own_time && dwarfs;
            let is_listed = findings.iter().any(|it| it.function() == call.function);
            // A long call on another thread may be that thread's idle loop.
            let matters_more =
                thread(call) == thread(known) || first.is_jitter_beside(draft, call.duration_ticks);
            (is_new && !is_listed && call.duration_ticks > known.duration_ticks)
                .then_some((call, is_apart && dwarfs && matters_more))
        });
    let Some((call, leads)) = candidates.max_by_key(|&(call, leads)| (leads, call.duration_ticks))
    else {
        return Ok(());
    };
    if let Some(finding) = Finding::of_calls(draft, Kind::Dominant, call.function, Slow::Ranked(1))?
    {
        findings.truncate(MAX_FINDINGS - 1);
        findings.insert(if leads { 0 } else { findings.len() }, finding);
    }
    Ok(())
}
