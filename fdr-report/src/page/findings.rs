//! Chooses the slow calls that the page opens on, and explains them.

use std::cmp::Reverse;

use anyhow::Result;
use fdr_analysis::phases::Phases;
use fdr_analysis::{Explanation, Slow, TimedCall, Verdict};
use fdr_indexer::{Thread, Trigger};
use serde_json::{Value, json};

use super::functions::Functions;
use super::passages::Passages;
use super::{Draft, spans, timelines};
use crate::commands::explain::{
    ListedTrigger, Report, SHORTEST_WAIT_NS, SampledReport, slowest_triggers, triggering_call,
};
use crate::text::counted;

const MOST_FINDINGS: usize = 3;
/// Each try reads the log several times.
const MOST_TRIES: usize = 6;
pub const MOST_CAUSES: usize = 8;
const MOST_PASSAGES: usize = 60;
/// One slow call, and the three that it takes to tell what is typical.
const FEWEST_CALLS: u64 = 4;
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

struct Finding {
    kind: Kind,
    function: u32,
    slow: Slow,
    explanation: Explanation,
}

impl Finding {
    /// `None` if no call is slow in that way.
    fn of(draft: &mut Draft<'_>, kind: Kind, function: u32, slow: Slow) -> Result<Option<Self>> {
        let part = format!("explanation of {}", draft.logs.symbols().name(function));
        let found = draft.attempt(&part, fdr_analysis::explain(draft.logs, function, slow))?;
        let found = found.filter(|explanation| !explanation.slowest.is_empty());
        Ok(found.map(|explanation| Self {
            kind,
            function,
            slow,
            explanation,
        }))
    }

    fn slowest(&self) -> &TimedCall {
        &self.explanation.slowest[0]
    }

    /// Whether these calls are mere jitter beside one of `ticks`.
    fn is_jitter_beside(&self, draft: &Draft<'_>, ticks: u64) -> bool {
        let own = self.slowest().duration_ticks;
        draft.logs.clock().nanoseconds(own) < JITTER_NS && own < ticks / 100
    }

    /// Whether `call` would tell the same story again: it is inside one of these calls, or around it.
    fn covers(&self, call: &TimedCall) -> bool {
        let end = |call: &TimedCall| call.start_tick.saturating_add(call.duration_ticks);
        let groups = self.explanation.groups.iter();
        let mut known = groups
            .flat_map(|group| &group.slowest)
            .chain(&self.explanation.slowest);
        call.function == self.function
            || known.any(|known| {
                (known.pid, known.tid) == (call.pid, call.tid)
                    && known.start_tick < end(call)
                    && call.start_tick < end(known)
            })
    }

    fn to_json(
        &self,
        draft: &mut Draft<'_>,
        triggers: &[Trigger],
        phases: &Phases<'_>,
    ) -> Result<Value> {
        let (logs, found) = (draft.logs, &self.explanation);
        let sampled = fdr_analysis::explain_samples(logs, self.function, self.slow, &draft.lookup);
        let sampled = draft.attempt("samples in an explanation", sampled)?;
        let cpu = sampled.as_ref().and_then(|sampled| sampled.cpu.as_ref());
        let sampled = sampled
            .as_ref()
            .map(|sampled| SampledReport::new(sampled, MOST_CAUSES));
        let triggers = triggers
            .iter()
            .filter(|_| self.kind == Kind::Trigger)
            .map(|trigger| ListedTrigger::new(logs, trigger))
            .collect();
        let mut passages = Passages::default();
        let warnings = &*draft.diagnostics;
        Report::new(
            logs,
            self.function,
            found,
            cpu,
            triggers,
            MOST_CAUSES,
            warnings,
        )
        .with_samples(sampled.unwrap_or_default())
        .write_text(found.verdict == Verdict::Explained, &mut passages)?;
        let mut passages = passages.finish();
        if let Some(more @ 1..) = passages.len().checked_sub(MOST_PASSAGES) {
            passages.truncate(MOST_PASSAGES);
            draft.left_out.push(format!(
                "An explanation lacks its last {}; `fdr explain` has all of it.",
                counted(more as u64, "paragraph")
            ));
        }
        Ok(json!({
            "kind": self.kind,
            "name": draft.function(self.function),
            "slowest_ns": logs.clock().nanoseconds(found.slowest[0].duration_ticks),
            "median_ns": logs.clock().nanoseconds(found.median_ticks),
            "calls": found.calls,
            "passages": passages,
            "timelines": timelines::pair(draft, found, phases)?,
        }))
    }
}

/// What was asked for, the snapshot's trigger, and then the worst outliers.
pub fn all(
    draft: &mut Draft<'_>,
    asked: Option<u32>,
    functions: &Functions<'_>,
    phases: &Phases<'_>,
) -> Result<Vec<Value>> {
    let mut findings = Vec::new();
    let mut lifetimes = Vec::new();
    if let Some(function) = asked {
        lifetimes.extend(spans::finding(
            draft,
            Kind::Outliers,
            function,
            Slow::Outliers,
            &[],
        )?);
    }
    if let Some(function) = asked.filter(|_| lifetimes.is_empty()) {
        findings.extend(Finding::of(
            draft,
            Kind::Outliers,
            function,
            Slow::Outliers,
        )?);
        if findings.is_empty() {
            let slow = Slow::Ranked(1);
            findings.extend(Finding::of(draft, Kind::Slowest, function, slow)?);
        }
        if findings.is_empty() {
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
        match spans::finding(draft, Kind::Trigger, trigger.function, slow, &triggers)? {
            Some(lifetime) => lifetimes.push(lifetime),
            None => findings.extend(Finding::of(draft, Kind::Trigger, trigger.function, slow)?),
        }
    }

    // A caller's slowest call is longer than its callee's, so it comes first and explains both.
    let mut candidates: Vec<_> = functions.slowest_calls().collect();
    candidates.sort_by_key(|(all, _)| Reverse((all.count >= FEWEST_CALLS, all.max)));
    let (chosen, mut tries) = (findings.len(), 0);
    for (all, call) in &candidates {
        let excess_ns = draft.logs.clock().nanoseconds(all.max - all.median);
        let stands_out =
            all.count >= FEWEST_CALLS && all.max / 2 > all.median && excess_ns >= SHORTEST_WAIT_NS;
        if stands_out && !findings.iter().any(|finding| finding.covers(call)) {
            let slow = Slow::Outliers;
            findings.extend(Finding::of(draft, Kind::Outliers, call.function, slow)?);
            tries += 1;
        }
        if findings.len() + lifetimes.len() >= MOST_FINDINGS || tries == MOST_TRIES {
            break;
        }
    }
    if let ([], [], Some((_, call))) = (&findings[..], &lifetimes[..], candidates.first()) {
        let slow = Slow::Ranked(1);
        findings.extend(Finding::of(draft, Kind::Slowest, call.function, slow)?);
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
fn add_dominant(
    draft: &mut Draft<'_>,
    functions: &Functions<'_>,
    findings: &mut Vec<Finding>,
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
            let is_listed = findings.iter().any(|it| it.function == call.function);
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
    if let Some(finding) = Finding::of(draft, Kind::Dominant, call.function, Slow::Ranked(1))? {
        findings.truncate(MOST_FINDINGS - 1);
        findings.insert(if leads { 0 } else { findings.len() }, finding);
    }
    Ok(())
}
