//! What `record` and `recover` say of the log that they wrote.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

use fdr_analysis::phases::Phases;
use fdr_indexer::{Call, Log, SampleKind, Thread};
use fdr_report::text::{self, count, counted};
use fdr_ring::snapshot::Summary;
use fdr_supervisor::previous_runs::SetAside;

use crate::diagnostics::say;

/// What has become of the files of earlier runs.
pub fn say_set_aside(done: &SetAside) {
    if let Some(path) = &done.crash_log {
        say(
            "fdr",
            format_args!("kept the log of an earlier run as {}", path.display()),
        );
    }
    if done.snapshots > 0 {
        let snapshots = counted(done.snapshots, "snapshot");
        say(
            "fdr",
            format_args!("added .old to {snapshots} of an earlier run"),
        );
    }
    if done.deleted > 0 {
        let files = counted(done.deleted, "file");
        say(
            "fdr",
            format_args!("deleted {files} of the oldest runs, for lack of room"),
        );
    }
}

/// One line on how much the log holds.
pub fn say_written(path: &Path, summary: &Summary, log: Option<&Log>) {
    let mut line = format!(
        "wrote {}: {}",
        path.display(),
        counted(summary.events, "event")
    );
    if let Some(log) = log.filter(|log| !log.threads().is_empty()) {
        let last_tick = log
            .threads()
            .iter()
            .map(Thread::last_tick)
            .max()
            .unwrap_or(0);
        let span = text::duration(log.clock().since_start(last_tick).unsigned_abs());
        let _ = write!(
            line,
            " of {} in {span}",
            counted(log.threads().len() as u64, "thread")
        );
    }
    if summary.overwritten_events > 0 {
        let _ = write!(
            line,
            "; {} older ones were overwritten",
            count(summary.overwritten_events)
        );
    }
    if summary.dropped_events > 0 {
        let _ = write!(
            line,
            "; {} could not be recorded",
            count(summary.dropped_events)
        );
    }
    if summary.samples > 0 || summary.lost_samples > 0 {
        let words = log.map_or_else(|| counted(summary.samples, "stack"), samples_in_words);
        let _ = write!(line, "; {words}");
    }
    if summary.lost_samples > 0 {
        let _ = write!(
            line,
            ", and {} that did not fit",
            counted(summary.lost_samples, "more stack")
        );
    }
    if summary.is_end_unsampled {
        line.push_str("; the samples end early, since `fdr record` was stopped or dead");
    }
    if summary.phases > 0 {
        let _ = write!(line, "; cycles and phases: {}", count(summary.phases));
    }
    say("fdr", line);
}

/// As `tree` counts them: a stack may stand for several samples, or for many allocations.
fn samples_in_words(log: &Log) -> String {
    let (mut stacks, mut samples, mut allocations) = (0, 0u64, 0u64);
    for sample in log.samples().filter(|it| !it.kind.is_fault()) {
        stacks += 1;
        let total = match sample.kind {
            SampleKind::Allocation => &mut allocations,
            _ => &mut samples,
        };
        *total = total.saturating_add(sample.weight);
    }
    let totals = [(samples, "sample"), (allocations, "allocation")];
    let present = totals.into_iter().filter(|&(total, _)| total > 0);
    let words: Vec<_> = present.map(|(total, noun)| counted(total, noun)).collect();
    match words.join(" and ") {
        words if words.is_empty() => counted(stacks, "stack"),
        words if samples.saturating_add(allocations) == stacks => words,
        words => format!("{words} in {}", counted(stacks, "stack")),
    }
}

/// Each thread's open calls at its last record, the thread that recorded last first.
pub fn say_open_calls(log: &Log) {
    const MAX_THREADS: usize = 16;
    say_open_phases(log, MAX_THREADS);
    let mut threads: Vec<_> = log
        .threads()
        .iter()
        .map(|thread| (thread, thread.unfinished_calls()))
        .collect();
    threads.retain(|(_, calls)| !calls.is_empty());
    threads.sort_by_key(|(thread, _)| std::cmp::Reverse(thread.last_tick()));
    for (thread, calls) in threads.iter().take(MAX_THREADS) {
        let name = thread
            .name()
            .map_or(String::new(), |name| format!(" ({name})"));
        say(
            "fdr",
            format_args!("thread {}{name} was in {}", thread.tid(), chain(log, calls)),
        );
    }
    if let Some(more @ 1..) = threads.len().checked_sub(MAX_THREADS) {
        say(
            "fdr",
            format_args!(
                "and {} more; `fdr stack` shows them all",
                counted(more as u64, "thread")
            ),
        );
    }
}

/// The newest cycles that never ended, each with its open phases.
fn say_open_phases(log: &Log, most: usize) {
    for cycle in Phases::last_unfinished(log, most).cycles.iter().rev() {
        let open = cycle
            .phases
            .iter()
            .filter(|phase| phase.unfinished && phase.end_tick == cycle.end_tick);
        let own = (!cycle.implicit).then_some(&*cycle.name);
        let names: Vec<_> = own
            .into_iter()
            .chain(open.map(|phase| &*phase.name))
            .collect();
        say(
            "fdr",
            format_args!(
                "by its phases, thread {} was in {}",
                cycle.tid,
                names.join(" > ")
            ),
        );
    }
}

/// `main > serve > parse [42]`, without the middle of a long one.
fn chain(log: &Log, calls: &[Call<'_>]) -> String {
    const OUTER: usize = 4;
    const INNER: usize = 12;
    let name = |call: &Call<'_>| {
        let name = log.symbols().name(call.function);
        call.arguments
            .iter()
            .next()
            .map_or(name.to_string(), |argument| format!("{name} [{argument}]"))
    };
    let names: Vec<String> = match calls.len().checked_sub(OUTER + INNER) {
        Some(hidden @ 2..) => {
            let middle = format!("({} more)", count(hidden as u64));
            calls[..OUTER]
                .iter()
                .map(name)
                .chain([middle])
                .chain(calls[OUTER + hidden..].iter().map(name))
                .collect()
        }
        _ => calls.iter().map(name).collect(),
    };
    names.join(" > ")
}

/// Suggests `fdr COMMAND LOG`.
pub fn say_next(command: &str, log: &Path) {
    let path = log.to_string_lossy();
    say(
        "fdr",
        format_args!(
            "next: fdr {command} {}",
            shlex::try_quote(&path).unwrap_or(Cow::Borrowed(&path))
        ),
    );
}

/// The log just written, unless it went to a pipe or a device.
pub fn reopen(path: &Path) -> Option<Log> {
    fdr_indexer::catch_bus_errors();
    path.is_file().then(|| Log::open(path).ok())?
}
