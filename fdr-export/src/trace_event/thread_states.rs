//! The states of threads in Trace Event JSON: an async track for each thread.

use std::io::{self, Write};

use fdr_analysis::off_cpu::Schedule;
use fdr_indexer::Log;

use super::element::{element_start, microseconds};
use crate::text::Text;
use crate::timeline::Timeline;

/// Returns how many slices there are.
pub(super) fn write(log: &Log, timeline: &Timeline<'_>, out: &mut impl Write) -> io::Result<u64> {
    let schedule = Schedule::of(log).unwrap_or_default();
    let intervals: Vec<_> = schedule.intervals().collect();
    let mut bytes = Vec::new();
    for lane in intervals.chunk_by(|a, b| (a.pid, a.tid) == (b.pid, b.tid)) {
        let (first, last) = (lane[0], lane[lane.len() - 1]);
        let mut edge = |name: &str, phase, tick| {
            bytes.clear();
            let start = element_start(name, phase, (first.pid, first.tid), &mut bytes);
            microseconds(timeline.time(tick), start)
                .text(",\"cat\":\"thread_state\",\"id2\":{\"local\":\"thread ")
                .number(first.tid)
                .text("\"}}");
            out.write_all(&bytes)
        };
        // Viewers show an async track under its process, by the name of its first slice.
        let title = format!("states of thread {}", first.tid);
        edge(&title, "b", first.start_tick)?;
        for interval in lane {
            edge(interval.state.name(), "b", interval.start_tick)?;
            edge(interval.state.name(), "e", interval.end_tick)?;
        }
        edge(&title, "e", last.end_tick)?;
    }
    Ok(intervals.len() as u64)
}
