//! Single calls, as `slowest` and `explain` show them.

#![allow(missing_docs, reason = "the fields are those of the JSON")]

use fdr_analysis::TimedCall;
use fdr_analysis::off_cpu::Split;
use fdr_indexer::{Clock, LogSet};
use serde::Serialize;

use crate::text;

/// A call in a report. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct ListedCall {
    pub log: String,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<String>,
    pub function_id: u32,
    pub function: String,
    pub start_ns: i64,
    pub duration_ns: u64,
    pub args: Vec<u64>,
    pub cut_short: bool,
    /// Only a span has these two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub polls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_ns: Option<u64>,
    /// Only if the log has the states of threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off_cpu: Option<ListedSplit>,
}

/// How a call spent its time. The first four add up to it, and the others are parts of `blocked_ns`.
#[derive(Serialize)]
pub struct ListedSplit {
    running_ns: u64,
    blocked_ns: u64,
    preempted_ns: u64,
    unknown_ns: u64,
    sleep_ns: u64,
    lock_ns: u64,
    io_ns: u64,
}

impl ListedSplit {
    pub(crate) fn mean(split: &Split, clock: &Clock) -> Self {
        let mean = |ticks: u64| clock.nanoseconds(ticks / split.calls.max(1));
        Self {
            running_ns: mean(split.running),
            blocked_ns: mean(split.blocked),
            preempted_ns: mean(split.preempted),
            unknown_ns: mean(split.unknown),
            sleep_ns: mean(split.sleeping),
            lock_ns: mean(split.locked),
            io_ns: mean(split.io),
        }
    }

    /// Running, blocked, preempted and unknown nanoseconds.
    pub fn parts(&self) -> [u64; 4] {
        [
            self.running_ns,
            self.blocked_ns,
            self.preempted_ns,
            self.unknown_ns,
        ]
    }
}

impl ListedCall {
    pub(crate) fn all(logs: &LogSet, calls: &[TimedCall]) -> Vec<Self> {
        calls.iter().map(|call| Self::new(logs, call)).collect()
    }

    /// `splits` has one for each call, if any.
    pub(crate) fn with_splits(
        logs: &LogSet,
        calls: &[TimedCall],
        splits: Option<&Vec<Split>>,
    ) -> Vec<Self> {
        let mut listed = Self::all(logs, calls);
        for (call, split) in listed.iter_mut().zip(splits.into_iter().flatten()) {
            call.off_cpu = Some(ListedSplit::mean(split, logs.clock()));
        }
        listed
    }

    pub(crate) fn new(logs: &LogSet, call: &TimedCall) -> Self {
        let log = &logs.logs()[call.log];
        let threads = log.threads();
        let after =
            threads.partition_point(|thread| (thread.pid(), thread.tid()) <= (call.pid, call.tid));
        Self {
            log: log.name().to_owned(),
            pid: call.pid,
            tid: call.tid,
            thread_name: threads[..after]
                .last()
                .and_then(|thread| thread.name())
                .map(str::to_owned),
            function_id: call.function,
            function: logs.symbols().name(call.function).into_owned(),
            start_ns: logs.clock().since_start(call.start_tick),
            duration_ns: logs.clock().nanoseconds(call.duration_ticks),
            args: call.arguments.clone(),
            cut_short: call.cut_short,
            polls: call.span.map(|span| span.polls),
            running_ns: call
                .span
                .map(|span| logs.clock().nanoseconds(span.running_ticks)),
            off_cpu: None,
        }
    }

    /// The start in milliseconds, fine enough to give to `--from` or `--at`.
    pub fn start(&self) -> String {
        text::moment(self.start_ns)
    }

    /// The arguments, with commas between them.
    pub fn arguments(&self) -> String {
        self.args
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// `1.73 ms at 97.120ms on thread 7 (argument 42)`.
    pub fn describe(&self) -> String {
        let argument = if self.args.is_empty() {
            String::new()
        } else {
            format!(" (argument {})", self.arguments())
        };
        format!(
            "{} at {} on thread {}{argument}",
            text::duration(self.duration_ns),
            self.start(),
            self.tid
        )
    }
}
