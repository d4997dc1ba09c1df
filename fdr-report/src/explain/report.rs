//! An explanation with names and nanoseconds, as JSON or as text.

use std::io;

use fdr_analysis::{Cause, Explanation, Group, GroupKind, SampledExplanation, Subtree, Verdict};
use fdr_indexer::LogSet;
use serde::Serialize;

use super::critical_path::PathReport;
use super::off_cpu::{Diagnosis, OffCpuReport};
use super::off_functions::OffFunctions;
use super::pauses::{self, ListedPause};
use super::root_cause::Teller;
use super::sampled::SampledReport;
use super::shares::{Row, rows};
use super::sink::TextSink;
use super::triggers::{self, ListedTrigger};
use super::wording::{self, Wording};
use crate::call_list::ListedCall;
use crate::json::is_false;
use crate::json::rounded;
use crate::partial;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::{Printable, count, counted, duration};

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct Report {
    function: String,
    verdict: &'static str,
    summary: String,
    #[serde(flatten)]
    path: PathReport,
    calls: u64,
    /// Shorter calls are not in the log.
    #[serde(skip_serializing_if = "is_zero")]
    min_duration_ns: u64,
    #[serde(skip_serializing_if = "is_false")]
    partial: bool,
    median_ns: u64,
    threshold_ns: Option<u64>,
    typical_calls: u64,
    typical_ns: u64,
    slow_calls: u64,
    slow_ns: u64,
    cut_short_calls: u64,
    overwritten_ns: u64,
    #[serde(skip_serializing_if = "is_zero")]
    recorder_ns: u64,
    slowest: Vec<ListedCall>,
    subtree: Option<SubtreeReport>,
    causes: Vec<CauseReport>,
    breakdown: Vec<PartReport>,
    groups: Vec<GroupReport>,
    pauses: Vec<ListedPause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    off_cpu: Option<OffCpuReport>,
    #[serde(flatten)]
    sampled: SampledReport,
    /// Those of the snapshot, if no function was named.
    triggers: Vec<ListedTrigger>,
    /// The groups are of all triggers, and the rest is of the first.
    #[serde(skip)]
    groups_triggers: bool,
}

#[derive(Serialize)]
struct CauseReport {
    path: Vec<String>,
    kind: &'static str,
    extra_ns: u64,
    extra_calls: serde_json::Number,
    typical_ns: u64,
    typical_calls: serde_json::Number,
    longest_silence_ns: u64,
    #[serde(skip_serializing_if = "is_false")]
    includes_off: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    off_functions: Vec<String>,
    text: String,
}

#[derive(Serialize)]
struct GroupReport {
    kind: &'static str,
    summary: String,
    #[serde(flatten)]
    path: PathReport,
    slow_calls: u64,
    slow_ns: u64,
    overwritten_ns: u64,
    #[serde(skip_serializing_if = "is_zero")]
    recorder_ns: u64,
    slowest: Vec<ListedCall>,
    subtree: Option<SubtreeReport>,
    causes: Vec<CauseReport>,
}

#[derive(Serialize)]
struct SubtreeReport {
    path: Vec<String>,
    kind: &'static str,
    extra_ns: u64,
    extra_calls: serde_json::Number,
}

/// A path's part in calls that are compared with none.
#[derive(Serialize)]
struct PartReport {
    path: Vec<String>,
    self_ns: u64,
    calls: serde_json::Number,
    #[serde(skip_serializing_if = "is_false")]
    includes_off: bool,
}

fn is_zero(time: &u64) -> bool {
    *time == 0
}

