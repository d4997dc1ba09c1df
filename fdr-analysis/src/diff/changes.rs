//! Turns measurements into changes.

use fdr_indexer::Clock;
use rustc_hash::FxHashSet;

use super::estimate::{Estimate, ratio};
use super::plan::{Plan, Rate, Subject, heaviest};
use super::slices::{SLICES, Slices};
use super::times::{Times, times};
use super::totals::{Count, Totals};
use super::{Change, Diff, Kind, MIN_CALLS, Measure, Options, Run};

/// What only one run has is reported, however few its calls, if it takes more than 1/100 of that run's
/// time.
const NOTABLE_DIVISOR: u64 = 100;
/// Memory layout differs from run to run, and moves a short call by some nanoseconds and a rare one by
/// hundreds. So a change in time must reach 10 ns if it costs 1/[`MATERIAL_DIVISOR`] of the run's work or more,
/// and 1 µs otherwise.
const MIN_NANOSECONDS: [u64; 2] = [10, 1000];
const MATERIAL_DIVISOR: f64 = 200.0;
/// A function with this much self time in each call may be waiting, as a service does for most of its run.
const WAIT_NANOSECONDS: u64 = 100_000;

struct Detector<'a> {
    totals: &'a Totals,
    plan: &'a Plan,
    options: Options,
    least_ticks: [f64; 2],
    /// The second run's time, without that of functions that may be waiting.
    work_ticks: u64,
    /// By timing; `None` where too few calls were complete.
    times: Vec<Option<Times>>,
    diff: Diff,
}

pub(super) fn detect(
    clock: &Clock,
    totals: &Totals,
    plan: &Plan,
    slices: &[Slices; 2],
    options: Options,
) -> Diff {
    let runs = [0, 1].map(|run| {
        let ticks = totals.ticks[run];
        Run {
            calls: totals.by_path[0][run].calls,
            ticks,
            recorder_ticks: totals.costs[run].part_of(ticks, slices[run].steps),
            outlier_ticks: slices[run].outlier_ticks,
        }
    });
    let (times, common_ratio) = times(plan, slices, options.absolute);
    let least_ticks = MIN_NANOSECONDS.map(|time| clock.ticks(time) as f64);
    let wait_ticks = clock.ticks(WAIT_NANOSECONDS);
    let waits = (totals.by_function.iter().skip(1).map(|[_, after]| after))
        .filter(|it| it.self_ticks / it.calls.max(1) >= wait_ticks)
        .fold(0, |sum: u64, it| sum.saturating_add(it.self_ticks));
    let work_ticks = (runs[1].ticks).saturating_sub(waits.max(runs[1].outlier_ticks));
    let diff = Diff {
        common_ratio,
        runs,
        left_out: plan.left_out,
        ..Diff::default()
    };
    let mut detector = Detector {
        least_ticks,
        work_ticks,
        totals,
        plan,
        options,
        times,
        diff,
    };
    detector.compare_times();
    for (index, rate) in plan.rates.iter().enumerate() {
        detector.compare_rate(rate, slices, index);
    }
    detector.find_new_and_gone_paths();
    detector.classify_other_functions();

    let mut diff = detector.diff;
    for changes in [&mut diff.functions, &mut diff.paths] {
        changes.sort_by(|a, b| b.extra_ticks.abs().total_cmp(&a.extra_ticks.abs()));
    }
    diff
}

