//! An explanation in plain words.

use fdr_analysis::critical_path::CriticalPath;
use fdr_analysis::{Cause, CauseKind, Explanation, Group, GroupKind, Subtree, Verdict};
use fdr_indexer::{LogSet, ThreadState};

use super::off_cpu::{self, Diagnosis};
use super::off_functions::OffFunctions;
use super::root_cause::Teller;
use crate::text::{count, counted, duration};

const WAITING: &str =
    "The thread was waiting (a sleep, a lock, I/O), preempted, or in code that is not traced.";
const NOT_WAITING: &str = "The thread was in no recorded wait, so it ran code that makes no recorded call, or was preempted.";
const MAYBE_WAITING: &str = "The thread may have been waiting or preempted.";

/// To leave the CPU and get it back takes at least this long.
pub const MIN_WAIT_NS: u64 = 2000;

/// Words for the explanation of `function`.
pub struct Wording<'a> {
    pub logs: &'a LogSet,
    pub function: u32,
    pub off_functions: &'a OffFunctions<'a>,
    pub teller: Teller<'a>,
    /// Of the calls that the words are for.
    pub path: &'a CriticalPath,
    /// Long waits were recorded, so there is no need to guess at one.
    pub has_waits: bool,
    /// What the thread is known to have been doing.
    pub diagnosis: Option<Diagnosis>,
    /// The log has the thread's state for most of the time, so there is no need to guess it.
    pub has_states: bool,
    /// Slow calls overlap the program's own pauses, which strike anywhere, as preemption does.
    pub has_pauses: bool,
}

