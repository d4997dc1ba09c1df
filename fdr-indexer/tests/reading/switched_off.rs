//! Logs in which functions were switched off for a time.

use std::time::Duration;

use fdr_format::extension::BlockStart;
use fdr_format::{BlockWriter, Extension, Preamble};
use fdr_indexer::CallStatus::{Complete, EntryLost, Untrusted, Unwound};
use fdr_indexer::{Filter, Log, OffReason, WarningKind};
use pretty_assertions::assert_eq;

use crate::support::{
    SeenCall, block_listing, call_times, calls, calls_on, log_from, rewritten, warning_kinds, with,
};

/// A function, and the first and last tick at which it is off.
type Interval = (u32, u64, u64);

fn tables(stretches: &[Interval]) -> BlockWriter {
    let mut start = BlockStart::default();
    start.tables = true;
    let mut block = BlockWriter::new(&Preamble::default(), &start);
    for &(id, from_tick, to_tick) in stretches {
        let reason = OffReason::Request;
        let off = Extension::FunctionOff {
            id,
            reason,
            from_tick,
            to_tick,
        };
        block.extension(0, &off);
    }
    block
}

fn log_of(records: &[(u64, i32)], stretches: &[Interval]) -> Log {
    log_from([
        tables(stretches),
        with(block_listing(0, 0, 0, &[]), records),
    ])
}

fn window(log: &Log, from: u64, to: u64) -> Log {
    let mut filter = Filter::default();
    filter.from = Some(Duration::from_nanos(from));
    filter.to = Some(Duration::from_nanos(to));
    log.clone().cut(&filter).unwrap()
}

#[test]
fn an_entry_is_not_paired_with_the_exit_of_a_later_call() {
    // The first call of 2 ends while it is off, and a second one begins then, inside 3.
    let records = [(0, 1), (10, 2), (30, 3), (60, -2), (70, -3), (80, -1)];
    let log = log_of(&records, &[(2, 20, 50)]);
    let found = calls(&log);
    let found = found.iter().map(|call| {
        (
            &call.path[..],
            call.start,
            call.end,
            call.self_ticks,
            call.status,
        )
    });
    assert_eq!(
        Vec::from_iter(found),
        [
            (&[1, 2][..], 10, 20, 10, Untrusted),
            (&[1, 3, 2], 60, 60, 0, EntryLost),
            (&[1, 3], 30, 70, 40, Complete),
            (&[1], 0, 80, 30, Complete),
        ]
    );
}

#[test]
fn the_recorder_may_unwind_or_list_calls_that_were_given_up() {
    let mut block = with(block_listing(0, 0, 0, &[]), &[(0, 1), (10, 2), (30, 3)]);
    block.extension(60, &Extension::Unwound { frames: 2 });
    let log = log_from([tables(&[(2, 20, 50)]), with(block, &[(80, -1)])]);
    let rest = [(3, 30, 60, Unwound), (1, 0, 80, Complete)];
    assert_eq!(
        call_times(&log),
        [&[(2, 10, 20, Untrusted)][..], &rest].concat()
    );
    let cut = window(&log, 55, 100);
    assert_eq!(call_times(&cut), rest);
    assert_eq!(call_times(&rewritten(&cut)), rest);
}

#[test]
fn only_stretches_in_the_time_window_are_reported() {
    let records = [(0, 1), (100, -1)];
    let log = log_of(&records, &[(2, 20, 21), (3, 70, u64::MAX), (2, 20, 50)]);
    let off = |log: &Log| Vec::from_iter(log.switched_off().functions);
    for (from, to, functions) in [
        (0, 10, &[][..]),
        (0, 30, &[2]),
        (55, 65, &[]),
        (55, 90, &[3]),
    ] {
        let cut = window(&log, from, to);
        assert_eq!(off(&cut), functions);
        assert_eq!(off(&rewritten(&cut)), functions);
        assert_eq!(warning_kinds(&cut).len(), functions.len());
    }
    assert_eq!(off(&log), [2, 3]);
    assert_eq!(warning_kinds(&log), [WarningKind::FunctionsOff]);
}

