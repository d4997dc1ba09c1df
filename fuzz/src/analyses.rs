//! The analyses, with any options. They may refuse a log, but not panic.

use std::hint::black_box;
use std::io::sink;

use fdr_analysis::call_graph::{self, CallGraph, DiffOptions, GraphDiff};
use fdr_analysis::call_tree::{self, CallTree};
use fdr_analysis::diff::{self, Diff};
use fdr_analysis::frames::Lookup;
use fdr_analysis::phases::Phases;
use fdr_analysis::tree::{self, Direction, Profile, Subject};
use fdr_analysis::{Slow, account, spans, timeline};
use fdr_export::DotStyle;
use fdr_indexer::{Log, LogSet};

use crate::Choices;

pub fn of_one(logs: &LogSet, choices: &mut Choices) {
    match choices.below(5) {
        0 => check_account(logs, choices),
        1 => {
            let mut options = call_tree::Options::default();
            (options.per_thread, options.time_unwound) = (choices.one_in(2), choices.one_in(2));
            let tree = CallTree::of(logs, options).unwrap();
            for root in tree.roots() {
                for (_, node) in root.walk(|_, _| ()) {
                    black_box((node.calls(), node.total_ticks(), node.leaves()));
                }
            }
        }
        2 => {
            let mut options = call_graph::Options::default();
            (options.include_unwound, options.vertex_percentiles) = (choices.one_in(2), true);
            let graph = CallGraph::new(logs, options).unwrap();
            let style = DotStyle::default();
            fdr_export::write_graph(&graph, logs.symbols(), &style, &mut sink()).unwrap();
        }
        3 => walk_profile(logs, choices),
        _ => {
            let phases = Phases::of(&logs.logs()[0]);
            black_box((phases.in_start_order(), phases.pauses().sum()));
            black_box((phases.pauses_by_name(), phases.unfinished_pauses()));
            for cycle in &phases.cycles {
                black_box((cycle.elapsed_ticks(), cycle.sum_of_pauses()));
            }
        }
    }
}

/// With the default options, it counts just the complete calls.
fn check_account(logs: &LogSet, choices: &mut Choices) {
    let mut options = account::Options::default();
    (options.per_thread, options.self_time) = (choices.one_in(2), choices.one_in(2));
    (options.include_unwound, options.recursive_only) = (choices.one_in(4), choices.one_in(4));
    let rows = account::account(logs, &options).unwrap();
    if !options.include_unwound && !options.recursive_only {
        let threads = logs.logs().iter().flat_map(Log::threads);
        let durations = threads.flat_map(|it| it.calls().filter_map(|call| call.duration_ticks()));
        let statistics = rows.iter().filter_map(|row| row.statistics.as_ref());
        let counted: u64 = statistics.map(|statistics| statistics.count).sum();
        assert_eq!(counted, durations.count() as u64);
    }
}

pub fn some_stacks(choices: &mut Choices) -> (Subject, tree::Options) {
    use Subject::{Allocations, Calls, Faults, Samples, Waits};
    let mut options = tree::Options::default();
    (options.lines, options.per_thread) = (choices.one_in(2), choices.one_in(2));
    options.root = choices.one_in(8).then(|| "main".into());
    (
        choices.pick(&[Calls, Calls, Samples, Allocations, Waits, Faults]),
        options,
    )
}

fn walk_profile(logs: &LogSet, choices: &mut Choices) {
    let (subject, options) = some_stacks(choices);
    let Ok(profile) = Profile::of(logs, subject, &options) else {
        return;
    };
    black_box((profile.total(), profile.cut(), profile.pruned(50, 10)));
    let mut walker = profile.walk([Direction::TopDown, Direction::BottomUp][choices.below(2)]);
    // From the bottom, a deep stack has the square of its depth in nodes.
    for _ in 0..1000 {
        if !walker.down() && !walker.skip_branch() {
            break;
        }
        black_box((walker.name(), walker.amount(), walker.inclusive()));
    }
}

pub fn of_slow_calls(logs: &LogSet, function: u32, choices: &mut Choices) {
    let slow = choices.pick(&[
        Slow::Outliers,
        Slow::Ranked(1),
        Slow::AboveTicks(100),
        Slow::AbovePercentile(0.9),
    ]);
    match choices.below(5) {
        0 => {
            let only = choices.one_in(2).then_some(function);
            let found = fdr_analysis::slowest_with_spans(logs, only, 2).unwrap();
            for call in &found.calls {
                _ = black_box(timeline::timeline(logs, call));
            }
            _ = black_box(fdr_analysis::distributions(logs, &[function]));
        }
        1 => _ = black_box(spans::explain_span(logs, function, slow)),
        2 => _ = fdr_analysis::explain_samples(logs, function, slow, &Lookup::default()),
        _ => _ = black_box(fdr_analysis::explain(logs, function, slow)),
    }
}

pub fn of_two(first: Log, second: Log, function: u32, choices: &mut Choices) {
    let logs = LogSet::new(first, [second]);
    match choices.below(4) {
        0 => _ = black_box(Diff::of(&logs, diff::Options::default())),
        1 => {
            let (style, mut options) = (DotStyle::default(), DiffOptions::default());
            (options.edge_stats, options.vertex_stats) = (style.edge_stats(), style.vertex_stats());
            let diff = GraphDiff::new(&logs, &options).unwrap();
            fdr_export::write_graph_diff(&diff, logs.symbols(), &style, &mut sink()).unwrap();
        }
        2 => of_one(&logs, choices),
        _ => of_slow_calls(&logs, function, choices),
    }
}
