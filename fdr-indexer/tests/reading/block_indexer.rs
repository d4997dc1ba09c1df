//! Records into blocks, and blocks by process and thread.

use fdr_format::{
    FunctionKind, FunctionRecord, Header, LogBuilder, Record, RecordVisitor, Wallclock,
};
use fdr_indexer::BlockIndexer;
use pretty_assertions::assert_eq;

use crate::support::open;

fn check(version: u16, pid: u32, records: u64) {
    let expected = [
        ((pid, 1), vec![records, records]),
        ((pid, 2), vec![records]),
    ];
    let mut indexer = BlockIndexer::new();
    let mut builder = LogBuilder::new(Header::fdr(version, 1_000_000_000, 128));
    for (index, tid) in [1, 1, 2].into_iter().enumerate() {
        let function = |kind, delta| Some(Record::Function(FunctionRecord { kind, id: 1, delta }));
        let block = [
            (version >= 2).then_some(Record::BufferExtents { size: 80 }),
            Some(Record::NewBuffer { tid }),
            Some(Record::Wallclock(Wallclock {
                seconds: 1,
                microseconds: 2,
            })),
            (version >= 3).then_some(Record::Pid { pid: 1 }),
            Some(Record::NewCpu { cpu: 1, tick: 2 }),
            function(FunctionKind::Enter, 1),
            function(FunctionKind::Exit, 100),
            (version == 1).then_some(Record::EndOfBuffer),
        ];
        block
            .iter()
            .flatten()
            .for_each(|record| indexer.visit(0, record));
        builder
            .begin_block(1, tid, 200 * index as u64)
            .enter(1, 1)
            .exit(1, 100);
    }
    let counts = |blocks: &[fdr_indexer::Block]| {
        blocks.iter().map(|block| block.records).collect::<Vec<_>>()
    };
    assert_eq!(
        indexer
            .flush()
            .iter()
            .map(|(&key, blocks)| (key, counts(blocks)))
            .collect::<Vec<_>>(),
        expected
    );
    assert!(indexer.flush().is_empty());

    let log = open(&builder.finish());
    let threads = log.index().threads;
    assert_eq!(
        threads
            .iter()
            .map(|thread| ((thread.pid, thread.tid), counts(&thread.blocks)))
            .collect::<Vec<_>>(),
        expected
    );
    assert_eq!(log.warnings(), []);
}

#[test]
fn three_blocks_of_two_threads() {
    (3..=5).for_each(|version| check(version, 1, 6));
}

#[test]
fn version_2_has_no_pid() {
    check(2, 0, 5);
}

#[test]
fn version_1_counts_its_end_of_buffer() {
    check(1, 0, 6);
}
