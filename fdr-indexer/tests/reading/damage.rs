//! Logs that are cut, wiped or overwritten give what survives, and never a wrong call.

use fdr_format::{Header, LogBuilder, Record};
use fdr_generator::{Layout, Recipe, generate};
use fdr_indexer::{Block, CallStatus, Log, WarningKind};

use crate::generated::truth;
use crate::support::*;

fn small(version: u16) -> Recipe {
    Recipe {
        layout: Layout::Fdr(version),
        threads: 2,
        calls: 50,
        buffer_size: 256,
        arguments: true,
        ..Recipe::plain(version.into())
    }
}

fn blocks(log: &Log) -> Vec<Block> {
    log.index()
        .threads
        .into_iter()
        .flat_map(|thread| thread.blocks)
        .collect()
}

/// Every complete call is true, and those that lie within one of the `intact` blocks are all there.
fn check_calls(log: &Log, truth: &[SeenCall], intact: &[&Block], context: &str) {
    let key = |call: &SeenCall| (call.tid, call.start, call.end, *call.path.last().unwrap());
    let complete: Vec<_> = calls(log)
        .iter()
        .filter(|call| call.status == CallStatus::Complete)
        .map(key)
        .collect();
    for call in &complete {
        assert!(
            truth.iter().any(|true_call| key(true_call) == *call),
            "{context}: invented {call:?}"
        );
    }
    for call in truth {
        let holds = |block: &&Block| {
            block.tid == call.tid
                && block.first_tick <= Some(call.start)
                && call.end <= block.last_tick
        };
        assert!(
            !intact.iter().any(holds) || complete.contains(&key(call)),
            "{context}: lost {call:?}"
        );
    }
}

#[test]
fn a_cut_at_any_byte() {
    for version in [1, 2, 5] {
        let generated = generate(&small(version));
        let (truth, blocks) = (truth(&generated), blocks(&open(&generated.bytes)));
        for end in 32..generated.bytes.len() {
            let log = open(&generated.bytes[..end]);
            let intact: Vec<_> = blocks
                .iter()
                .filter(|block| block.offset + block.bytes <= end as u64)
                .collect();
            let context = format!("version {version}, cut at {end}");
            check_calls(&log, &truth, &intact, &context);
            // A cut between blocks leaves a valid log, and so does one right after an EndOfBuffer.
            let is_clean = blocks.iter().any(|block| block.offset == end as u64);
            assert!(
                is_clean != (log.warnings().len() == 1)
                    || version == 1 && generated.bytes[end - 16] == 3,
                "{context}: {:?}",
                log.warnings()
            );
        }
    }
}

#[test]
fn a_buffer_overwritten_in_whole_or_in_part() {
    let mut random = fastrand::Rng::with_seed(3);
    for (version, shuffled) in [(1, false), (2, false), (3, true), (5, false), (5, true)] {
        let generated = generate(&Recipe {
            shuffled,
            ..small(version)
        });
        let (truth, blocks) = (truth(&generated), blocks(&open(&generated.bytes)));
        for (victim, skip, zeros) in blocks.iter().flat_map(|b| {
            [
                (b, 0, true),
                (b, 0, false),
                (b, 16, false),
                (b, 80, true),
                (b, 80, false),
            ]
        }) {
            let mut bytes = generated.bytes.clone();
            let range = victim.offset as usize + skip..(victim.offset + victim.bytes) as usize;
            bytes[range].fill_with(|| if zeros { 0 } else { random.u8(..) });
            let log = open(&bytes);
            let intact: Vec<_> = blocks
                .iter()
                .filter(|block| block.offset != victim.offset)
                .collect();
            let context = format!(
                "version {version}, block at {} from {skip}, zeros: {zeros}",
                victim.offset
            );
            check_calls(&log, &truth, &intact, &context);
            assert!(!log.warnings().is_empty(), "{context}");
        }
    }
}

#[test]
fn a_wrong_length_loses_no_other_block() {
    let generated = generate(&small(5));
    let (truth, blocks) = (truth(&generated), blocks(&open(&generated.bytes)));
    for size in [0, 70, 1000, u64::MAX] {
        let mut bytes = generated.bytes.clone();
        bytes[33..41].copy_from_slice(&size.to_le_bytes());
        let log = open(&bytes);
        check_calls(
            &log,
            &truth,
            &blocks
                .iter()
                .filter(|block| block.offset != 32)
                .collect::<Vec<_>>(),
            &size.to_string(),
        );
        assert!(!log.warnings().is_empty());
    }
}