impl Detector<'_> {
    fn function_times(&self) -> impl Iterator<Item = (u32, Option<Times>)> {
        self.plan
            .timings
            .iter()
            .zip(&self.times)
            .filter_map(|(timing, &times)| match timing.subject {
                Subject::Function(function) => Some((function, times)),
                _ => None,
            })
    }

    fn compare_times(&mut self) {
        for (index, timing) in self.plan.timings.iter().enumerate() {
            let Some(Times {
                own,
                total,
                total_uncertainty,
                ..
            }) = self.times[index]
            else {
                continue;
            };
            let (subject, counts) = (timing.subject, &timing.counts);
            let calls = counts[1].calls as f64;
            self.compare(subject, counts, Measure::SelfTime, own, calls);
            let has_changed = self.compare(subject, counts, Measure::TotalTime, total, calls);
            if let Subject::Function(function) = subject {
                self.diff.compared += 1;
                let moved = ratio(total[0].median, total[1].median);
                if !has_changed
                    && moved.max(moved.recip()) > 1.0 + 2.0 * self.options.least_change
                    && (total[1].median - total[0].median).abs() > total_uncertainty
                {
                    self.diff.noisy.push(function);
                }
            }
        }
    }

    fn compare_rate(&mut self, rate: &Rate, slices: &[Slices; 2], index: usize) {
        let caller = rate.caller as usize;
        let per_caller = |run: &Slices| {
            // Callers that the log has only in part have only some of their callees.
            let slices = run.timings[caller][..SLICES]
                .iter()
                .zip(run.rates[index])
                .filter(|(slice, _)| slice.timed > 0);
            Estimate::of(slices.map(|(slice, calls)| calls as f64 / slice.entered as f64))
        };
        let [Some(before), Some(after)] = slices.each_ref().map(per_caller) else {
            return;
        };
        let run = usize::from(after.median > before.median);
        let ticks_per_call = match self.times.get(rate.callee as usize) {
            Some(Some(times)) => times.total[run].median,
            _ => rate.counts[run].total_ticks as f64 / rate.counts[run].calls.max(1) as f64,
        };
        let callers = self.plan.timings[caller].counts[1].calls as f64;
        self.compare(
            rate.subject,
            &rate.counts,
            Measure::CallsPerCaller,
            [before, after],
            callers * ticks_per_call,
        );
    }

    /// Reports a change if the intervals are far enough apart. `weight` is what one unit of the measure
    /// costs the run, in ticks.
    fn compare(
        &mut self,
        subject: Subject,
        counts: &[Count; 2],
        measure: Measure,
        [before, after]: [Estimate; 2],
        weight: f64,
    ) -> bool {
        let ratio = [ratio(before.high, after.low), ratio(before.low, after.high)];
        let distance = (after.low - before.high).max(before.low - after.high);
        let is_material = distance * weight * MATERIAL_DIVISOR >= self.work_ticks as f64;
        if measure != Measure::CallsPerCaller
            && distance < self.least_ticks[usize::from(!is_material)]
        {
            return false;
        }
        let least = 1.0 + self.options.least_change;
        let kind = match (ratio[0] > least, ratio[1] * least < 1.0, measure) {
            (true, _, Measure::CallsPerCaller) => Kind::MoreCalls,
            (_, true, Measure::CallsPerCaller) => Kind::FewerCalls,
            (true, ..) => Kind::Slower,
            (_, true, _) => Kind::Faster,
            _ => return false,
        };
        let extra_ticks = (after.median - before.median) * weight;
        self.report(
            subject,
            Finding {
                kind,
                measure,
                values: [before.median, after.median],
                ratio,
                extra_ticks,
            },
            counts,
        );
        true
    }

    /// Whether one run lacks these calls, and chance does not explain it. `lengths` holds the calls by
    /// which the runs' lengths are compared.
    fn is_new_or_gone(&self, counts: &[Count; 2], lengths: &[Count; 2]) -> bool {
        let (has, lacks) = if counts[0].calls == 0 { (1, 0) } else { (0, 1) };
        let shorter_by = (lengths[lacks].calls as f64 / lengths[has].calls as f64).min(1.0);
        let is_missed = counts[has].calls as f64 * shorter_by >= MIN_CALLS as f64;
        let is_notable = counts[has].total_ticks > self.diff.runs[has].ticks / NOTABLE_DIVISOR;
        counts[lacks].calls == 0 && counts[has].calls > 0 && (is_missed || is_notable)
    }

    fn report_new_or_gone(
        &mut self,
        subject: Subject,
        counts: &[Count; 2],
        lengths: &[Count; 2],
        ticks: fn(&Count) -> u64,
    ) {
        let (kind, ratio, extra_ticks) = if counts[0].calls == 0 {
            (Kind::New, f64::INFINITY, ticks(&counts[1]) as f64)
        } else {
            let longer_by = lengths[1].calls as f64 / lengths[0].calls.max(1) as f64;
            (Kind::Gone, 0.0, -longer_by * ticks(&counts[0]) as f64)
        };
        let values = counts.map(|count| count.calls as f64);
        self.report(
            subject,
            Finding {
                kind,
                measure: Measure::Calls,
                values,
                ratio: [ratio; 2],
                extra_ticks,
            },
            counts,
        );
    }

    fn find_new_and_gone_paths(&mut self) {
        let (plan, Totals { paths, by_path, .. }) = (self.plan, self.totals);
        let lengths = |node: usize| {
            let caller = plan.timings.get(plan.callers(paths, node)[0] as usize);
            caller.map_or(&by_path[0], |caller| &caller.counts)
        };
        let is_caller_in_both = |node: usize| {
            let parent = paths.parent(node as u32) as usize;
            parent == 0 || by_path[parent].iter().all(|count| count.calls > 0)
        };
        let mut left_out = 0;
        let found = (1..paths.len())
            .filter(|&node| plan.is_short[node] && is_caller_in_both(node))
            .filter(|&node| self.is_new_or_gone(&by_path[node], lengths(node)));
        for node in heaviest(found, by_path, &mut left_out) {
            self.report_new_or_gone(
                Subject::Path(node as u32),
                &by_path[node],
                lengths(node),
                |count| count.total_ticks,
            );
        }
        self.diff.left_out += left_out;
    }

    /// A function whose times were not compared is new, is gone, or has too few calls.
    fn classify_other_functions(&mut self) {
        let Totals {
            functions,
            by_function,
            by_path,
            ..
        } = self.totals;
        let incomplete: FxHashSet<u32> = self
            .function_times()
            .filter_map(|(function, times)| times.is_none().then_some(function))
            .collect();
        let mut found = Vec::new();
        for (index, counts) in by_function.iter().enumerate().skip(1) {
            let function = functions.function(index as u32);
            if self.is_new_or_gone(counts, &by_path[0]) {
                found.push(index);
            } else if !self.totals.is_comparable(counts) || incomplete.contains(&function) {
                self.diff.too_few_calls.push(function);
            }
        }
        for index in heaviest(found.into_iter(), by_function, &mut self.diff.left_out) {
            let subject = Subject::Function(functions.function(index as u32));
            self.report_new_or_gone(subject, &by_function[index], &by_path[0], |count| {
                count.self_ticks
            });
        }
    }

    fn report(&mut self, subject: Subject, finding: Finding, counts: &[Count; 2]) {
        let paths = &self.totals.paths;
        let (changes, callers, function) = match subject {
            Subject::Path(node) => (
                &mut self.diff.paths,
                paths.path(paths.parent(node)),
                paths.function(node),
            ),
            Subject::Function(function) => (&mut self.diff.functions, Vec::new(), function),
            Subject::Edge { caller, function } => {
                (&mut self.diff.functions, vec![caller], function)
            }
        };
        let Finding {
            kind,
            measure,
            values,
            ratio,
            extra_ticks,
        } = finding;
        let calls = counts.map(|count| count.calls);
        changes.push(Change {
            function,
            callers,
            kind,
            measure,
            values,
            ratio,
            calls,
            extra_ticks,
        });
    }
}

/// A [`Change`] without its subject.
struct Finding {
    kind: Kind,
    measure: Measure,
    values: [f64; 2],
    ratio: [f64; 2],
    extra_ticks: f64,
}
