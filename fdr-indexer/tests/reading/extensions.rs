//! What our extensions add to the pairing of calls.

use fdr_format::extension::{BlockStart, MAGIC};
use fdr_format::{BlockWriter, EventTime, Extension, Header, LogBuilder, Preamble, Record};
use fdr_indexer::CallStatus::*;
use fdr_indexer::{EventKind, Log, WarningKind};
use pretty_assertions::assert_eq;

use crate::support::*;

#[test]
fn a_listed_call_is_complete_and_cut_short() {
    let log = log_from([with(
        block_listing(9, 100, 2, &[(1, 10), (2, 20)]),
        &[(110, -2), (115, 3), (120, -3)],
    )]);
    assert_eq!(
        call_times(&log),
        [
            (2, 20, 110, Complete),
            (3, 115, 120, Complete),
            (1, 10, 120, Unfinished)
        ]
    );
    let details: Vec<_> = log.threads()[0]
        .calls()
        .map(|call| (call.cut_short, call.self_ticks))
        .collect();
    assert_eq!(details, [(true, 10), (false, 5), (true, 5)]);
    assert_eq!(
        (log.earliest_tick(), log.clock().since_start(10)),
        (10, -90)
    );
}

#[test]
fn exits_of_unlisted_calls_do_not_close_listed_ones() {
    let log = log_from([with(
        block_listing(0, 100, 3, &[(1, 10)]),
        &[(110, -1), (120, -1), (130, -1)],
    )]);
    assert_eq!(
        call_times(&log),
        [
            (1, 110, 110, EntryLost),
            (1, 120, 120, EntryLost),
            (1, 10, 130, Complete)
        ]
    );
}

#[test]
fn a_missing_sequence_number_is_a_gap() {
    let later = with(
        block_listing(2, 100, 2, &[(1, 10), (2, 90)]),
        &[(110, -2), (120, -1)],
    );
    let log = log_from([
        later,
        with(block_listing(0, 10, 0, &[]), &[(10, 1), (20, 2)]),
    ]);
    let expected = [
        (2, 20, 20, Untrusted),
        (2, 90, 110, Complete),
        (1, 10, 120, Untrusted),
    ];
    assert_eq!(call_times(&log), expected);
    assert_eq!(call_times(&rewritten(&log)), expected);
}

#[test]
fn a_call_after_an_unwinding_has_its_true_parent() {
    let mut block = with(block_listing(0, 0, 0, &[]), &[(1, 1), (2, 2), (3, 3)]);
    block.extension(5, &Extension::Unwound { frames: 2 });
    let log = log_from([with(block, &[(5, 4), (6, -4), (7, -1)])]);
    assert_eq!(
        call_times(&log),
        [
            (3, 3, 5, Unwound),
            (2, 2, 5, Unwound),
            (4, 5, 6, Complete),
            (1, 1, 7, Complete)
        ]
    );
    assert_eq!(calls(&log)[2].path, [1, 4]);
    assert!(log.threads()[0].calls().all(|call| !call.uncertain_parent));
}

#[test]
fn dropped_events_are_counted_and_make_calls_untrusted_only_with_a_gap() {
    for (gap, status) in [(false, Complete), (true, Untrusted)] {
        let mut block = with(block_listing(0, 0, 0, &[]), &[(1, 1)]);
        block.extension(2, &Extension::Dropped { events: 5, gap });
        let log = log_from([with(block, &[(3, -1)])]);
        assert_eq!(call_times(&log), [(1, 1, 3, status)]);
        assert_eq!(log.index().threads[0].blocks[0].dropped_events, 5);
        assert_eq!(
            log.warnings()
                .iter()
                .map(|warning| (warning.kind, warning.count))
                .collect::<Vec<_>>(),
            [(WarningKind::Dropped, 5)]
        );
    }
}

#[test]
fn a_reused_tid_is_another_thread() {
    let block = |incarnation, records| {
        let mut start = BlockStart::default();
        start.incarnation = incarnation;
        with(BlockWriter::new(&Preamble::default(), &start), records)
    };
    let log = log_from([block(2, &[(9, -1)]), block(1, &[(1, 1)])]);
    assert_eq!(
        call_times(&log),
        [(1, 1, 1, Unfinished), (1, 9, 9, EntryLost)]
    );
    assert_eq!((log.threads().len(), log.index().threads.len()), (2, 1));
}

#[test]
fn a_programs_event_is_never_taken_for_an_extension() {
    let mut lookalike = Vec::new();
    Extension::Unwound { frames: 1 }.encode(&mut lookalike);
    let payloads = [&lookalike[..], &MAGIC, b"", b"plain"];
    let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    builder.begin_block(1, 1, 0);
    payloads.iter().for_each(|payload| {
        _ = builder.add(Record::CustomEvent {
            time: EventTime::Delta(1),
            payload,
        })
    });
    let foreign = open(&builder.finish());
    for log in [rewritten(&foreign), foreign] {
        let read = log.events().map(|event| match event.kind {
            EventKind::User {
                event_type,
                payload,
                ..
            } => (event_type, payload),
            other => panic!("{other:?}"),
        });
        assert_eq!(
            read.collect::<Vec<_>>(),
            payloads.map(|payload| (None, payload))
        );
    }
}

#[test]
fn a_log_that_lacks_its_closing_block_is_cut_short() {
    let mut bytes = Vec::new();
    log_from([with(block_listing(0, 0, 0, &[]), &[(1, 1), (2, -1)])])
        .write_fdr(&mut bytes)
        .unwrap();
    let whole: Log = open(&bytes);
    assert_eq!(whole.warnings(), []);
    let closing = whole.index().threads[0].blocks[3].offset as usize;
    assert_eq!(
        warning_kinds(&open(&bytes[..closing])),
        [WarningKind::Truncated]
    );
}

#[test]
fn blocks_with_and_without_a_block_start_stay_apart_when_rewritten() {
    let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    builder.begin_block(1, 1, 10).enter(1, 0);
    let mut bytes = builder.finish();
    bytes.extend(with(block_listing(0, 100, 0, &[]), &[(110, 2), (120, -2)]).finish());
    let log = open(&bytes);
    let expected = [(2, 110, 120, Complete), (1, 10, 10, Unfinished)];
    assert_eq!(call_times(&log), expected);
    assert_eq!(call_times(&rewritten(&log)), expected);
}

#[test]
fn an_exit_with_arguments_damages_no_rewritten_block() {
    let mut block = with(block_listing(0, 100, 0, &[]), &[(110, 1)]);
    let exit = Extension::WideFunction {
        kind: fdr_format::FunctionKind::Exit,
        id: 1,
        arguments: fdr_format::Arguments::packed(&[[7; 8]]),
    };
    block.extension(120, &exit);
    let log = log_from([with(block, &[(130, 2), (140, -2)])]);
    let expected = [(1, 110, 120, Complete), (2, 130, 140, Complete)];
    assert_eq!(call_times(&log), expected);
    assert_eq!(call_times(&rewritten(&log)), expected);
}
