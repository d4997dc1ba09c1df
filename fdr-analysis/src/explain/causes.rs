//! Compares slow calls with typical ones, path by path.

use std::cmp::Reverse;
use std::ops::Range;

use super::cause_kind::{CauseKind, RARE_SHARE};
use super::profile::{PathSums, Sums};
use super::subtree::{self, Subtree};
use crate::paths::Paths;

/// A call path on which slow calls spent more time. All figures are means over slow or typical calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cause {
    /// From the explained function down to the one that took the time.
    pub path: Vec<u32>,
    /// Why it took longer.
    pub kind: CauseKind,
    /// How much more self time a slow call has here.
    pub extra_ticks: u64,
    /// How many more calls; negative for fewer.
    pub extra_calls: f64,
    /// How many of those are recursive.
    pub extra_recursive_calls: f64,
    /// How many more calls these calls make themselves.
    pub extra_callee_calls: f64,
    /// A typical call's self time here.
    pub typical_ticks: u64,
    /// A typical call's calls here.
    pub typical_calls: f64,
    /// The share of typical calls that take this path.
    pub typical_share: f64,
    /// The longest interval here in which a slow call recorded nothing.
    pub longest_silence_ticks: u64,
    /// The outermost function of the path that slow calls left without an exit record, as by an
    /// exception. The time may really have been spent after that, in one of its callers.
    pub unwound: Option<u32>,
    /// The callee whose tail exit begins the longest silence. If it jumped to untraced code, that
    /// code's time is counted here.
    pub tail_caller: Option<u32>,
    /// Functions were switched off, so the time may be that of any of them that ran under this path.
    pub includes_off: bool,
    /// Those of them that the slowest call recorded under the path's last function, the most time first.
    pub hidden_calls: Vec<HiddenCalls>,
}

/// The recorded calls, within one slow call, of a function that was off at another time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HiddenCalls {
    /// The function's id.
    pub function: u32,
    /// How many there are.
    pub calls: u64,
    /// The sum of their self times, with the cost of tracing them.
    pub self_ticks: u64,
    /// It was off for most of the time in which the explained function ran.
    pub is_mostly_off: bool,
}

/// One path's figures for one call.
#[derive(Clone, Copy)]
pub(super) struct Means {
    pub share: f64,
    pub calls: f64,
    recursive_calls: f64,
    pub self_ticks: f64,
    /// The self time including the recorder's cost, since a pause can happen there too.
    pub measured_ticks: f64,
    longest_silence: f64,
    deviation: f64,
}

impl Means {
    pub(super) fn new(sums: PathSums, count: u64) -> Self {
        let mean = |sum: u64| sum as f64 / count.max(1) as f64;
        let self_ticks = mean(sums.self_ticks);
        let variance =
            sums.squared_self_ticks as f64 / count.max(1) as f64 - self_ticks * self_ticks;
        Self {
            share: mean(sums.calls_with_path),
            calls: mean(sums.calls),
            recursive_calls: mean(sums.recursive_calls),
            self_ticks,
            measured_ticks: self_ticks + mean(sums.recorder_ticks),
            longest_silence: mean(sums.longest_silence),
            deviation: variance.max(0.0).sqrt(),
        }
    }
}

