//! What recording cost each run, and how far that estimate may be off.

use fdr_indexer::{EventCost, LogSet};

/// How far the true cost of an event may lie from the estimate, as a part of it.
const ERROR: f64 = 0.5;
/// Most of that error is the same in both runs. This fraction of the cost may differ between them.
const DRIFT: f64 = 0.2;

/// Each run's cost of an event. Unless both logs tell it, times are compared as measured.
pub(super) fn costs(logs: &LogSet) -> [EventCost; 2] {
    let is_known = logs.event_cost().is_known();
    [0, 1].map(|run| match is_known {
        true => logs.event_cost_in(run),
        false => EventCost::default(),
    })
}

/// By how many ticks errors in the subtracted cost may make a call differ between the runs. `steps` is the
/// number of steps from one event to the next that the call has in each run.
pub(super) fn uncertainty(costs: [EventCost; 2], steps: [f64; 2]) -> f64 {
    let [before, after] = costs.map(EventCost::ticks);
    // Where the estimates differ, the cost may have changed, or only the estimate.
    let of_shared_step = (after - before).abs() + DRIFT * before.min(after);
    let of_extra_step = ERROR * before.max(after);
    steps[0].min(steps[1]) * of_shared_step + (steps[1] - steps[0]).abs() * of_extra_step
}
