//! The layer's own edges. A whole service is tested with the `fdr` command.

#![cfg(all(feature = "record", target_os = "linux"))]

use std::sync::{Mutex, PoisonError};

use allocation_counter::measure;
use fdr_indexer::{Call, CallVisitor, Entry, Event, EventKind, Log, Span, Thread};
use fdr_tracing::Layer;
use tracing::{Dispatch, dispatcher, field, info, info_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

#[derive(Default)]
struct Seen {
    spans: Vec<Span>,
    calls: u64,
    events: Vec<String>,
}

impl<'a> CallVisitor<'a> for Seen {
    type Frame = ();

    fn begin_thread(&mut self, _: &'a Thread) {}

    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.calls += u64::from(call.duration_ticks().is_some());
    }

    fn user_event(&mut self, event: &Event<'a>) {
        if let EventKind::User { payload, .. } = event.kind {
            self.events
                .push(String::from_utf8(payload.to_vec()).unwrap());
        }
    }

    fn span(&mut self, span: &Span) {
        self.spans.push(*span);
    }
}

/// A process has one recorder, so the tests take turns.
fn record(dispatch: impl Into<Dispatch>, work: impl FnOnce()) -> (Seen, Log) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    fdr_writer::start();
    dispatcher::with_default(&dispatch.into(), work);
    fdr_tracing::stop();
    let mut bytes = Vec::new();
    fdr_tracing::snapshot_to(&mut bytes).unwrap();
    let log = Log::from_bytes("log", bytes).unwrap();
    let seen = fdr_indexer::LogSet::from(log.clone()).visit_calls(0, Seen::default());
    (seen.unwrap(), log)
}

fn plain(work: impl FnOnce()) -> (Seen, Log) {
    record(registry().with(Layer::default()), work)
}

#[test]
fn spans_and_events_allocate_nothing() {
    let (seen, _) = plain(|| {
        let request = |id: u64| {
            let _outer = info_span!("outer", id).entered();
            info_span!("inner", name = "text").in_scope(|| info!(id, "got {:?}", [id]));
        };
        // The registry sets itself up.
        request(0);
        let allocations = measure(|| {
            (1..5000).for_each(request);
        });
        assert_eq!(allocations.count_total, 0);
    });
    assert_eq!((seen.spans.len(), seen.calls), (10_000, 10_000));
    assert_eq!(seen.events[7], "INFO layer: got [7] id=7");
}

#[test]
fn the_argument_is_the_first_integer_even_a_late_one() {
    let (seen, log) = plain(|| {
        info_span!("first", path = "/", id = -1, size = 2).record("size", 3);
        info_span!("late", id = field::Empty).record("id", 4);
        info_span!(target: "", "none", ok = true);
    });
    let describe =
        |span: &Span| format!("{} {:?}", log.symbols().name(span.function), span.argument);
    assert_eq!(
        seen.spans.iter().map(describe).collect::<Vec<_>>(),
        [
            "layer::first Some(18446744073709551615)",
            "layer::late Some(4)",
            "none None"
        ]
    );
}

#[test]
fn a_long_event_is_cut_between_characters() {
    let (seen, _) = plain(|| info!(after = 1, "{}", "€".repeat(1000)));
    assert_eq!(seen.events, [format!("INFO layer: {}...", "€".repeat(336))]);
}

#[test]
fn entering_a_span_within_itself_is_no_new_poll() {
    let (seen, _) = plain(|| {
        let span = info_span!("twice");
        span.in_scope(|| span.in_scope(|| {}));
    });
    assert_eq!((seen.spans[0].polls, seen.calls), (1, 2));
    assert!(Some(seen.spans[0].running_ticks) <= seen.spans[0].duration_ticks());
}

#[test]
fn threads_that_share_a_span_lose_none_of_its_polls() {
    let (seen, _) = plain(|| {
        let span = info_span!("shared");
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..5000).for_each(|_| span.in_scope(|| {})));
            }
        });
    });
    assert_eq!((seen.spans[0].polls, seen.calls), (20_000, 20_000));
}

#[test]
fn the_stated_number_of_open_spans_fits_and_more_are_counted() {
    let open = |count| {
        let (seen, log) = record(registry().with(Layer::with_capacity(1024)), || {
            drop((0..count).map(|_| info_span!("open")).collect::<Vec<_>>());
        });
        (seen.spans.len() as u64, log.losses().dropped_events)
    };
    assert_eq!(open(1024), (1024, 0));
    let (kept, dropped) = open(3000);
    assert!(
        kept <= 2048 && kept + dropped == 3000,
        "{kept} and {dropped}"
    );
}

#[test]
fn polls_that_are_too_deep_are_counted() {
    fn nest(levels: u32) {
        if levels > 0 {
            info_span!("level").in_scope(|| nest(levels - 1));
        }
    }
    let (seen, log) = plain(|| [300, 1].into_iter().for_each(nest));
    assert_eq!((seen.calls, log.losses().dropped_events), (257, 44));
}

#[test]
fn a_span_of_an_earlier_recording_is_left_out() {
    let (seen, log) = plain(|| {
        let make = || info_span!("work");
        let old = make();
        fdr_tracing::stop();
        fdr_writer::start();
        old.in_scope(|| make().in_scope(|| {}));
    });
    assert_eq!((seen.spans.len(), seen.calls), (1, 1));
    assert_eq!(log.symbols().name(seen.spans[0].function), "layer::work");
}

#[test]
fn a_filter_of_its_own_applies() {
    let filtered = Layer::default().with_filter(LevelFilter::INFO);
    let takes_all = tracing_subscriber::layer::Identity::new().with_filter(LevelFilter::TRACE);
    let (seen, _) = record(registry().with(filtered).with(takes_all), || {
        tracing::debug_span!("hidden").in_scope(|| info_span!("shown").in_scope(|| {}));
    });
    assert_eq!((seen.spans.len(), seen.calls), (1, 1));
}
