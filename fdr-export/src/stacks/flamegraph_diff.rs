//! The flame graph of the second of two runs, coloured by what changed.
//!
//! Totals of runs of different lengths say nothing, so the colours come from [`Diff::paths`] alone.

use std::io::Write;

use fdr_analysis::diff::{Diff, Measure};
use fdr_analysis::tree::{self, Profile, Subject};
use fdr_indexer::{LogSet, Warning};
use inferno::flamegraph::Options;
use rustc_hash::FxHashMap;

use super::DEFAULT_MAX_DEPTH;
use super::flamegraph::{FlameGraph, Frame};
use crate::Error;

/// Draws `diff`, which was made of `logs`, as SVG. Returns warnings of what is left out.
///
/// # Panics
///
/// If the set holds only one log.
pub fn write_flamegraph_diff(
    logs: &LogSet,
    diff: &Diff,
    out: &mut impl Write,
) -> Result<Vec<Warning>, Error> {
    let [first, second] = [0, 1].map(|run| &logs.logs()[run]);
    let alone = LogSet::from(second.clone());
    let profile = Profile::of(&alone, Subject::Calls, &tree::Options::default())?;
    let (graph, warning) = FlameGraph::of(&profile, DEFAULT_MAX_DEPTH);

    let mut options = Options::default();
    options.title = format!("From {} to {}", first.name(), second.name());
    options.subtitle = Some(
        "Widths are the second run's. Red takes more time than before, blue less; white has no sure change."
            .into(),
    );
    options.count_name = "ns".into();
    let before = own_times_without_changes(logs, diff, &graph.frames);
    graph.draw(options, Some(&before), out)?;
    Ok(Vec::from_iter(warning))
}

/// The self time that each frame would have in the second run if nothing had changed.
fn own_times_without_changes(logs: &LogSet, diff: &Diff, frames: &[Frame]) -> Vec<u64> {
    let callees: FxHashMap<(usize, u32), usize> = (frames.iter().enumerate())
        .filter_map(|(index, frame)| {
            Some(((frame.parent, logs.common_id(1, frame.function?)), index))
        })
        .collect();
    let tick_ns = 1e9 / logs.clock().ticks_per_second().max(1) as f64;
    // A change in the number of calls concerns a whole branch: each frame there gets its share.
    let (mut extra_ns, mut shares) = (vec![0.0; frames.len()], vec![0.0; frames.len()]);
    // A change in total time only shows where changes further in add up.
    let causes = diff.paths.iter();
    for change in causes.filter(|change| change.measure != Measure::TotalTime) {
        let mut path = change.callers.iter().chain([&change.function]);
        let found = path.try_fold(0, |at, &function| {
            callees.get(&(at, function)).copied().ok_or(at)
        });
        let ns = change.extra_ticks * tick_ns;
        match found {
            Ok(at) if change.measure != Measure::SelfTime => {
                shares[at] += ns / frames[at].total as f64;
            }
            // What is gone, or too narrow to draw, shows in its caller.
            Ok(at) | Err(at) => extra_ns[at] += ns,
        }
    }
    let before = frames.iter().enumerate().map(|(index, frame)| {
        shares[index] += shares[frame.parent];
        let extra = extra_ns[index] + shares[index] * frame.own as f64;
        frame.own.saturating_add_signed(-extra.round() as i64)
    });
    before.collect()
}
