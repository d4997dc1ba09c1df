//! The pauses that slow calls overlap.

use std::io;

use fdr_analysis::Explanation;
use fdr_indexer::LogSet;
use serde::Serialize;

use super::sink::TextSink;
use crate::call_list::ListedCall;
use crate::text::{count, counted, duration};

/// An overlap with names and nanoseconds. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct ListedPause {
    cycle: String,
    name: String,
    slow_calls: u64,
    overlap_ns: u64,
    typical_calls: u64,
    longest_overlap_ns: u64,
    pid: u32,
    tid: u32,
    call: ListedCall,
    text: String,
}

impl ListedPause {
    pub fn all(logs: &LogSet, found: &Explanation) -> Vec<Self> {
        let listed = found.pauses.iter().map(|overlap| {
            let mut listed = Self {
                cycle: overlap.cycle.clone(),
                name: overlap.name.clone(),
                slow_calls: overlap.slow_calls,
                overlap_ns: logs.clock().nanoseconds(overlap.mean_ticks),
                typical_calls: overlap.typical_calls,
                longest_overlap_ns: logs.clock().nanoseconds(overlap.worst_ticks),
                pid: overlap.worst_thread.0,
                tid: overlap.worst_thread.1,
                call: ListedCall::new(logs, &overlap.worst_call),
                text: String::new(),
            };
            listed.text = listed.describe(found);
            listed
        });
        listed.collect()
    }

    fn describe(&self, found: &Explanation) -> String {
        let mut pause = format!("the pause \"{}\"", self.name);
        if !self.cycle.is_empty() && self.cycle != self.name {
            pause += &format!(" of \"{}\"", self.cycle);
        }
        let mut thread = format!("thread {}", self.tid);
        if self.pid != self.call.pid {
            thread += &format!(" of process {}", self.pid);
        }
        let (overlap, all) = (duration(self.overlap_ns), count(found.slow_calls));
        let slow = match (self.slow_calls, found.slow_calls) {
            (_, 1) => format!("The slow call overlaps {pause}, on {thread}, for {overlap}."),
            (1, _) => {
                format!("1 of {all} slow calls overlaps {pause}, on {thread}, for {overlap}.")
            }
            (some, _) => format!(
                "{} of {all} slow calls overlap {pause}, for {overlap} on average; the longest overlap is {}, \
                 with a pause on {thread}.",
                count(some),
                duration(self.longest_overlap_ns)
            ),
        };
        let typical = counted(found.typical_calls, "typical call");
        match (self.typical_calls, found.typical_calls) {
            (_, 0) => slow,
            (0, _) => format!("{slow} No typical call does."),
            (1, _) => format!("{slow} So does 1 of {typical}."),
            (some, _) => format!("{slow} So do {} of {typical}.", count(some)),
        }
    }
}

/// Writes a paragraph for each of the largest overlaps.
pub fn write_text(pauses: &[ListedPause], out: &mut impl TextSink) -> io::Result<()> {
    const MAX_LISTED: usize = 5;
    for pause in pauses.iter().take(MAX_LISTED) {
        writeln!(out)?;
        out.paragraph(&pause.text, "")?;
    }
    if let Some(more @ 1..) = pauses.len().checked_sub(MAX_LISTED) {
        writeln!(out, "\n`-f json` lists {} more.", count(more as u64))?;
    }
    Ok(())
}
