//! Cycles and phases as slices, in lanes under their threads.

use std::io::{self, Write};

use fdr_analysis::phases::Phases;
use fdr_indexer::Log;
use rustc_hash::FxHashMap;

use super::packet::{Edge, Key, event};
use super::tracks::{Lane, Tracks};
use crate::timeline::Timeline;
use crate::timeline::phases::{Side, walk_slices};

/// Returns how many slices there are.
pub(super) fn write(
    log: &Log,
    timeline: &Timeline<'_>,
    tracks: &Tracks,
    out: &mut dyn Write,
) -> io::Result<u64> {
    // For each thread, its lanes and the end of the last cycle in each.
    let mut lanes = FxHashMap::<u64, Vec<(u64, u64)>>::default();
    let (mut bytes, mut count) = (Vec::new(), 0);
    for cycle in &Phases::of(log).cycles {
        let thread = tracks.of_thread((cycle.pid, cycle.tid, cycle.incarnation));
        let lanes = lanes.entry(thread).or_default();
        let free = lanes.iter().position(|&(_, end)| end <= cycle.start_tick);
        let index = free.unwrap_or_else(|| {
            let lane = Lane::Phases(lanes.len() as u32);
            lanes.push((tracks.open(thread, lane, &mut bytes), 0));
            lanes.len() - 1
        });
        lanes[index].1 = cycle.end_tick;
        let lane = lanes[index].0;
        walk_slices(cycle, |slice, side| match side {
            Side::Begin => {
                count += 1;
                let time = timeline.time(slice.start_tick);
                event(&mut bytes, lane, Edge::Begin, time, |event| {
                    event.text(Key::Kind, slice.kind);
                    if slice.unfinished {
                        event
                            .name(&format!("{} [unfinished]", slice.name))
                            .text(Key::Status, "unfinished");
                    } else {
                        event.name(slice.name);
                    }
                    if slice.depth == 0 && cycle.missing_phases > 0 {
                        event.number(Key::MissingPhases, cycle.missing_phases);
                    }
                });
            }
            Side::End => {
                let time = timeline.time(slice.end_tick);
                event(&mut bytes, lane, Edge::End, time, |_| {});
            }
        });
        if bytes.len() > super::BATCH_BYTES {
            out.write_all(&bytes)?;
            bytes.clear();
        }
    }
    out.write_all(&bytes).map(|()| count)
}
