//! Names the functions that were off, and may hold a cause's time.

use std::collections::HashSet;

use fdr_analysis::{Cause, CauseKind, Explanation, HiddenCalls, Sampled};
use fdr_indexer::LogSet;

use crate::text::{count, counted, duration};

const MAX_NAMED: usize = 3;

pub struct OffFunctions<'a> {
    logs: &'a LogSet,
    samples: Option<&'a Sampled>,
    /// The samples are not told apart by group.
    has_groups: bool,
    /// The names of the functions that were off, and of those that causes end in.
    off: HashSet<String>,
    blamed: HashSet<String>,
}

impl<'a> OffFunctions<'a> {
    pub fn new(logs: &'a LogSet, found: &Explanation, samples: Option<&'a Sampled>) -> Self {
        let name = |function| logs.symbols().name(function).into_owned();
        let blamed = found.causes.iter().filter_map(|cause| cause.path.last());
        Self {
            logs,
            samples,
            has_groups: found.groups.len() > 1,
            off: logs
                .switched_off()
                .functions
                .into_iter()
                .map(name)
                .collect(),
            blamed: blamed.copied().map(name).collect(),
        }
    }

    fn name(&self, cause: &Cause) -> String {
        let function = cause.path.last().copied().unwrap_or_default();
        self.logs.symbols().name(function).into_owned()
    }

    /// Of each sampled stack that stands out under the cause, the innermost function that was off.
    fn sampled(&self, cause: &Cause) -> Vec<String> {
        let (name, mut names) = (self.name(cause), Vec::new());
        for stack in self.samples.iter().flat_map(|samples| &samples.causes) {
            // A stack belongs to the innermost cause that it passes through.
            let is_blamed = |frame: &String| *frame == name || self.blamed.contains(frame);
            let place = stack.path.iter().rposition(is_blamed);
            let place = place.filter(|&place| stack.path[place] == name);
            let under = place.map_or(&[][..], |place| &stack.path[place + 1..]);
            let off = under.iter().rfind(|frame| self.off.contains(*frame));
            names.extend(off.filter(|off| !names.contains(*off)).cloned());
        }
        names.truncate(MAX_NAMED);
        names
    }

    /// The function, if there is one, whose recorded calls make up much of the cause.
    fn recorded<'c>(&self, cause: &'c Cause) -> Option<&'c HiddenCalls> {
        cause
            .hidden_calls
            .first()
            .filter(|calls| calls.self_ticks >= cause.extra_ticks / 4)
    }

    /// Those that the samples or the records point to.
    pub fn names(&self, cause: &Cause) -> Vec<String> {
        let mut names = self.sampled(cause);
        let recorded = self.recorded(cause);
        let recorded = recorded.map(|calls| self.logs.symbols().name(calls.function).into_owned());
        names.extend(recorded.filter(|name| !names.contains(name)));
        names
    }

    /// Sentences to follow the cause's own, each after a space. A thread that `is_off_cpu` leaves no samples.
    pub fn sentences(&self, cause: &Cause, is_off_cpu: bool) -> String {
        let is_about_calls = matches!(
            cause.kind,
            CauseKind::MoreCalls | CauseKind::NewPath | CauseKind::MoreOrSlowerCalls
        );
        if !cause.includes_off
            || cause.kind == CauseKind::Tracing
            || is_about_calls && self.names(cause).is_empty()
        {
            return String::new();
        }
        let mut text = format!(
            " That time lies in {} itself or in functions under it that were switched off.",
            self.name(cause)
        );
        let sampled = self.sampled(cause);
        if !sampled.is_empty() {
            let whose = if self.has_groups {
                " of all groups"
            } else {
                ""
            };
            text += &format!(
                " Of those, the samples{whose} point to {}.",
                sampled.join(", ")
            );
        }
        let sum = |figure: fn(&HiddenCalls) -> u64| {
            cause
                .hidden_calls
                .iter()
                .map(figure)
                .fold(0, u64::saturating_add)
        };
        let hidden_ticks = sum(|calls| calls.self_ticks);
        if let Some(calls) = self.recorded(cause) {
            text += &format!(
                " In the slowest call {} was on, and took {} in {}, with the cost of tracing it.",
                self.logs.symbols().name(calls.function),
                duration(self.logs.clock().nanoseconds(calls.self_ticks)),
                counted(calls.calls, "call"),
            );
        } else if hidden_ticks >= (cause.extra_ticks / 4).max(1) {
            text += &format!(
                " In the slowest call {} of them were on, and took {} in {}, with the cost of tracing them.",
                count(cause.hidden_calls.len() as u64),
                duration(self.logs.clock().nanoseconds(hidden_ticks)),
                counted(sum(|calls| calls.calls), "call"),
            );
        } else if self.samples.is_none() && !is_off_cpu {
            text += " Samples (`fdr record --sample 1000`) can tell which.";
        }
        text
    }
}