/// Compares slow calls with the typical ones.
pub(super) struct Comparison<'a> {
    paths: &'a Paths,
    typical: &'a Sums,
    /// By node: whether it has a traced callee, or is the explained function itself.
    is_caller: Vec<bool>,
    has_partial_counts: bool,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(paths: &'a Paths, typical: &'a Sums, has_partial_counts: bool) -> Self {
        let mut is_caller = vec![false; paths.len()];
        for node in 1..paths.len() as u32 {
            let parent = paths.parent(node);
            is_caller[if parent == 0 { node } else { parent } as usize] = true;
        }
        Self {
            paths,
            typical,
            is_caller,
            has_partial_counts,
        }
    }

    pub(super) fn nodes(&self) -> Range<u32> {
        1..self.paths.len() as u32
    }

    pub(super) fn typical(&self, node: u32) -> Means {
        Means::new(self.typical.path(node), self.typical.count)
    }

    pub(super) fn typical_ticks(&self) -> u64 {
        self.typical.mean_ticks()
    }

    pub(super) fn kind(&self, node: u32, slow: &Means) -> CauseKind {
        let typical = self.typical(node);
        let half = (slow.self_ticks - typical.self_ticks) / 2.0;
        let extra_calls = slow.calls - typical.calls;
        let is_silent = slow.longest_silence - typical.longest_silence >= half;
        let kind = if typical.share < RARE_SHARE {
            CauseKind::NewPath
        } else if extra_calls * typical.self_ticks / typical.calls >= half
            || extra_calls >= typical.calls && !is_silent
        {
            CauseKind::MoreCalls
        } else if is_silent && (self.is_caller[node as usize] || slow.calls > 2.0) {
            // A leaf function records nothing while it runs, so one or two long calls of it are just slower
            // calls.
            CauseKind::Unrecorded
        } else {
            CauseKind::SlowerCalls
        };
        kind.with_partial_counts(self.has_partial_counts)
    }

    /// How much more of a mean call of `slow` is the recorder's.
    pub(super) fn recorder_ticks(&self, slow: &Sums) -> u64 {
        slow.recorder_ticks()
            .saturating_sub(self.typical.recorder_ticks())
    }

    pub(super) fn subtree(&self, slow: &Sums) -> Option<Subtree> {
        subtree::find(self.paths, slow, self.typical, self.has_partial_counts)
    }

    /// The paths that make `slow` slower than typical calls, the largest first.
    pub(super) fn causes(&self, slow: &Sums) -> Vec<Cause> {
        /// A path with less of the extra time is not worth a line.
        const MIN_SHARE: f64 = 0.002;
        /// Jitter alone can put the slowest calls this many standard deviations above the mean.
        const NOISE_DEVIATIONS: f64 = 4.0;

        let (slow_ticks, typical_ticks) = (slow.mean_ticks() as f64, self.typical_ticks() as f64);
        if slow_ticks <= typical_ticks {
            return Vec::new();
        }
        let means = |node: u32| (Means::new(slow.path(node), slow.count), self.typical(node));
        let nodes = self.nodes();
        let typical_count = self.typical.count.max(1);
        let mut callee_calls = vec![0i128; self.paths.len()];
        for node in nodes.clone() {
            // Over a common denominator, so that the sum does not depend on the order of the nodes.
            let scaled =
                |sums: &Sums, count: u64| i128::from(sums.path(node).calls) * i128::from(count);
            callee_calls[self.paths.parent(node) as usize] +=
                scaled(slow, typical_count) - scaled(self.typical, slow.count);
        }

        let tail_caller = |node: u32| {
            let sums = slow.path(node);
            (sums.tail_silence > sums.longest_silence / 2).then_some(sums.after_tail_exit.1)
        };
        let outermost_unwound = |node: u32| {
            std::iter::successors(Some(node), |&node| Some(self.paths.parent(node)))
                .take_while(|&node| node != 0)
                .filter(|&node| slow.path(node).unwound)
                .last()
                .map(|node| self.paths.function(node))
        };

        let cause = |node: u32| {
            let (slow_means, typical) = means(node);
            let extra = slow_means.self_ticks - typical.self_ticks;
            let stands_out =
                slow_ticks >= 2.0 * typical_ticks || extra > NOISE_DEVIATIONS * typical.deviation;
            (stands_out && extra >= (MIN_SHARE * (slow_ticks - typical_ticks)).max(1.0)).then(
                || Cause {
                    path: self.paths.path(node),
                    kind: self.kind(node, &slow_means),
                    extra_ticks: extra.round() as u64,
                    extra_calls: slow_means.calls - typical.calls,
                    extra_recursive_calls: slow_means.recursive_calls - typical.recursive_calls,
                    extra_callee_calls: callee_calls[node as usize] as f64
                        / (slow.count as f64 * typical_count as f64),
                    typical_ticks: typical.self_ticks.round() as u64,
                    typical_calls: typical.calls,
                    typical_share: typical.share,
                    longest_silence_ticks: slow_means.longest_silence.round() as u64,
                    unwound: outermost_unwound(node),
                    tail_caller: tail_caller(node),
                    includes_off: false,
                    hidden_calls: Vec::new(),
                },
            )
        };
        let mut causes: Vec<_> = nodes.filter_map(cause).collect();
        causes.sort_by(|a, b| {
            (Reverse(a.extra_ticks), &a.path).cmp(&(Reverse(b.extra_ticks), &b.path))
        });
        causes
    }
}
