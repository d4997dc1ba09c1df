//! Cycles and phases in Trace Event JSON.
//!
//! They need not nest with their thread's calls, so each cycle is an async track of `b` and `e` events.

use std::io::{self, Write};

use fdr_analysis::phases::Phases;
use fdr_indexer::Log;

use super::element::{element_start, microseconds};
use crate::text::Text;
use crate::timeline::Timeline;
use crate::timeline::phases::{Side, walk_slices};

/// Returns how many slices there are.
pub(super) fn write(log: &Log, timeline: &Timeline<'_>, out: &mut impl Write) -> io::Result<u64> {
    let (mut bytes, mut count) = (Vec::new(), 0);
    for cycle in &Phases::of(log).cycles {
        walk_slices(cycle, |slice, side| {
            let (edge, tick) = match side {
                Side::Begin => ("b", slice.start_tick),
                Side::End => ("e", slice.end_tick),
            };
            let start = element_start(slice.name, edge, (cycle.pid, cycle.tid), &mut bytes);
            let out = microseconds(timeline.time(tick), start);
            out.text(",\"cat\":\"phase\",\"id2\":{\"local\":\"")
                .text(format!("{:#x}\"}}", cycle.id));
            if let Side::Begin = side {
                count += 1;
                out.text(",\"args\":{\"kind\":\"").text(slice.kind);
                if slice.unfinished {
                    out.text("\",\"status\":\"unfinished");
                }
                out.text("\"}");
            }
            out.text("}");
        });
        out.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(count)
}