#[test]
fn a_stretch_that_a_broken_stream_only_announced_lasts_to_the_end() {
    let mut block = tables(&[(2, 20, 21), (2, 20, 30), (3, 40, 41)]);
    let start = Extension::LogStart {
        tick: 0,
        unix_nanoseconds: 0,
        reason: b"",
    };
    block.extension(0, &start);
    let log = log_from([block, with(block_listing(0, 0, 0, &[]), &[(0, 1)])]);
    let ends = log.off_stretches().map(|stretch| stretch.to_tick);
    assert_eq!(Vec::from_iter(ends), [Some(30), None]);
}

/// A random program's records, and its true calls.
fn program(random: &mut fastrand::Rng) -> (Vec<(u64, i32)>, Vec<Interval>) {
    let (mut records, mut truth, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for tick in (10..).step_by(10) {
        if tick < 4000 && (open.is_empty() || open.len() < 7 && random.bool()) {
            let function = random.u32(1..5);
            open.push((function, tick));
            records.push((tick, function as i32));
        } else if let Some((function, start)) = open.pop() {
            truth.push((function, start, tick));
            records.push((tick, -(function as i32)));
        } else {
            break;
        }
    }
    (records, truth)
}

fn in_blocks(records: &[(u64, i32)], length: usize, stretches: &[Interval]) -> Log {
    let blocks = records
        .chunks(length)
        .enumerate()
        .map(|(sequence, records)| {
            let mut start = BlockStart::default();
            start.sequence = sequence as u64;
            let tick = if sequence == 0 { 0 } else { records[0].0 };
            let preamble = Preamble {
                pid: 1,
                tid: 1,
                tick,
                ..Preamble::default()
            };
            with(BlockWriter::new(&preamble, &start), records)
        });
    log_from(blocks.chain([tables(stretches)]))
}

fn complete(calls: &[SeenCall]) -> Vec<Interval> {
    let calls = calls.iter().filter(|call| call.status == Complete);
    calls
        .map(|call| (*call.path.last().unwrap(), call.start, call.end))
        .collect()
}

#[test]
fn exactly_the_calls_that_no_stretch_touches_are_complete() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut records, truth) = program(&mut random);
        let stretch = |_| {
            let from = random.u64(..4000);
            (random.u32(..5), from, from + random.u64(..500))
        };
        let stretches = Vec::from_iter((0..5).map(stretch));
        let is_touched = |(function, start, end): Interval| {
            let mut all = stretches.iter();
            all.any(|&(id, from, to)| [0, function].contains(&id) && from <= end && start <= to)
        };
        records.retain(|&(tick, id)| {
            !is_touched((id.unsigned_abs(), tick, tick)) || random.u8(..4) == 0
        });
        let log = in_blocks(&records, 20, &stretches);

        let found = calls(&log);
        let whole = Vec::from_iter(truth.iter().copied().filter(|&call| !is_touched(call)));
        assert_eq!(complete(&found), whole, "seed {seed}");
        for call in found.iter().filter(|call| call.status == Complete) {
            let around = truth
                .iter()
                .rev()
                .filter(|outer| outer.1 <= call.start && call.end <= outer.2);
            let mut true_path = around.map(|outer| outer.0);
            let is_true = call
                .path
                .iter()
                .all(|&id| true_path.any(|outer| outer == id));
            assert!(is_true, "seed {seed}: {call:?} has a false parent");
        }
        // Blocks of one record leave no room for any shortcut.
        let singly = calls(&in_blocks(&records, 1, &stretches));
        let figures = |calls: &[SeenCall]| {
            let calls = calls.iter();
            Vec::from_iter(
                calls.map(|it| (it.path.clone(), it.start, it.end, it.self_ticks, it.status)),
            )
        };
        assert_eq!(figures(&singly), figures(&found), "seed {seed}");
        assert_eq!(calls_on(3, &log), found, "seed {seed}");
        assert_eq!(calls(&rewritten(&log)), found, "seed {seed}");

        let mut filter = Filter::default();
        filter.min_duration = Some(Duration::from_nanos(30));
        let long = whole.iter().copied().filter(|call| call.2 - call.1 >= 30);
        let selected = calls(&log.clone().cut(&filter).unwrap());
        assert_eq!(complete(&selected), Vec::from_iter(long), "seed {seed}");
        let within = whole
            .iter()
            .copied()
            .filter(|call| (1505..=3005).contains(&call.2));
        let cut = calls(&window(&log, 1505, 3005));
        assert_eq!(complete(&cut), Vec::from_iter(within), "seed {seed}");
    }
}
