//! Extensions: each reads back as it is written, and a log may hold any of them among its calls.
//!
//! The input is a list of items: a kind, a length and that many bytes, which zeros then fill up.
//! A kind below 32 is an extension's, and the others are what stands around it.

#![no_main]

use fdr_format::extension::{BlockStart, MAGIC, VERSION};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, Header, Preamble, SideWriter};
use fdr_fuzz::{Choices, check_log};
use fdr_indexer::Log;

libfuzzer_sys::fuzz_target!(|input: &[u8]| fdr_fuzz::run(input, check));

const ENTER: u8 = 32;
const EXIT: u8 = 33;
const CALL: u8 = 34;
const SET_TICK: u8 = 35;
const SET_THREAD: u8 = 36;
const KINDS: u8 = 37;

fn check(mut input: &[u8], choices: &mut Choices) {
    let mut log = Header::fdr(5, 1_000_000_000, 1 << 20).to_bytes().to_vec();
    let mut preamble = Preamble {
        pid: 1,
        tid: 1,
        ..Preamble::default()
    };
    let mut start = BlockStart::default();
    let mut block = BlockWriter::new(&preamble, &start);
    start.tables = true;
    let (mut tables, mut side) = (
        BlockWriter::new(&preamble, &start),
        SideWriter::new(&preamble),
    );

    while let [code, length, rest @ ..] = input {
        let kind = code % KINDS;
        let fields;
        (fields, input) = rest.split_at(rest.len().min(usize::from(*length)));
        let head = [&MAGIC[..], &VERSION.to_le_bytes(), &[kind, 0]].concat();
        round_trip(&[&head, fields].concat());
        let payload = [&head, fields, &[0; 96]].concat();
        let word = u64::from_le_bytes(*payload[head.len()..].first_chunk().unwrap());
        let [id, delta, scale, ..] = word.to_le_bytes();
        let later = preamble.tick.wrapping_add(u64::from(delta) << (scale % 64));
        let mut function = |tick, kind| block.function(tick, kind, id.into(), Arguments::default());
        match (kind, round_trip(&payload)) {
            (ENTER | EXIT | CALL, _) => {
                if kind != EXIT {
                    function(preamble.tick, FunctionKind::Enter);
                }
                if kind != ENTER {
                    function(later, FunctionKind::Exit);
                }
                preamble.tick = later;
            }
            (SET_TICK, _) => preamble.tick = word,
            (SET_THREAD, _) => (preamble.pid, preamble.tid) = ((word >> 32) as u32, word as u32),
            (_, Some(Extension::BlockStart(start))) => {
                let next = BlockWriter::new(&preamble, &start);
                log.extend(std::mem::replace(&mut block, next).finish());
            }
            (_, Some(extension)) if extension.thread_interval().is_some() => {
                side.add(&extension, &mut log)
            }
            // Each is known in only one of the two places.
            (_, Some(extension)) => {
                tables.extension(0, &extension);
                block.extension(preamble.tick, &extension);
            }
            (_, None) => {}
        }
    }
    side.finish(&mut log);
    log.extend(block.finish().into_iter().chain(tables.finish()));
    check_log(&Log::from_bytes("built", log).unwrap(), choices);
}

fn round_trip(payload: &[u8]) -> Option<Extension<'_>> {
    let extension = Extension::parse(payload)?.ok()?;
    let mut written = Vec::new();
    extension.encode(&mut written);
    assert_eq!(Extension::parse(&written), Some(Ok(extension)));
    Some(extension)
}
