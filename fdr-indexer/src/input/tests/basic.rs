//! Basic-mode logs.

use fdr_format::FunctionKind::{Enter, Exit, TailExit};
use fdr_format::{BasicRecord, FunctionKind, Header};
use pretty_assertions::assert_eq;

use super::{events, open, warning_kinds};
use crate::WarningKind::{DamagedBlock, SkippedBytes, Truncated};
use crate::input::SourceFormat;
use crate::input::transcode::transcoder::BlockOrigin;

fn function(tid: u32, tick: u64, kind: FunctionKind, id: u32) -> BasicRecord {
    BasicRecord::Function {
        kind,
        id,
        cpu: 3,
        tick,
        tid,
        pid: 9,
    }
}

fn argument(tid: u32, id: u32, value: u64) -> BasicRecord {
    BasicRecord::Argument {
        id,
        tid,
        pid: 9,
        value,
    }
}

fn log(version: u16, records: impl IntoIterator<Item = BasicRecord>) -> Vec<u8> {
    let mut log = Header::basic(version, 1000).to_bytes().to_vec();
    records
        .into_iter()
        .for_each(|record| log.extend(record.to_bytes()));
    log
}

#[test]
fn threads_are_sorted_out_and_arguments_join_their_entries() {
    let records = [
        function(1, 10, Enter, 5),
        function(2, 1 << 40, Enter, u32::MAX),
        argument(1, 5, 77),
        argument(1, 5, 78),
        function(2, 4, TailExit, u32::MAX),
        function(1, 1 << 33, Exit, 5),
    ];
    for (version, pid) in [(1, 0), (2, 0), (3, 9)] {
        let source = open(log(version, records));
        assert_eq!(
            (source.format, source.header.version),
            (SourceFormat::Basic, version)
        );
        assert_eq!(source.warnings, []);
        let expected = [
            "1@3 10 EnterWithArguments 5 77 78",
            "1@3 8589934592 Exit 5",
            "2@3 1099511627776 Enter 4294967295",
            "2@3 4 TailExit 4294967295",
        ];
        assert_eq!(
            events(&source),
            expected.map(|event| format!("{pid}/{event}"))
        );
        let origin = |offset, records| BlockOrigin {
            offset,
            records,
            bytes: 32 * records,
        };
        assert_eq!(
            source.transcoded.unwrap().origins,
            [origin(32, 4), origin(64, 2)]
        );
    }
}

#[test]
fn a_log_from_llvms_runtime_is_read() {
    let source = open(include_bytes!(
        "../../../../testdata/cases/call-args/basic.xray"
    ));
    let events = events(&source);
    let calls: Vec<_> = events
        .iter()
        .map(|event| event.split_once(' ').unwrap().1)
        .collect();
    let expected = [
        "1000000000000 EnterWithArguments 1 11",
        "1000000010000 Exit 1",
        "1000000010000 EnterWithArguments 1 33",
        "1000000020000 Exit 1",
    ];
    assert_eq!(calls, expected);
}

#[test]
fn an_argument_without_its_entry_is_skipped_with_a_warning() {
    let records = [
        argument(1, 5, 1),
        function(1, 10, Enter, 5),
        argument(1, 6, 2),
    ];
    let source = open(log(3, records));
    assert_eq!(events(&source), ["9/1@3 10 Enter 5"]);
    assert_eq!(
        (source.warnings[0].kind, source.warnings[0].count),
        (SkippedBytes, 2)
    );
}

#[test]
fn a_cut_log_keeps_its_whole_records() {
    let whole = log(3, (1..=3).map(|tick| function(1, tick, Enter, 1)));
    for len in Header::SIZE..whole.len() {
        let source = open(&whole[..len]);
        assert_eq!(events(&source).len(), len / 32 - 1);
        assert_eq!(warning_kinds(&source) == [Truncated], len % 32 != 0);
    }
}

#[test]
fn damage_is_a_gap_in_each_thread_that_goes_on() {
    let whole = log(
        3,
        (1..=7).map(|tick| function(tick as u32 % 2 + 1, tick, Enter, 1)),
    );
    // Records 3 to 5: whole, and from the middle of the first to the middle of the last.
    for (range, byte) in [
        (96..192, 0),
        (96..192, 0xab),
        (106..170, 0),
        (106..170, 0xab),
    ] {
        let mut damaged = whole.clone();
        damaged[range].fill(byte);
        let source = open(damaged);
        let mut events = events(&source);
        events.sort_by_key(|event| event[..3].to_owned());
        let expected = [
            "9/1@3 2 Enter 1",
            "9/1@3 6 gap",
            "9/1@3 6 Enter 1",
            "9/2@3 1 Enter 1",
            "9/2@3 7 gap",
            "9/2@3 7 Enter 1",
        ];
        assert_eq!(events, expected);
        assert_eq!(warning_kinds(&source), [DamagedBlock]);
        assert_eq!(source.warnings[0].offset, Some(96));
    }
}

#[test]
fn a_long_thread_is_split_into_blocks() {
    let source = open(log(3, (1..=20_000).map(|tick| function(1, tick, Enter, 1))));
    let expected = (1..=20_000).map(|tick| format!("9/1@3 {tick} Enter 1"));
    assert!(events(&source).into_iter().eq(expected));
    assert_eq!(source.transcoded.unwrap().origins.len(), 3);
}

#[test]
fn very_many_threads_end_their_blocks_early_and_lose_nothing() {
    const THREADS: u32 = 110_000;
    let round = |tick| (1..=THREADS).map(move |tid| function(tid, tick, Enter, 1));
    let source = open(log(3, round(1).chain(round(2))));
    assert_eq!(events(&source).len(), 2 * THREADS as usize);
    assert!(source.transcoded.unwrap().origins.len() > THREADS as usize);
}