impl Wording<'_> {
    fn time(&self, ticks: u64) -> String {
        duration(self.logs.clock().nanoseconds(ticks))
    }

    fn name(&self, path: &[u32]) -> String {
        let function = path.last().copied().unwrap_or(self.function);
        self.logs.symbols().name(function).into_owned()
    }

    /// The finding as a whole.
    pub fn summary(&self, found: &Explanation) -> String {
        if let Some(text) = self
            .teller
            .summary(self.path)
            .filter(|_| found.groups.is_empty())
        {
            return text;
        }
        match (found.verdict, &found.groups[..]) {
            (Verdict::TooFewCalls, _) if found.calls == 0 => {
                "There are no calls to compare. `fdr account` lists the functions that have some.".into()
            }
            (Verdict::TooFewCalls, _) if found.slow_calls > 0 => self.with_samples(self.breakdown(found)),
            (Verdict::TooFewCalls, _) => format!(
                "There are too few calls to compare: {} of {} would count as typical, and it takes 3. \
                 Record for longer, or choose fewer calls as slow.",
                count(found.typical_calls),
                counted(found.calls, "complete call"),
            ),
            (Verdict::NoSlowCalls, _) if !self.logs.min_duration().is_zero() => format!(
                "No call stands out among those in the log: none took more than {}, and their median is {}. \
                 All of them may be slow, since shorter ones were left out. Try --call 1 for the slowest.",
                self.time(found.threshold_ticks.unwrap_or(0)),
                self.time(found.median_ticks),
            ),
            (Verdict::NoSlowCalls, _) => format!(
                "No call is slow: none took more than {}, and the median is {}. \
                 Try --above p99, or --call 1 for the slowest.",
                self.time(found.threshold_ticks.unwrap_or(0)),
                self.time(found.median_ticks),
            ),
            (Verdict::Explained | Verdict::NoCause, []) if found.overwritten_ticks > found.slow_ticks / 2 => {
                self.overwritten(found.overwritten_ticks, &found.causes, found.subtree.as_ref())
            }
            (Verdict::Explained, []) => self.with_samples(self.leading(&found.causes, found.subtree.as_ref())),
            (Verdict::Explained, [only]) => self.group(only),
            (Verdict::Explained, groups) => {
                let grouped: u64 = groups.iter().map(|group| group.calls).sum();
                let which = if grouped < found.slow_calls { format!("{} slowest", count(grouped)) } else { "slow".into() };
                // The first group names its own place, but the slowest call may be in any.
                let slowest = groups[1..].iter().find(|group| group.slowest.first() == found.slowest.first());
                if let Some(text) = self.teller.summary(&groups[0].critical_path) {
                    let (count, most) = (groups.len(), counted(groups[0].calls, "call"));
                    return format!("The {which} calls fall into {count} groups, and in the costliest, of {most}, {text}");
                }
                let place = slowest.map(|group| self.slowest_place(group, "call")).unwrap_or_default();
                format!("The {which} calls have different causes. They fall into {} groups, the costliest first.{place}", groups.len())
            }
            _ => "There is no clear cause: no path differs by more than it varies among typical calls.".into(),
        }
    }

    /// What a group's calls have in common.
    pub fn group(&self, group: &Group) -> String {
        let held_up = self.teller.summary(&group.critical_path);
        match group.kind {
            GroupKind::SameCause if held_up.is_some() => held_up.unwrap_or_default(),
            GroupKind::SameCause if group.overwritten_ticks > group.mean_ticks / 2 => self
                .overwritten(
                    group.overwritten_ticks,
                    &group.causes,
                    group.subtree.as_ref(),
                ),
            GroupKind::SameCause => {
                self.with_samples(self.leading(&group.causes, group.subtree.as_ref()))
            }
            GroupKind::ScatteredPauses => {
                self.scattered(group) + &self.slowest_place(group, "of them")
            }
            _ => format!(
                "These have no cause in common.{}",
                self.slowest_place(group, "of them")
            ),
        }
    }

    /// Adds what the samples found, unless `text` says it.
    fn with_samples(&self, text: String) -> String {
        let text = match self.teller.sampled(self.path) {
            Some(place) if !text.contains(&place) => {
                with_clause(text, &format!("most of its running time is {place}"))
            }
            _ => text,
        };
        match self.diagnosis {
            Some(known) if known.state == ThreadState::Preempted => text,
            _ => with_clause(text, &self.teller.lost_cpu(self.path)),
        }
    }

    fn scattered(&self, group: &Group) -> String {
        let by_chance = "Time in which nothing was recorded, at several places, and at none more often than by chance.";
        let is_brief = group.slowest_cause.iter().all(|cause| self.is_brief(cause));
        match self.diagnosis.map(|known| known.state) {
            Some(state @ ThreadState::Preempted) => {
                format!("Time that was lost at several places. {}", doing(state))
            }
            Some(state) => format!("{by_chance} {}", doing(state)),
            None if self.has_states || self.has_pauses || is_brief => by_chance.into(),
            None if self.logs.is_filtered() => {
                format!(
                    "{by_chance} That may be preemption, or calls that were left out of the log."
                )
            }
            None => format!(
                "{by_chance} That looks like preemption, but it is a guess: `fdr record --off-cpu` would tell."
            ),
        }
    }

    /// A sentence, after a space, on where the group's slowest call lost its time.
    fn slowest_place(&self, group: &Group, which: &str) -> String {
        // What is left of a call that began before the oldest record may not be what was slow.
        let is_whole = group.slowest.first().is_some_and(|call| !call.cut_short);
        let place = group
            .slowest_cause
            .as_ref()
            .filter(|_| is_whole)
            .map(|cause| {
                format!(
                    " The slowest {which} lost {} in {}{}.",
                    self.time(cause.extra_ticks),
                    self.name(&cause.path),
                    if self.logs.switched_off().any() {
                        ", or under it"
                    } else {
                        ""
                    },
                )
            });
        place.unwrap_or_default()
    }

    /// For calls that lie mostly before the oldest record. What is left of them may not be what was slow.
    fn overwritten(&self, ticks: u64, causes: &[Cause], subtree: Option<&Subtree>) -> String {
        let place = subtree.map(|subtree| self.subtree(subtree) + " ");
        let rest = causes.first().map(|cause| self.largest_part(cause));
        format!(
            "{}The first {} lie before the oldest record, and only the rest is known.{}",
            place.unwrap_or_default(),
            self.time(ticks),
            rest.unwrap_or_default()
        )
    }

    /// Sentences on a cause, each after a space, that compare it with nothing.
    fn largest_part(&self, part: &Cause) -> String {
        format!(
            " The largest part is {} in {}, which is called {}{}.{}{}",
            self.time(part.extra_ticks),
            self.name(&part.path),
            if self.logs.has_partial_counts() {
                "at least "
            } else {
                ""
            },
            times(part.typical_calls + part.extra_calls),
            self.silence(part),
            self.caveats(part),
        )
    }

    /// Where the time went, with no typical call to compare with.
    fn breakdown(&self, found: &Explanation) -> String {
        let mut text =
            "There are too few calls to compare, so this is where the time went.".to_owned();
        if let Some(subtree) = &found.subtree {
            let (name, time) = (self.name(&subtree.path), self.time(subtree.extra_ticks));
            text += &format!(" Most of it, {time}, lies under {name}.");
        }
        text.extend(found.breakdown.first().map(|part| self.largest_part(part)));
        text
    }

    fn subtree(&self, subtree: &Subtree) -> String {
        let (name, extra) = (self.name(&subtree.path), self.time(subtree.extra_ticks));
        let slow_calls = times(subtree.typical_calls + subtree.extra_calls);
        let how = match subtree.kind {
            CauseKind::MoreOrSlowerCalls => {
                return format!(
                    "The extra time lies under {name}: it adds at most {extra} with its callees."
                );
            }
            CauseKind::NewPath if subtree.typical_calls > 0.0 => {
                "which typical calls hardly ever reach".into()
            }
            CauseKind::NewPath => "which typical calls never reach".into(),
            CauseKind::MoreCalls => format!(
                "which is called {slow_calls}, not {}",
                times(subtree.typical_calls)
            ),
            _ => format!("which typically takes {}", self.time(subtree.typical_ticks)),
        };
        format!("The extra time lies under {name}, {how}: it adds {extra} with its callees.")
    }

    /// The function that the causes lie under, and the largest of them, and the next one that is large
    /// too; less will do if it is of another kind.
    fn leading(&self, causes: &[Cause], subtree: Option<&Subtree>) -> String {
        let Some(first) = causes.first() else {
            return "No path stands out.".into();
        };
        let total: u64 = causes.iter().map(|cause| cause.extra_ticks).sum();
        let is_major = |cause: &&Cause| {
            cause.extra_ticks >= total / if cause.kind == first.kind { 4 } else { 10 }
        };
        let mut texts: Vec<_> = std::iter::once(first)
            .chain(causes[1..].iter().find(is_major))
            .map(|cause| self.cause(cause))
            .collect();
        // What holds for both is said once, at the end.
        if let [first, second] = &mut texts[..]
            && let Some(at) = first.rfind(". The thread ")
            && second.ends_with(&first[at..])
        {
            first.truncate(at + 1);
        }
        let (texts, is_spread) = (texts.join(" "), first.extra_ticks < total / 4);
        let is_new = subtree.is_some_and(|subtree| subtree.kind == CauseKind::NewPath);
        match subtree.map(|subtree| self.subtree(subtree)) {
            Some(under) if is_spread => format!("{under} There it is spread over many paths."),
            Some(under) if is_new => under + &self.largest_part(first),
            Some(under) => format!("{under} {texts}"),
            None if is_spread => format!("The extra time is spread over many paths. {texts}"),
            None => texts,
        }
    }

    /// One cause, and why its time may belong elsewhere.
    pub fn cause(&self, cause: &Cause) -> String {
        self.finding(cause) + &self.caveats(cause)
    }

    fn caveats(&self, cause: &Cause) -> String {
        let name = |function| self.logs.symbols().name(function);
        let caveat = match (cause.unwound, cause.tail_caller) {
            (Some(function), _) => format!(
                " But {} ended without a record, as by an exception, so the time may belong to \
                 the code that caught it.",
                name(function)
            ),
            (_, Some(function)) if cause.kind == CauseKind::Unrecorded || is_silent(cause) => {
                format!(
                    " It may be code that {} jumps to as it ends, by a tail call.",
                    name(function)
                )
            }
            _ => String::new(),
        };
        let is_off_cpu = self
            .diagnosis
            .is_some_and(|known| known.state != ThreadState::Running);
        let is_about_time = matches!(cause.kind, CauseKind::SlowerCalls | CauseKind::Unrecorded);
        let left_out = if is_about_time && self.logs.is_filtered() && !is_off_cpu {
            " That time may lie in calls under it that were left out of the log."
        } else {
            ""
        };
        caveat + left_out + &self.off_functions.sentences(cause, is_off_cpu)
    }

    /// A sentence, after a space, on what the thread did in the cause's time. It is a `guess` only if
    /// the log does not tell.
    fn state(&self, cause: &Cause, guess: &str) -> String {
        match self.diagnosis {
            Some(known) if known.covers(cause.extra_ticks) => {
                match self.teller.sampled(self.path) {
                    Some(place) if known.state == ThreadState::Running => {
                        format!(" The thread was running {place}.")
                    }
                    _ => format!(" {}", doing(known.state)),
                }
            }
            _ if self.is_brief(cause) => {
                " That is too short for a wait, and may be no more than cache misses.".into()
            }
            None if self.path.is_held_up => String::new(),
            None if !self.has_states && self.has_waits => format!(" {NOT_WAITING}"),
            None if !self.has_states => format!(" {guess}"),
            _ => String::new(),
        }
    }

    fn is_preempted(&self, cause: &Cause) -> bool {
        (self.diagnosis)
            .is_some_and(|it| it.state == ThreadState::Preempted && it.covers(cause.extra_ticks))
    }

    fn is_brief(&self, cause: &Cause) -> bool {
        self.logs.clock().nanoseconds(cause.longest_silence_ticks) < MIN_WAIT_NS
    }

    fn silence(&self, cause: &Cause) -> String {
        if !is_silent(cause) {
            return String::new();
        }
        if self.is_preempted(cause) || self.teller.sampled(self.path).is_some() {
            return self.state(cause, "").trim_end().into();
        }
        let guess = if cause.includes_off {
            "It may be work in its own code or in functions that were switched off, or it may be a wait."
        } else if self.logs.is_filtered() {
            "It may be a wait, preemption, or work that makes no recorded call."
        } else {
            "It may be a wait, preemption, or work that makes no traced call."
        };
        match self.state(cause, guess) {
            state if state.ends_with(NOT_WAITING) => state,
            state => format!(" Nothing is recorded in most of that time.{state}"),
        }
    }

    fn finding(&self, cause: &Cause) -> String {
        let (name, extra) = (self.name(&cause.path), self.time(cause.extra_ticks));
        let (own, usual) = (
            self.time(cause.typical_ticks + cause.extra_ticks),
            self.time(cause.typical_ticks),
        );
        let slow_calls = times(cause.typical_calls + cause.extra_calls);
        let silence = self.silence(cause);
        let itself = if cause.includes_off || self.logs.is_filtered() {
            ""
        } else {
            " itself"
        };
        match cause.kind {
            CauseKind::MoreCalls => {
                let how = if cause.extra_recursive_calls * 2.0 > cause.extra_calls {
                    ", by deeper recursion"
                } else {
                    ""
                };
                format!(
                    "More calls: {name} is called {slow_calls}, not {}{how}, which adds {extra}.",
                    times(cause.typical_calls)
                )
            }
            CauseKind::MoreOrSlowerCalls => format!(
                "More or slower calls: {name} is recorded {slow_calls}, not {}, which adds at most {extra}. \
                 Typical calls may call it as often, in calls that were left out of the log.{silence}",
                times(cause.typical_calls)
            ),
            CauseKind::NewPath => {
                let how_often = if cause.typical_share > 0.0 {
                    "hardly ever"
                } else {
                    "never"
                };
                format!(
                    "A path that typical calls {how_often} take: {name} is called {slow_calls}, which adds {extra}.{silence}"
                )
            }
            CauseKind::Unrecorded => format!(
                "Time {}: {} at a stretch inside {name}, which typically takes {usual}{itself}.{}{}",
                match self.teller.sampled(self.path) {
                    _ if self.is_preempted(cause) => "without a CPU",
                    Some(_) => "in code that is not traced",
                    None => "in which nothing was recorded",
                },
                self.time(cause.longest_silence_ticks),
                self.state(
                    cause,
                    if self.logs.is_filtered() {
                        MAYBE_WAITING
                    } else {
                        WAITING
                    }
                ),
                if cause.extra_calls >= cause.typical_calls.max(1.0) {
                    format!(
                        " And {name} is called {slow_calls}, not {}.",
                        times(cause.typical_calls)
                    )
                } else {
                    String::new()
                },
            ),
            CauseKind::Tracing => {
                let unusual = cause.hidden_calls.iter().filter(|it| it.is_mostly_off);
                format!(
                    "Probably the cost of tracing, not the program: {name} takes {own}, not {usual}. \
                     But under it the slowest call recorded {} of functions that are off in most \
                     other calls, as happens when an overhead budget starts or tries them again.",
                    counted(unusual.map(|it| it.calls).sum(), "call"),
                )
            }
            _ if cause.extra_callee_calls >= 1.0 && !self.logs.has_partial_counts() => format!(
                "Slower calls: {name} takes {own}{itself}, not {usual}, and makes {} more calls.",
                calls(cause.extra_callee_calls),
            ),
            _ => format!("Slower calls: {name} takes {own}{itself}, not {usual}.{silence}"),
        }
    }
}

