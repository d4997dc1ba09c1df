//! What the tests share.

use std::path::PathBuf;

use fdr_format::extension::{BlockStart, OpenCall, OpenCalls};
use fdr_format::{Arguments, BlockWriter, FunctionKind, Header, Preamble};
use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, Log, Thread, WarningKind};

pub fn case(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("../testdata/cases")
        .join(path)
}

pub fn open(bytes: &[u8]) -> Log {
    Log::from_bytes("test", bytes.to_vec()).unwrap()
}

pub fn rewritten(log: &Log) -> Log {
    let mut bytes = Vec::new();
    log.write_fdr(&mut bytes).unwrap();
    open(&bytes)
}

pub fn warning_kinds(log: &Log) -> Vec<WarningKind> {
    log.warnings().iter().map(|warning| warning.kind).collect()
}

/// A call with its thread and its path, and without what depends on its place in the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeenCall {
    pub tid: u32,
    pub start: u64,
    pub path: Vec<u32>,
    pub end: u64,
    pub self_ticks: u64,
    pub argument: Option<u64>,
    pub status: CallStatus,
}

#[derive(Default)]
pub struct Collector {
    tid: u32,
    pub calls: Vec<SeenCall>,
}

impl<'a> CallVisitor<'a> for Collector {
    type Frame = Vec<u32>;

    fn begin_thread(&mut self, thread: &'a Thread) -> Vec<u32> {
        self.tid = thread.tid();
        Vec::new()
    }

    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Vec<u32>) -> Vec<u32> {
        [&parent[..], &[entry.function]].concat()
    }

    fn leave(&mut self, call: &Call<'a>, path: Vec<u32>, _: &mut Vec<u32>) {
        assert_eq!(call.depth as usize + 1, path.len());
        let &Call {
            start_tick: start,
            end_tick: end,
            self_ticks,
            status,
            ..
        } = call;
        let argument = call.arguments.iter().next();
        self.calls.push(SeenCall {
            tid: self.tid,
            start,
            path,
            end,
            self_ticks,
            argument,
            status,
        });
    }
}

/// All calls in the order in which they end, paired on this many cores.
pub fn calls_on(cores: usize, log: &Log) -> Vec<SeenCall> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cores)
        .build()
        .unwrap();
    let visitors = pool.install(|| log.fold_calls(Collector::default)).unwrap();
    visitors
        .into_iter()
        .flat_map(|visitor| visitor.calls)
        .collect()
}

pub fn calls(log: &Log) -> Vec<SeenCall> {
    let mut collector = Collector::default();
    log.call_parts(usize::MAX >> 1)
        .for_each(|part| part.unwrap().visit(&mut collector).unwrap());
    collector.calls
}

pub fn sorted(mut calls: Vec<SeenCall>) -> Vec<SeenCall> {
    calls.sort();
    calls
}

/// Function, start, end and status of each call.
pub fn call_times(log: &Log) -> Vec<(u32, u64, u64, CallStatus)> {
    calls(log)
        .iter()
        .map(|call| {
            (
                *call.path.last().unwrap(),
                call.start,
                call.end,
                call.status,
            )
        })
        .collect()
}

/// One of our blocks, of thread 1, that lists `open` of `depth` open calls.
pub fn block_listing(sequence: u64, tick: u64, depth: u32, open: &[(u32, u64)]) -> BlockWriter {
    let listed: Vec<_> = open
        .iter()
        .map(|&(id, start)| OpenCall::new(id, start).to_bytes())
        .collect();
    let mut start = BlockStart::default();
    (start.sequence, start.open_calls) = (sequence, Some(OpenCalls::new(depth, &listed)));
    BlockWriter::new(
        &Preamble {
            pid: 1,
            tid: 1,
            tick,
            ..Preamble::default()
        },
        &start,
    )
}

/// Appends `(tick, id)` records: entries for positive ids and exits for negative ones.
pub fn with(mut block: BlockWriter, records: &[(u64, i32)]) -> BlockWriter {
    for &(tick, id) in records {
        let kind = if id > 0 {
            FunctionKind::Enter
        } else {
            FunctionKind::Exit
        };
        block.function(tick, kind, id.unsigned_abs(), Arguments::default());
    }
    block
}

pub fn log_from(blocks: impl IntoIterator<Item = BlockWriter>) -> Log {
    let mut bytes = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec();
    bytes.extend(blocks.into_iter().flat_map(BlockWriter::finish));
    open(&bytes)
}
