//! Generated logs of every version, against the truth.

use fdr_generator::{Fate, Generated, Recipe, generate};
use fdr_indexer::{CallStatus, EventKind, EventOrder};
use pretty_assertions::assert_eq;

use crate::support::*;

pub fn truth(generated: &Generated) -> Vec<SeenCall> {
    let seen = generated.calls.iter().cloned().map(|call| {
        let status = match call.fate {
            Fate::Complete => CallStatus::Complete,
            Fate::Unwound => CallStatus::Unwound,
            Fate::EntryLost => CallStatus::EntryLost,
            Fate::Unfinished => CallStatus::Unfinished,
        };
        let fdr_generator::TrueCall {
            tid,
            start,
            path,
            end,
            self_ticks,
            argument,
            ..
        } = call;
        SeenCall {
            tid,
            start,
            path,
            end,
            self_ticks,
            argument,
            status,
        }
    });
    sorted(seen.collect())
}

#[test]
fn calls_are_the_true_ones_on_one_core_and_on_many() {
    for recipe in (0..64).map(Recipe::mixed) {
        let generated = generate(&recipe);
        let log = open(&generated.bytes);
        let on_one = calls_on(1, &log);
        assert_eq!(sorted(on_one.clone()), truth(&generated), "{recipe:?}");
        assert_eq!(calls_on(7, &log), on_one, "{recipe:?}");
        assert_eq!(calls(&rewritten(&log)), on_one, "{recipe:?}");
        assert_eq!(log.warnings(), [], "{recipe:?}");
    }
}

#[test]
fn events_come_in_time_order_and_are_all_there() {
    let crowded = Recipe {
        threads: 300,
        calls: 60,
        events: true,
        ..Recipe::plain(1)
    };
    let bursty = Recipe {
        threads: 3,
        calls: 20_000,
        long_gaps: true,
        ..Recipe::plain(2)
    };
    for recipe in (0..32).map(Recipe::mixed).chain([crowded, bursty]) {
        let generated = generate(&recipe);
        let log = open(&generated.bytes);
        let mut expected: Vec<_> = log
            .threads()
            .iter()
            .flat_map(|thread| thread.events())
            .collect();
        let mut by_thread = Vec::new();
        log.event_batches(EventOrder::Thread)
            .for_each(|batch| batch.for_each(|event| by_thread.push(*event)));
        assert!(by_thread == expected, "{recipe:?}");

        let user_events = expected.iter().filter_map(|event| match event.kind {
            EventKind::User { payload, .. } => Some((event.tid, event.tick, payload.to_vec())),
            _ => None,
        });
        assert_eq!(
            user_events.collect::<Vec<_>>(),
            generated.events,
            "{recipe:?}"
        );
        let records = generated
            .calls
            .iter()
            .map(|call| if call.fate == Fate::Complete { 2 } else { 1 })
            .sum::<usize>();
        assert_eq!(
            expected.len(),
            records + generated.events.len(),
            "{recipe:?}"
        );

        expected.sort_by_key(|event| event.tick);
        assert!(log.events().eq(expected), "{recipe:?}");
    }
}