impl Report {
    pub fn new(
        logs: &LogSet,
        function: u32,
        found: &Explanation,
        samples: &SampledExplanation,
        triggers: Vec<ListedTrigger>,
        top: usize,
    ) -> Self {
        let nanoseconds = |ticks| logs.clock().nanoseconds(ticks);
        let (splits, cpu_samples) = (found.splits.as_ref(), samples.cpu.as_ref());
        let off_functions = &OffFunctions::new(logs, found, cpu_samples);
        let has_waits = logs.logs().iter().all(|log| log.waits().next().is_some());
        let wording = |group: Option<usize>| Wording {
            teller: Teller::new(logs, function),
            path: group.map_or(&found.critical_path, |index| {
                &found.groups[index].critical_path
            }),
            has_waits,
            off_functions,
            logs,
            function,
            diagnosis: Diagnosis::find(found, group, cpu_samples, logs.clock()),
            has_states: splits.is_some_and(|it| it.slow.unknown <= it.slow.total() / 3),
            has_pauses: !found.pauses.is_empty(),
        };
        let names = |path: &[u32]| {
            Vec::from_iter(path.iter().map(|&id| logs.symbols().name(id).into_owned()))
        };
        let subtree = |subtree: &Subtree| SubtreeReport {
            path: names(&subtree.path),
            kind: subtree.kind.name(),
            extra_ns: nanoseconds(subtree.extra_ticks),
            extra_calls: rounded(subtree.extra_calls),
        };
        let part = |part: &Cause| PartReport {
            path: names(&part.path),
            self_ns: nanoseconds(part.extra_ticks),
            calls: rounded(part.extra_calls),
            includes_off: part.includes_off,
        };
        let causes = |causes: &[Cause], group| -> Vec<_> {
            let wording = wording(group);
            let report = |cause: &Cause| CauseReport {
                path: names(&cause.path),
                kind: cause.kind.name(),
                extra_ns: nanoseconds(cause.extra_ticks),
                extra_calls: rounded(cause.extra_calls),
                typical_ns: nanoseconds(cause.typical_ticks),
                typical_calls: rounded(cause.typical_calls),
                longest_silence_ns: nanoseconds(cause.longest_silence_ticks),
                includes_off: cause.includes_off,
                off_functions: off_functions.names(cause),
                text: wording.cause(cause),
            };
            causes.iter().take(top).map(report).collect()
        };
        let group = |(index, group): (usize, &Group)| GroupReport {
            kind: match group.kind {
                GroupKind::SameCause => "same_cause",
                GroupKind::ScatteredPauses => "scattered_pauses",
                _ => "rest",
            },
            summary: wording(Some(index)).group(group),
            path: PathReport::new(logs, function, &group.critical_path, top),
            slow_calls: group.calls,
            slow_ns: nanoseconds(group.mean_ticks),
            slowest: ListedCall::with_splits(
                logs,
                &group.slowest,
                splits.map(|it| &it.groups[index]),
            ),
            overwritten_ns: nanoseconds(group.overwritten_ticks),
            recorder_ns: nanoseconds(group.recorder_ticks),
            subtree: group.subtree.as_ref().map(subtree),
            causes: causes(&group.causes, Some(index)),
        };
        Self {
            function: logs.symbols().name(function).into_owned(),
            verdict: match found.verdict {
                Verdict::Explained => "explained",
                Verdict::NoSlowCalls => "no_slow_calls",
                Verdict::TooFewCalls => "too_few_calls",
                _ => "no_cause",
            },
            summary: wording(None).summary(found) + &recorder_sentence(logs, found),
            path: PathReport::new(logs, function, found.leading_path(), top),
            calls: found.calls,
            min_duration_ns: (logs.min_duration().as_nanos().try_into()).unwrap_or(u64::MAX),
            partial: logs.switched_off().contains(function),
            median_ns: nanoseconds(found.median_ticks),
            threshold_ns: found.threshold_ticks.map(nanoseconds),
            typical_calls: found.typical_calls,
            typical_ns: nanoseconds(found.typical_ticks),
            slow_calls: found.slow_calls,
            slow_ns: nanoseconds(found.slow_ticks),
            cut_short_calls: found.cut_short_calls,
            slowest: ListedCall::with_splits(logs, &found.slowest, splits.map(|it| &it.slowest)),
            overwritten_ns: nanoseconds(found.overwritten_ticks),
            recorder_ns: nanoseconds(found.recorder_ticks),
            subtree: found.subtree.as_ref().map(subtree),
            causes: causes(&found.causes, None),
            breakdown: found.breakdown.iter().take(top).map(part).collect(),
            groups: found.groups.iter().enumerate().map(group).collect(),
            pauses: ListedPause::all(logs, found),
            off_cpu: splits.and_then(|splits| OffCpuReport::new(splits, logs.clock())),
            sampled: SampledReport::new(samples, top),
            triggers,
            groups_triggers: false,
        }
    }

