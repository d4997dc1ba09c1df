//! The logs that the tests read: those in `testdata/cases`, and some built on the spot.

use std::fs;
use std::path::{Path, PathBuf};

use fdr_format::extension::BlockStart;
use fdr_format::{
    Arguments, BlockWriter, EventTime, Extension, FunctionKind, FunctionRecord, Header, LogBuilder,
    Preamble, Record,
};

pub const SQLITE: &str = "sqlite-tail/log.xray.zst";

/// A small log from LLVM's runtime, and what it holds.
pub struct Case {
    pub path: &'static str,
    pub blocks: usize,
    /// Entries and exits, those of a repeated block not counted.
    pub function_records: usize,
    /// The warning that reading all of it gives, as JSON names it.
    pub warning: Option<&'static str>,
}

impl Case {
    /// Entries and exits, those of a repeated block counted.
    pub fn records_in_file(&self) -> usize {
        let copies = if self.warning == Some("duplicate_block") {
            2
        } else {
            1
        };
        self.function_records * copies
    }
}

const fn case(
    path: &'static str,
    blocks: usize,
    function_records: usize,
    warning: Option<&'static str>,
) -> Case {
    Case {
        path,
        blocks,
        function_records,
        warning,
    }
}

pub const CASES: &[Case] = &[
    case("call-args/basic.xray", 1, 4, None),
    case("call-args/log.xray", 1, 4, None),
    case("clock-and-padding/log.xray", 1, 6, None),
    case("dso-ids/log.xray", 1, 36, None),
    case("empty-custom-event/log.xray", 1, 6, None),
    case("exceptions/log.xray", 1, 39, None),
    case("fibers/log.xray", 1, 6, None),
    case("flame-inclusive/log.xray", 1, 14, None),
    case("idle-thread/log.xray", 2, 14, Some("duplicate_block")),
    case("long-gap/log.xray", 1, 8, Some("clock_went_backwards")),
    case("nothing-recorded/fdr-header-only.xray", 0, 0, None),
    case("nothing-recorded/fdr-preamble-only.xray", 1, 0, None),
    case("nothing-recorded/log.xray", 0, 0, None),
    case("oversize-event/log.xray", 3, 8, Some("oversize_block")),
    case("quoted-names/log.xray", 1, 4, None),
    case("ring-wrapped/log.xray", 4, 440, None),
    case("seventeen-buffers/log.xray", 17, 918, None),
    case("seventeen-buffers/sixteen.xray", 16, 864, None),
    case("tail-calls/log.xray", 1, 20, None),
    case("truncated/log.xray", 4, 399, Some("truncated")),
    case("truncated/on-boundary.xray", 4, 380, Some("truncated")),
    case("truncated/whole.xray", 4, 400, None),
    case("typed-event/log.xray", 1, 20, Some("short_block")),
    case("typed-event/over-read.xray", 6, 54, Some("short_block")),
    case("wrong-frequency/log.xray", 2, 20, Some("tick_rate")),
];

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn cases() -> PathBuf {
    checkout().join("testdata/cases")
}

pub fn read(case: &str) -> Vec<u8> {
    fs::read(cases().join(case)).unwrap()
}

/// Text that breaks JSON, CSV or YAML unless it is escaped.
pub const HOSTILE_TEXT: &str = "a\"b'c,d\\e\r\n\t: {#}\u{1b}[2J\u{2028}é";
/// A payload that is no text.
pub const BINARY_PAYLOAD: &[u8] = b"\0\xff\xc3'\"\n";

pub fn hostile() -> Vec<u8> {
    one_call(HOSTILE_TEXT)
}

/// One of our logs, in which `name` is the name of thread 2 of process 1, and of function 7. The one
/// call has the argument `u64::MAX`, and three events: `name`, [`BINARY_PAYLOAD`], and an empty one.
pub fn one_call(name: &str) -> Vec<u8> {
    let name = name.as_bytes();
    let preamble = Preamble {
        pid: 1,
        tid: 2,
        tick: 1000,
        ..Preamble::default()
    };
    let mut start = BlockStart::default();
    let mut calls = BlockWriter::new(&preamble, &start);
    calls.function(
        1000,
        FunctionKind::EnterWithArguments,
        7,
        Arguments::packed(&[[0xff; 8]]),
    );
    for (tick, payload) in (1001..).zip([name, BINARY_PAYLOAD, b""]) {
        calls.user_event(tick, None, payload);
    }
    calls.function(1500, FunctionKind::Exit, 7, Arguments::default());

    start.tables = true;
    let mut tables = BlockWriter::new(&preamble, &start);
    tables.extension(
        1000,
        &Extension::FunctionName {
            id: 7,
            line: 3,
            name,
            file: b"a.rs",
        },
    );
    tables.extension(
        1000,
        &Extension::ThreadName {
            pid: 1,
            tid: 2,
            incarnation: 0,
            name,
        },
    );
    let header = Header::fdr(5, 1_000_000_000, 4096).to_bytes().to_vec();
    [header, tables.finish(), calls.finish()].concat()
}

/// Two blocks of one thread, in which every kind of record in a body follows every other.
pub fn every_record(version: u16) -> Vec<u8> {
    let function = |kind| {
        Record::Function(FunctionRecord {
            kind,
            id: 9,
            delta: 5,
        })
    };
    let time = match version {
        5 => EventTime::Delta(2),
        _ => EventTime::Absolute {
            tick: 1500,
            cpu: (version == 4).then_some(3),
        },
    };
    let mut pieces = vec![
        vec![
            function(FunctionKind::Enter),
            function(FunctionKind::TailExit),
        ],
        vec![
            function(FunctionKind::EnterWithArguments),
            Record::CallArgument { value: 255 },
        ],
        vec![Record::NewCpu { cpu: 3, tick: 2000 }],
        vec![Record::TscWrap { tick: 3000 }],
        vec![Record::CustomEvent {
            time,
            payload: b"it's",
        }],
    ];
    if version == 5 {
        pieces.push(vec![Record::TypedEvent {
            delta: 1,
            event_type: 4,
            payload: b"typed",
        }]);
    }
    // Version 1 pads a block to the capacity, and `llvm-xray fdr-dump` would print the padding.
    let mut log = LogBuilder::new(Header::fdr(
        version,
        1_000_000_000,
        if version == 1 { 0 } else { 4096 },
    ));
    for tick in [1000, 5000] {
        log.begin_block(1, 2, tick);
        for first in &pieces {
            for second in &pieces {
                first
                    .iter()
                    .chain(second)
                    .for_each(|record| _ = log.add(*record));
            }
        }
        log.exit(9, 1);
    }
    let mut log = log.finish();
    if version == 1 {
        let capacity = (log.len() - Header::SIZE) as u64 / 2;
        log[..Header::SIZE].copy_from_slice(&Header::fdr(1, 1_000_000_000, capacity).to_bytes());
    }
    log
}

/// Threads 10 and 20 of process 1. Each calls function 1 for 1 ms, at 0, 10 and 20 ms from the log's start.
pub fn two_threads() -> Vec<u8> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    for tick in [5_000_000_000, 5_010_000_000, 5_020_000_000] {
        for tid in [20, 10] {
            log.begin_block(1, tid, tick).enter(1, 0).exit(1, 1_000_000);
        }
    }
    log.finish()
}
