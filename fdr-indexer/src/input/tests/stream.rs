//! Files, pipes, compressed data and the spool.

use std::io::{self, Read, Write};

use super::{error_text, fdr_log, open, warning_kinds};
use crate::input::stream::{Limits, spool};
use crate::input::{Bytes, Source, Spool};
use crate::{InputError, WarningKind};

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn zstd(content: &[u8]) -> Vec<u8> {
    zstd::encode_all(content, 1).unwrap()
}

/// Gives one byte at a time, and then fails.
struct Faulty<'a>(&'a [u8]);

impl Read for Faulty<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(&mut buffer[..1])? {
            0 => Err(io::Error::other("the disk failed")),
            len => Ok(len),
        }
    }
}

#[test]
fn a_log_reads_the_same_from_a_file_a_reader_and_compressed_parts() {
    let log = fdr_log(5, 10_000);
    let (start, end) = log.split_at(10);
    let file = tempfile::NamedTempFile::new().unwrap();
    for content in [
        log.clone(),
        [gzip(start), gzip(end)].concat(),
        [zstd(start), zstd(end)].concat(),
    ] {
        std::fs::write(&file, &content).unwrap();
        let pipe = content[..1].chain(&content[1..]);
        for source in [
            Source::open(file.path(), &mut Default::default()),
            Source::from_reader(pipe),
        ] {
            let source = source.unwrap();
            assert!(*source.bytes == log && source.warnings.is_empty());
        }
    }
}

#[test]
fn cut_compressed_data_gives_what_survives() {
    let log = fdr_log(5, 20_000);
    for packed in [gzip(&log), zstd(&log)] {
        let source = open(&packed[..packed.len() * 3 / 4]);
        assert!(log.starts_with(&source.bytes) && source.bytes.len() > log.len() / 2);
        assert_eq!(warning_kinds(&source), [WarningKind::Truncated]);
        assert!(error_text(&packed[..12]).contains("cannot decompress"));
    }
}

#[test]
fn a_wrong_checksum_is_a_warning() {
    let log = fdr_log(5, 10);
    let mut packed = gzip(&log);
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    let source = open(packed);
    assert!(*source.bytes == log);
    assert!(source.warnings[0].message.contains("corrupt"));
}

#[test]
fn a_failed_read_is_not_taken_for_a_cut_log() {
    let log = fdr_log(5, 10);
    for content in [gzip(&log), zstd(&log), log] {
        let error = Source::from_reader(Faulty(&content)).unwrap_err();
        assert_eq!(error.to_string(), "the disk failed");
    }
}

#[test]
fn an_endless_stream_that_is_no_log_is_refused_from_its_start() {
    let packed = zstd::stream::read::Encoder::new(io::repeat(b'a').take(64 << 20), 1).unwrap();
    for error in [
        Source::from_reader(io::repeat(0)),
        Source::from_reader(packed),
    ] {
        assert!(matches!(error, Err(InputError::NotALog { .. })));
    }
    assert!(error_text(gzip(&zstd(&fdr_log(5, 1)))).contains("compressed twice"));
}

#[test]
fn a_log_that_never_ends_meets_a_limit() {
    let log = fdr_log(5, 1);
    let limits = Limits {
        allowance: 1 << 20,
        total: 3 << 20,
    };
    let endless = spool(&mut log.chain(io::repeat(0)), limits);
    assert!(matches!(endless, Err(InputError::TooLong { .. })));
    let bomb = [zstd(&log), zstd(&[0; 2 << 20])].concat();
    let expanded = spool(&mut &bomb[..], limits);
    assert!(matches!(expanded, Err(InputError::ExpandsTooFar { .. })));
}

#[test]
fn a_large_spool_moves_to_a_file() {
    for (len, is_mapped) in [(0, false), (1000, false), (9_000_000, true)] {
        let mut content = vec![0; len];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let mut spool = Spool::new();
        content
            .chunks(70_001)
            .for_each(|chunk| spool.write_all(chunk).unwrap());
        assert_eq!(spool.len(), len as u64);
        let bytes = spool.finish().unwrap();
        assert_eq!(matches!(bytes, Bytes::Spooled(..)), is_mapped);
        assert!(*bytes == content);
    }
}
