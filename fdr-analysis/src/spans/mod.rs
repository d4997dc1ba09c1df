//! Why one span lived longer than typical ones.
//!
//! A first pass chooses the span, and a sample of the others. A second gathers their polls from all
//! threads, and splits each lifetime by path into running and waiting.

mod blocking_poll;
mod polls;
mod selection;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fdr_indexer::LogSet;

use crate::{Error, Slow, TimedCall};
use polls::Lifetime;
use selection::Selection;

/// With fewer typical spans there is nothing to compare with.
const MIN_TYPICAL: usize = 3;
/// A cause holds more than 1/20 of all the extra time.
const MIN_SHARE_DIVISOR: u64 = 20;

/// What a span does in a part of its lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Activity {
    /// It is being polled.
    Running,
    /// It is between two polls.
    Waiting,
    /// It has been made, and not polled yet.
    NotStarted,
    /// Its last poll is over, but something still holds it.
    Held,
}

/// A part of a lifetime that is longer than in typical spans.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpanCause {
    /// What the span did.
    pub activity: Activity,
    /// The functions beneath it, outermost first. For a wait, the spans that were polled before and after.
    pub path: Vec<u32>,
    /// The slow span's time there.
    pub ticks: u64,
    /// The mean of the typical ones.
    pub typical_ticks: u64,
}

/// A time in which a span was not being polled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// When it began.
    pub start_tick: u64,
    /// How long it lasted.
    pub ticks: u64,
    /// The thread of the poll before it.
    pub from_tid: Option<u32>,
    /// The thread of the poll after it.
    pub to_tid: Option<u32>,
    /// One poll of another span that lasted for half of it or more, on a thread that polls spans like this one.
    pub blocking_poll: Option<TimedCall>,
}

/// The means of the typical spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypicalSpan {
    /// How many were compared.
    pub count: u64,
    /// Their lifetime.
    pub ticks: u64,
    /// The time of their polls.
    pub running_ticks: u64,
}

/// The result of [`explain_span`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpanExplanation {
    /// How many spans of the function end in the logs.
    pub spans: u64,
    /// The chosen one, if there is one.
    pub slow: Option<TimedCall>,
    /// How many of its polls the logs have whole. Unless that is all, there are no causes and no wait.
    pub polls_found: u64,
    /// `None` if there are too few. The causes are then just the largest parts of the lifetime.
    pub typical: Option<TypicalSpan>,
    /// The most extra time first.
    pub causes: Vec<SpanCause>,
    /// The slow span's longest wait.
    pub longest_wait: Option<Wait>,
}

/// Explains the slowest of the spans of `function` that `slow` chooses. Returns `None` if it has no spans.
pub fn explain_span(
    logs: &LogSet,
    function: u32,
    slow: Slow,
) -> Result<Option<SpanExplanation>, Error> {
    // Other recorders write no spans, so their logs are spared a pass.
    if logs.logs().iter().all(|log| log.snapshot().is_none()) {
        return Ok(None);
    }
    let selection = Selection::of(logs, function, slow)?;
    let mut explanation = SpanExplanation {
        spans: selection.spans,
        slow: selection.chosen.clone(),
        polls_found: 0,
        typical: None,
        causes: Vec::new(),
        longest_wait: None,
    };
    let Some(chosen) = &selection.chosen else {
        return Ok((selection.spans > 0).then_some(explanation));
    };
    let spans = [chosen].into_iter().chain(&selection.typical);
    let mut typical = polls::gather(logs, spans, &selection.functions)?;
    let slow = typical.remove(0);
    typical.retain(Lifetime::is_whole);
    if typical.len() < MIN_TYPICAL {
        typical.clear();
    }

    let count = typical.len() as u64;
    let mean = |ticks: fn(&Lifetime<'_>) -> u64| {
        let sum: u128 = typical.iter().map(|one| u128::from(ticks(one))).sum();
        (sum / u128::from(count)) as u64
    };
    explanation.typical = (count > 0).then(|| TypicalSpan {
        count,
        ticks: mean(|one| one.call.duration_ticks),
        running_ticks: mean(|one| one.span.running_ticks),
    });
    explanation.polls_found = slow.polls_found();
    if slow.is_whole() {
        explanation.causes = causes(&slow, &typical);
        explanation.longest_wait = slow.longest_wait();
    }
    if let Some(wait) = &mut explanation.longest_wait {
        wait.blocking_poll = blocking_poll::find(logs, chosen, wait, &selection.functions)?;
    }
    Ok(Some(explanation))
}

fn causes(slow: &Lifetime<'_>, typical: &[Lifetime<'_>]) -> Vec<SpanCause> {
    let mut sums = BTreeMap::<_, u128>::new();
    for (part, ticks) in typical.iter().flat_map(Lifetime::parts) {
        *sums.entry(part).or_default() += u128::from(ticks);
    }
    let mean = |sum: &u128| (sum / typical.len() as u128) as u64;
    let cause = |(part, ticks)| {
        let typical_ticks = sums.get(&part).map_or(0, mean);
        let (activity, path) = part;
        SpanCause {
            activity,
            path,
            ticks,
            typical_ticks,
        }
    };
    let mut causes: Vec<_> = slow.parts().into_iter().map(cause).collect();
    let extra = |cause: &SpanCause| cause.ticks.saturating_sub(cause.typical_ticks);
    let all = causes.iter().map(extra).fold(0, u64::saturating_add);
    causes.retain(|cause| extra(cause) > all / MIN_SHARE_DIVISOR);
    causes.sort_by_key(|cause| Reverse(extra(cause)));
    causes
}
