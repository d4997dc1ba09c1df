//! Cycles and phases in Trace Event JSON.
//!
//! They need not nest with their thread's calls, so each cycle is an async track of `b` and `e` events.

use std::io::{self, Write};

use fdr_analysis::phases::{Cycle, Phases};
use fdr_indexer::Log;

use crate::text::Text;
use crate::trace_event::{Timeline, element_start};

pub(crate) fn write(log: &Log, timeline: Timeline, out: &mut impl Write) -> io::Result<()> {
    let mut bytes = Vec::new();
    for cycle in &Phases::of(log).cycles {
        let mut track = Track {
            cycle,
            timeline,
            open: Vec::new(),
            out: &mut bytes,
        };
        if !cycle.implicit {
            let name = if cycle.name.is_empty() {
                "cycle"
            } else {
                &cycle.name
            };
            track.begin(
                Slice {
                    name,
                    depth: 0,
                    end_tick: cycle.end_tick,
                },
                cycle.start_tick,
                "cycle",
                cycle.unfinished,
            );
        }
        for phase in &cycle.phases {
            let slice = Slice {
                name: &phase.name,
                depth: u32::from(phase.level) + 1,
                end_tick: phase.end_tick,
            };
            track.begin(slice, phase.start_tick, phase.kind.name(), phase.unfinished);
        }
        track.end_from(0);
        out.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Slice<'a> {
    name: &'a str,
    depth: u32,
    end_tick: u64,
}

struct Track<'a> {
    cycle: &'a Cycle<'a>,
    timeline: Timeline,
    open: Vec<Slice<'a>>,
    out: &'a mut Vec<u8>,
}

impl<'a> Track<'a> {
    fn begin(&mut self, slice: Slice<'a>, tick: u64, kind: &str, unfinished: bool) {
        self.end_from(slice.depth);
        self.open.push(slice);
        let status = if unfinished {
            ",\"status\":\"unfinished\""
        } else {
            ""
        };
        self.edge(slice.name, "b", tick)
            .text(",\"args\":{\"kind\":\"")
            .text(kind)
            .text("\"")
            .text(status)
            .text("}}");
    }

    /// Ends the open slices of this depth and more.
    fn end_from(&mut self, depth: u32) {
        while let Some(slice) = self.open.pop_if(|slice| slice.depth >= depth) {
            self.edge(slice.name, "e", slice.end_tick).text("}");
        }
    }

    /// An element, but for its arguments and its closing brace.
    fn edge(&mut self, name: &str, edge: &str, tick: u64) -> &mut Vec<u8> {
        let start = element_start(name, edge, (self.cycle.pid, self.cycle.tid), self.out);
        let out = self.timeline.write(tick, start);
        out.text(",\"cat\":\"phase\",\"id2\":{\"local\":\"")
            .text(format!("{:#x}", self.cycle.id))
            .text("\"}")
    }
}
