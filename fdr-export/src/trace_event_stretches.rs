//! The states of threads in Trace Event JSON: an async track for each thread.

use std::io::{self, Write};

use fdr_analysis::off_cpu::Schedule;
use fdr_indexer::Log;

use crate::text::Text;
use crate::trace_event::{Timeline, element_start};

/// Returns how many slices there are.
pub(crate) fn write(log: &Log, timeline: Timeline, out: &mut impl Write) -> io::Result<u64> {
    let (mut bytes, mut count) = (Vec::new(), 0);
    for stretch in Schedule::of(log).unwrap_or_default().stretches() {
        let thread = (stretch.pid, stretch.tid);
        for (edge, tick) in [("b", stretch.start_tick), ("e", stretch.end_tick)] {
            let start = element_start(stretch.state.name(), edge, thread, &mut bytes);
            timeline
                .write(tick, start)
                .text(",\"cat\":\"thread_state\",\"id2\":{\"local\":\"thread ")
                .number(stretch.tid)
                .text("\"}}");
        }
        count += 1;
        out.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(count)
}