    /// Takes the groups of all calls that the snapshot was taken for.
    pub fn share_with(&mut self, all: Self) {
        (self.groups, self.groups_triggers) = (all.groups, true);
    }

    /// Says so if the flags that narrow the log left no call.
    pub fn blame_cut_if_empty(&mut self, cut_flags: &[String]) {
        if self.calls == 0 && !cut_flags.is_empty() {
            self.summary = format!(
                "There are no calls to compare{}. `fdr index` shows each thread's time span.",
                wording::within(cut_flags)
            );
        }
    }

    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        self.write_traced(out)?;
        if let Some(off_cpu) = &self.off_cpu {
            off_cpu.write_text(out)?;
        }
        // Waits leave no samples, which goes without saying.
        if self.slow_calls > 0 && (!self.path.is_held_up() || self.sampled.has_causes()) {
            self.sampled.write_text(out)?;
        }
        Ok(())
    }

    fn write_traced(&self, out: &mut impl TextSink) -> io::Result<()> {
        triggers::write_text(&self.triggers, out)?;
        write!(
            out,
            "{}{}: ",
            Printable(self.function.as_bytes()),
            partial::suffix(self.partial)
        )?;
        let (slow, typical) = (duration(self.slow_ns), duration(self.typical_ns));
        match (self.threshold_ns, self.slowest.first()) {
            (_, None) => writeln!(out, "{}.", counted(self.calls, "complete call"))?,
            (None, Some(call)) => writeln!(out, "the call of {}.", call.describe())?,
            (Some(limit), Some(call)) => {
                let (some, all, limit) = (
                    count(self.slow_calls),
                    counted(self.calls, "call"),
                    duration(limit),
                );
                let mean = if self.slow_calls > 1 {
                    format!(", on average {slow}")
                } else {
                    String::new()
                };
                writeln!(
                    out,
                    "{some} of {all} took more than {limit}{mean}.\nThe slowest: {}.",
                    call.describe()
                )?;
            }
        }
        if self.typical_calls > 0 && self.breakdown.is_empty() {
            match self.min_duration_ns {
                0 => writeln!(out, "A typical call takes {typical}.")?,
                least => writeln!(
                    out,
                    "Calls under {} were left out. Of the others, a typical one takes {typical}.",
                    duration(least)
                )?,
            }
        }
        if self.cut_short_calls > 0 {
            writeln!(
                out,
                "Began before the oldest record or --from, and only the rest is split by path: {}.",
                counted(self.cut_short_calls, "slow call")
            )?;
        }
        writeln!(out)?;
        out.paragraph(&self.summary, "")?;
        if self.groups.len() < 2 || self.groups_triggers {
            self.path.write_text(out)?;
        }
        pauses::write_text(&self.pauses, out)?;

        if !self.breakdown.is_empty() {
            writeln!(out)?;
            return self.write_breakdown(out);
        }
        if self.verdict == "explained" && (self.groups.len() < 2 || self.groups_triggers) {
            writeln!(out)?;
            self.write_causes(
                &self.causes,
                self.slow_ns,
                [self.overwritten_ns, self.recorder_ns],
                out,
            )?;
            if !self.groups_triggers {
                return Ok(());
            }
        }
        if self.groups_triggers {
            writeln!(
                out,
                "\nThe snapshot's calls that are as slow as its triggers have different causes:"
            )?;
        }
        for (index, group) in self.groups.iter().enumerate() {
            write!(
                out,
                "\n{}. {}",
                index + 1,
                counted(group.slow_calls, "call")
            )?;
            match &group.slowest[..] {
                [only] => writeln!(out, " of {}.", only.describe())?,
                [first, ..] => writeln!(
                    out,
                    " of {} on average. The slowest: {}.",
                    duration(group.slow_ns),
                    first.describe()
                )?,
                [] => writeln!(out)?,
            }
            out.paragraph(&group.summary, "   ")?;
            // A group with under a twentieth of the costliest one's time gets no table.
            let cost = |group: &GroupReport| group.slow_calls.saturating_mul(group.slow_ns);
            let matters = cost(group) >= cost(&self.groups[0]) / 20;
            if group.kind == "same_cause" && matters && group.path.is_held_up() {
                group.path.write_text(out)?;
            } else if group.kind == "same_cause" && matters && !group.causes.is_empty() {
                writeln!(out)?;
                self.write_causes(
                    &group.causes,
                    group.slow_ns,
                    [group.overwritten_ns, group.recorder_ns],
                    out,
                )?;
            }
        }
        Ok(())
    }

    fn write_causes(
        &self,
        causes: &[CauseReport],
        slow_ns: u64,
        off_path_ns: [u64; 2],
        out: &mut impl TextSink,
    ) -> io::Result<()> {
        let mut table = Table::new([
            Right("extra time"),
            Right("share"),
            Right("extra calls"),
            Left("why"),
            Left("path"),
        ]);
        let extra_ns = slow_ns.saturating_sub(self.typical_ns);
        let rows = rows(causes, |cause| cause.extra_ns, extra_ns, off_path_ns);
        for (time, share, row) in rows {
            let cause = match row {
                Row::Path(cause) => cause,
                Row::Other(label) => {
                    table.push([time, share, String::new(), String::new(), label.into()]);
                    continue;
                }
            };
            let calls = cause.extra_calls.as_f64().unwrap_or(0.0);
            let sign = if calls < 0.0 { "-" } else { "+" };
            table.push([
                time,
                share,
                if calls.abs() < 0.05 {
                    "0".to_owned()
                } else {
                    format!("{sign}{}", wording::calls(calls.abs()))
                },
                cause.kind.replace('_', " "),
                place(&cause.path, cause.includes_off),
            ]);
        }
        out.table(&table)
    }

    fn write_breakdown(&self, out: &mut impl TextSink) -> io::Result<()> {
        let mut table = Table::new([
            Right("self time"),
            Right("share"),
            Right("calls"),
            Left("path"),
        ]);
        let rows = rows(
            &self.breakdown,
            |part| part.self_ns,
            self.slow_ns,
            [self.overwritten_ns, self.recorder_ns],
        );
        for (time, share, row) in rows {
            table.push(match row {
                Row::Path(part) => {
                    let calls = wording::calls(part.calls.as_f64().unwrap_or(0.0));
                    [time, share, calls, place(&part.path, part.includes_off)]
                }
                Row::Other(label) => [time, share, String::new(), label.into()],
            });
        }
        out.table(&table)
    }
}

/// A sentence to follow the summary, if a quarter of the extra time or more is the recorder's.
fn recorder_sentence(logs: &LogSet, found: &Explanation) -> String {
    let (baseline, whole) = if found.breakdown.is_empty() {
        (found.typical_ticks, "extra time")
    } else {
        (0, "time")
    };
    if found.recorder_ticks <= found.slow_ticks.saturating_sub(baseline) / 4 {
        return String::new();
    }
    let time = duration(logs.clock().nanoseconds(found.recorder_ticks));
    format!(" Recording the calls took {time} of the {whole}, and no path is charged with that.")
}

fn place(path: &[String], includes_off: bool) -> String {
    wording::short_path(path) + if includes_off { ", or under it" } else { "" }
}