#[test]
fn random_changes_cause_no_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut opened = 0;
    for seed in 0..600 {
        let mut bytes = generate(&Recipe {
            calls: 30,
            buffer_size: 256,
            ..Recipe::mixed(seed)
        })
        .bytes;
        if seed % 2 == 0 {
            open(&std::mem::take(&mut bytes))
                .write_fdr(&mut bytes)
                .unwrap();
        }
        for _ in 0..random.usize(1..12) {
            let (at, fill) = (
                random.usize(..bytes.len()),
                [0, 0xFF, random.u8(..)][random.usize(..3)],
            );
            bytes[at..]
                .iter_mut()
                .take(random.usize(1..10))
                .for_each(|byte| *byte = fill);
        }
        let Ok(log) = Log::from_bytes("test", bytes) else {
            continue;
        };
        let mut filter = fdr_indexer::Filter::default();
        let time = |microseconds| Some(std::time::Duration::from_micros(microseconds));
        (filter.from, filter.to, filter.min_duration) = (time(50), time(120), time(4));
        let _ = (
            log.index(),
            log.records().count(),
            log.events().count(),
            calls(&rewritten(&log)),
        );
        let mut in_parts = Collector::default();
        log.call_parts(1)
            .for_each(|part| part.unwrap().visit(&mut in_parts).unwrap());
        assert!(in_parts.calls == calls(&log), "seed {seed}");
        calls(&log.cut(&filter).unwrap());
        opened += 1;
    }
    assert!(opened > 500);
}

#[test]
fn garbage_that_looks_like_records_is_dropped_and_our_large_ids_are_not() {
    let id = 1 << 20;
    let block = with(
        block_listing(0, 0, 0, &[]),
        &[(1, id), (2, -id), (1 << 30, 0x0ABC_DEF0), (1 << 30, 1)],
    );
    let mut bytes = [
        &fdr_format::Header::fdr(5, 1, 4096).to_bytes()[..],
        &block.finish(),
    ]
    .concat();
    let last_record = bytes.len() - 8;
    bytes[last_record] = 0x0E;
    let log = open(&bytes);
    assert_eq!(call_times(&log), [(1 << 20, 1, 2, CallStatus::Complete)]);
    assert_eq!(
        (blocks(&log)[0].function_records, blocks(&log)[0].last_tick),
        (2, 1 << 30)
    );
}

#[test]
fn a_large_file_has_the_same_blocks_as_its_bytes_in_memory() {
    let buffers = generate(&Recipe {
        calls: 12_000,
        ..Recipe::plain(1)
    })
    .bytes;
    let mut bytes = [&buffers[..32], &buffers[32..].repeat(50)].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..6 {
        std::fs::write(&file, &bytes).unwrap();
        let (mapped, in_memory) = (Log::open(&file).unwrap(), open(&bytes));
        assert!(bytes.len() > 8 << 20 && mapped.index() == in_memory.index());
        assert_eq!(mapped.warnings(), in_memory.warnings());

        let victim = random.choice(blocks(&mapped)).unwrap().offset as usize;
        bytes[victim + random.usize(..2)..][..random.usize(1..4)].fill(random.u8(..));
        bytes.truncate(bytes.len() - random.usize(..20));
    }
}

#[test]
fn the_index_finds_an_argument_that_follows_no_entry() {
    let index_with_argument_after = |records: usize| {
        let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        builder.begin_block(1, 1, 0);
        for place in 0..4 {
            if place == records {
                builder.add(Record::CallArgument { value: 7 });
            }
            match place % 2 {
                0 => builder.enter(1, 10),
                _ => builder.exit(1, 10),
            };
        }
        let log = open(&builder.finish());
        (blocks(&log)[0].function_records, warning_kinds(&log))
    };
    let damaged = vec![WarningKind::DamagedBlock];
    assert_eq!(index_with_argument_after(0), (0, damaged.clone()));
    assert_eq!(index_with_argument_after(1), (4, vec![]));
    assert_eq!(index_with_argument_after(2), (2, damaged));
}

#[test]
fn a_block_start_that_moves_the_clock_is_damage() {
    for delta in [-10i32, 4096] {
        let mut block = with(block_listing(0, 5, 1, &[(1, 2)]), &[(105, -1)]).finish();
        // The delta of the first record after the preamble.
        block[5 * Record::METADATA_SIZE + 5..][..4].copy_from_slice(&delta.to_le_bytes());
        let header = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes();
        let log = open(&[&header[..], &block].concat());
        assert_eq!(blocks(&log)[0].function_records, 0);
        assert_eq!(warning_kinds(&log), [WarningKind::DamagedBlock]);
        assert_eq!(calls(&log), []);
        assert_eq!(calls(&rewritten(&log)), []);
    }
}
