//! Filters, against the same selection made on the true calls.

use std::time::Duration;

use fdr_generator::{PID, Recipe, generate};
use fdr_indexer::{CallStatus, Filter, Log};
use pretty_assertions::assert_eq;

use crate::generated::truth;
use crate::support::*;

/// The calls of the cut log, which must be those of the file written from it.
fn cut(log: &Log, choose: impl FnOnce(&mut Filter)) -> Vec<SeenCall> {
    let mut filter = Filter::default();
    choose(&mut filter);
    let cut = log.clone().cut(&filter).unwrap();
    assert_eq!(calls(&rewritten(&cut)), calls(&cut));
    assert_eq!(cut.warnings(), []);
    sorted(calls(&cut))
}

fn without_self_time(calls: impl IntoIterator<Item = SeenCall>) -> Vec<SeenCall> {
    sorted(
        calls
            .into_iter()
            .map(|call| SeenCall {
                self_ticks: 0,
                ..call
            })
            .collect(),
    )
}

#[test]
fn a_window_keeps_true_starts_and_leaves_later_ends_unfinished() {
    for seed in 0..48 {
        let recipe = Recipe {
            long_gaps: false,
            ragged: false,
            ..Recipe::mixed(seed)
        };
        let generated = generate(&recipe);
        let log = open(&generated.bytes);
        let (truth, origin) = (truth(&generated), log.clock().start_tick());
        let mut random = fastrand::Rng::with_seed(seed);
        let from = random.u64(..=truth.iter().map(|call| call.end).max().unwrap() - origin);
        let to = from + random.u64(..1 << random.clone().u32(8..22));
        let found = cut(&log, |filter| {
            (filter.from, filter.to) = (
                Some(Duration::from_nanos(from)),
                Some(Duration::from_nanos(to)),
            )
        });

        let (from, to) = (origin + from, origin + to);
        let overlapping = truth
            .into_iter()
            .filter(|call| call.end >= from && call.start <= to);
        let expected = overlapping.map(|call| {
            if call.end > to {
                SeenCall {
                    end: to,
                    status: CallStatus::Unfinished,
                    ..call
                }
            } else {
                call
            }
        });
        assert_eq!(
            without_self_time(found.clone()),
            without_self_time(expected),
            "{recipe:?}"
        );
        let outermost = found
            .iter()
            .filter(|call| call.path.len() == 1)
            .map(|call| call.end - call.start.max(from));
        assert_eq!(
            found.iter().map(|call| call.self_ticks).sum::<u64>(),
            outermost.sum::<u64>(),
            "{recipe:?}"
        );
    }
}

#[test]
fn a_function_keeps_its_calls_and_all_beneath_them() {
    for recipe in (0..48).map(Recipe::mixed) {
        let generated = generate(&recipe);
        let beneath = truth(&generated)
            .into_iter()
            .filter(|call| call.tid == PID)
            .filter_map(|call| {
                Some(SeenCall {
                    path: call.path[call.path.iter().position(|&id| id == 1)?..].to_vec(),
                    ..call
                })
            });
        let found = cut(&open(&generated.bytes), |filter| {
            (filter.functions, filter.threads) = (vec![1], vec![PID])
        });
        assert_eq!(found, sorted(beneath.collect()), "{recipe:?}");
    }
}

#[test]
fn a_minimum_duration_drops_the_shorter_calls() {
    for recipe in (0..48).map(Recipe::mixed) {
        let generated = generate(&recipe);
        let is_kept = |call: &SeenCall| {
            call.end - call.start >= 20_000 || call.status == CallStatus::EntryLost
        };
        let found = cut(&open(&generated.bytes), |filter| {
            filter.min_duration = Some(Duration::from_micros(20))
        });
        assert_eq!(
            without_self_time(found),
            without_self_time(truth(&generated).into_iter().filter(is_kept)),
            "{recipe:?}"
        );
    }
}

#[test]
fn a_window_of_our_own_log_reads_no_earlier_block() {
    // The first block would make function 9 the outermost call, if it were read.
    let earlier = with(block_listing(0, 0, 0, &[]), &[(1, 9)]);
    let log = log_from([
        earlier,
        with(
            block_listing(1, 100, 1, &[(1, 50)]),
            &[(110, 2), (130, -2), (140, -1)],
        ),
    ]);
    let found = cut(&log, |filter| {
        (filter.from, filter.functions) = (Some(Duration::from_nanos(120)), vec![1])
    });
    let call_times: Vec<_> = found
        .iter()
        .map(|call| (call.path.clone(), call.start, call.end, call.self_ticks))
        .collect();
    assert_eq!(
        call_times,
        [(vec![1], 50, 140, 10), (vec![1, 2], 110, 130, 10)]
    );
}
