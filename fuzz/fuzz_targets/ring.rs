//! A ring through recovery, whose log must then read.
//!
//! A ring is large and mostly zeros, so the input describes one: its length in words (32 bits), and
//! then runs, each the index of a word (32 bits), a count (8 bits) and that many words.

#![no_main]

use std::os::unix::fs::FileExt;

use fdr_format::{Extension, Record};
use fdr_fuzz::{Choices, ScratchFile, check_log};
use fdr_indexer::{Log, RawRecord};
use fdr_supervisor::RingFile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| fdr_fuzz::run(input, check));

const MAX_WORDS: u32 = 1 << 18;

fn offset(words: &[u8; 4]) -> u64 {
    u64::from(u32::from_le_bytes(*words) % MAX_WORDS) * 8
}

fn check(input: &[u8], choices: &mut Choices) {
    let Some((length, mut runs)) = input.split_first_chunk() else {
        return;
    };
    let scratch = ScratchFile::holding(&[]);
    while let Some((index, [count, rest @ ..])) = runs.split_first_chunk() {
        let words;
        (words, runs) = rest.split_at(rest.len().min(usize::from(*count) * 8));
        scratch.file().write_all_at(words, offset(index)).unwrap();
    }
    scratch.file().set_len(offset(length)).unwrap();

    let Ok(ring) = RingFile::open(scratch.path()) else {
        return;
    };
    let mut bytes = Vec::new();
    let summary = ring.snapshot_to("fuzz", &mut bytes).unwrap();
    let log = Log::from_bytes("recovered", bytes).unwrap();
    let span_ends = log.records().filter(|(_, record)| is_span_end(record));
    let events = log.events().count() + span_ends.count();
    assert_eq!(events as u64, summary.events);
    check_log(&log, choices);
}

/// The recorder counts it as an event, but the readers give it with the calls.
fn is_span_end(record: &RawRecord<'_>) -> bool {
    let RawRecord::Fdr(Record::CustomEvent { payload, .. }) = record else {
        return false;
    };
    matches!(Extension::parse(payload), Some(Ok(Extension::SpanEnd(_))))
}
