//! The calls that a snapshot was taken for.

use std::cmp::Reverse;
use std::io::{self, Write};

use fdr_analysis::Slow;
use fdr_indexer::{LogSet, Trigger};
use serde::Serialize;

use crate::text::{Printable, count, duration};

/// The snapshot's triggers, slowest first.
pub fn slowest_first(logs: &LogSet) -> Vec<Trigger> {
    let mut triggers = match logs.logs() {
        [log] => log
            .snapshot()
            .map(|snapshot| snapshot.triggers.clone())
            .unwrap_or_default(),
        _ => Vec::new(),
    };
    triggers.sort_by_key(|trigger| Reverse(trigger.duration_ticks()));
    triggers
}

/// Chooses just the call that broke the rule.
pub fn triggering_call(trigger: &Trigger) -> Slow {
    if trigger.unfinished {
        return Slow::At {
            tick: trigger.end_tick,
            tid: Some(trigger.tid),
        };
    }
    Slow::Exact {
        pid: trigger.pid,
        tid: trigger.tid,
        start_tick: trigger.start_tick,
        end_tick: trigger.end_tick,
    }
}

/// A trigger with a name and nanoseconds. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct ListedTrigger {
    function: String,
    pid: u32,
    tid: u32,
    start_ns: i64,
    duration_ns: u64,
    limit_ns: u64,
    cut_short: bool,
    unfinished: bool,
}

impl ListedTrigger {
    pub fn new(logs: &LogSet, trigger: &Trigger) -> Self {
        let clock = logs.clock();
        Self {
            function: logs.symbols().name(trigger.function).into_owned(),
            pid: trigger.pid,
            tid: trigger.tid,
            start_ns: clock.since_start(trigger.start_tick),
            duration_ns: clock.nanoseconds(trigger.duration_ticks()),
            limit_ns: clock.nanoseconds(trigger.limit_ticks),
            cut_short: trigger.cut_short,
            unfinished: trigger.unfinished,
        }
    }
}

/// Says why the snapshot was taken, and names the calls that share it with the first.
pub fn write_text(triggers: &[ListedTrigger], out: &mut impl Write) -> io::Result<()> {
    const MAX_LISTED: usize = 8;
    let [first, others @ ..] = triggers else {
        return Ok(());
    };
    let (name, limit) = (
        Printable(first.function.as_bytes()),
        duration(first.limit_ns),
    );
    if first.unfinished {
        let long_past = format!("was still open long past its limit of {limit}");
        return writeln!(out, "This snapshot was taken because {name} {long_past}.\n");
    }
    writeln!(
        out,
        "This snapshot was taken because {name} took more than {limit}."
    )?;
    if !others.is_empty() {
        writeln!(
            out,
            "It is shared with these calls, which `fdr explain LOG FUNCTION --at TIME` explains:"
        )?;
    }
    for other in others.iter().take(MAX_LISTED) {
        // The middle of the call is still within it after rounding.
        let middle = other
            .start_ns
            .saturating_add_unsigned(other.duration_ns / 2)
            .max(0);
        let (name, took) = (
            Printable(other.function.as_bytes()),
            duration(other.duration_ns),
        );
        writeln!(
            out,
            "  {name} took {took} on thread {}, around {}us",
            other.tid,
            middle / 1000
        )?;
    }
    if let Some(more @ 1..) = others.len().checked_sub(MAX_LISTED) {
        writeln!(out, "  and {} more", count(more as u64))?;
    }
    writeln!(out)
}
