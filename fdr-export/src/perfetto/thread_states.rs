//! The states of threads as slices, in a lane under each.

use std::io::{self, Write};

use fdr_analysis::off_cpu::Schedule;
use fdr_indexer::Log;

use super::packet::{Edge, event};
use super::tracks::{Lane, Tracks};
use crate::timeline::Timeline;

/// Returns how many slices there are.
pub(super) fn write(
    log: &Log,
    timeline: &Timeline<'_>,
    tracks: &Tracks,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let (mut bytes, mut count) = (Vec::new(), 0);
    let (mut last_thread, mut lane) = (None, 0);
    for interval in Schedule::of(log).unwrap_or_default().intervals() {
        let thread = (interval.pid, interval.tid, interval.incarnation);
        if last_thread.replace(thread) != Some(thread) {
            lane = tracks.open(tracks.of_thread(thread), Lane::States, &mut bytes);
        }
        let [start, end] = [interval.start_tick, interval.end_tick].map(|tick| timeline.time(tick));
        event(&mut bytes, lane, Edge::Begin, start, |event| {
            event.name(interval.state.name());
        });
        event(&mut bytes, lane, Edge::End, end, |_| {});
        count += 1;
        if bytes.len() > super::BATCH_BYTES {
            out.write_all(&std::mem::take(&mut bytes))?;
        }
    }
    out.write_all(&bytes)?;
    Ok(count)
}