/// Adds to the last sentence, since a summary has few.
fn with_clause(text: String, clause: &str) -> String {
    match clause {
        "" => text,
        _ => format!("{}; {clause}.", text.trim_end_matches('.')),
    }
}

fn is_silent(cause: &Cause) -> bool {
    cause.longest_silence_ticks > cause.typical_ticks + cause.extra_ticks / 2
}

/// The part of the log that some flags choose, after a space.
pub fn within(cut_flags: &[String]) -> String {
    match cut_flags {
        [] => String::new(),
        flags => format!(" within {}", flags.join(" ")),
    }
}

fn doing(state: ThreadState) -> String {
    match state {
        ThreadState::Running => "The thread was running, in code that makes no traced call.".into(),
        _ => format!("The thread was {}.", off_cpu::describe(state).1),
    }
}

/// A mean number of calls, with a decimal only where it matters.
pub fn calls(mean: f64) -> String {
    if mean < 10.0 && (mean - mean.round()).abs() >= 0.05 {
        format!("{mean:.1}")
    } else {
        count(mean.round() as u64)
    }
}

fn times(mean: f64) -> String {
    match calls(mean).as_str() {
        "1" => "once".into(),
        number => format!("{number} times"),
    }
}

/// A path without the explained function, which they all start with, and without the middle of a long one.
pub fn short_path(path: &[String]) -> String {
    match path {
        [only] => format!("{only} itself"),
        [_, first, _, _, .., second_last, last] => {
            format!("{first} > ... > {second_last} > {last}")
        }
        _ => path.get(1..).unwrap_or_default().join(" > "),
    }
}
