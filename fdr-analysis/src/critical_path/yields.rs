//! Some libraries yield the CPU again and again before they wait on a futex. On a busy machine that is much of
//! the wait, and whoever took the CPU is not its cause.

use fdr_indexer::Clock;

use super::names::Names;
use super::records::Records;
use crate::off_cpu::{Activity, Part, Schedule};

/// A thread that runs for longer does more than look and yield.
const MAX_RUN_NS: u64 = 100_000;
/// Fewer preemptions in a row may be chance.
const MIN_YIELDS: usize = 3;

/// Lets such waits begin at their first yield.
pub(super) fn include<'a>(
    records: &mut Records<'a>,
    names: &mut Names<'a>,
    schedules: &[Schedule],
    clock: &Clock,
) {
    for (track, own) in &mut records.tracks {
        let Some(schedule) = schedules.get(track.log) else {
            continue;
        };
        let mut last_end = own.first_tick.unwrap_or(0);
        for wait in &mut own.waits {
            if last_end < wait.start_tick
                && wait.call == b"futex"
                && names.stack((track.log, wait.frames)).yields_first
            {
                let parts = schedule.parts((track.pid, track.tid), last_end..wait.start_tick);
                if let Some(start) = first_yield(&parts, clock.ticks(MAX_RUN_NS)) {
                    own.parked_at.insert(start, wait.start_tick);
                    wait.start_tick = start;
                }
            }
            last_end = wait.end_tick;
        }
    }
}

/// The start of the series of yields in which `parts` end.
fn first_yield(parts: &[Part], max_run: u64) -> Option<u64> {
    let is_preempted = |it: &Part| matches!(it.activity, Activity::Preempted { .. });
    let is_brief = |it: &Part| it.activity == Activity::Running && it.end - it.start <= max_run;
    let other = parts
        .iter()
        .rposition(|it| !is_preempted(it) && !is_brief(it));
    let series =
        parts[other.map_or(0, |at| at + 1)..].chunk_by(|a, b| is_preempted(a) == is_preempted(b));
    let mut yields = series.map(|it| &it[0]).filter(|it| is_preempted(it));
    let first = yields.next()?;
    (1 + yields.count() >= MIN_YIELDS).then_some(first.start)
}
