//! Tells from its first bytes what a file is.

use fdr_format::{Header, Mode, ParseError, Record, RecordKind};
use fdr_input::{Compression, YamlKind};

use crate::diagnostics::InputError;

/// How many bytes [`identify`] looks at.
pub(super) const START_LEN: usize = 256 << 10;

/// The kind of log that a file holds.
pub(super) enum Detected {
    Fdr(Header),
    FdrWithoutHeader { version: u16 },
    Basic(Header),
    Yaml,
}

const PASS_A_LOG: &str = "pass an FDR, basic-mode or YAML log";
const PASS_THE_ORIGINAL: &str = "pass the log that it was made from";
const PASS_AS_MAP: &str = "pass it with -m, beside a log";
const UNPACK: &str = "unpack it first: fdr itself undoes only one layer of gzip or zstd";

/// Files that people mistake for logs: where their magic lies, the magic, what they are, and what to try.
#[rustfmt::skip]
const OTHER_FILES: &[(usize, &[u8], &str, &str)] = &[
    (0, b"forpyarx", "an xray-profiling file", "record with xray_mode=xray-fdr or xray-basic"),
    (0, b"FDR\xffRING", "an fdr ring file", "make a log from it with `fdr recover`"),
    (0, b"\x7fELF", "an ELF binary", PASS_AS_MAP),
    (0, b"PERFILE2", "a perf.data file", "read it with `perf report`"),
    (0, b"Ftrace!\0", "a uftrace recording", "read it with `uftrace report`"),
    (0, b"PAR1", "a Parquet file", PASS_THE_ORIGINAL),
    (0, b"PK\x03\x04", "a zip archive", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"!<arch>\n", "an ar archive", UNPACK),
    (0, b"\xfd7zXZ\0", "xz data", UNPACK),
    (0, b"\x04\x22\x4d\x18", "lz4 data", UNPACK),
    (0, b"BZh", "bzip2 data", UNPACK),
    (257, b"ustar\0", "a tar archive", UNPACK),
    (257, b"ustar  \0", "a tar archive", UNPACK),
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the log with `git lfs pull`"),
];

/// Identifies decompressed content, of which the first [`START_LEN`] bytes are enough.
pub(super) fn identify(content: &[u8]) -> Result<Detected, InputError> {
    let start = &content[..content.len().min(START_LEN)];
    let not_a_log = |found, advice| Err(InputError::NotALog { found, advice });
    if start.is_empty() {
        return Err(InputError::Empty);
    }
    let first_block = start.get(Header::SIZE..).and_then(block_version);
    match (Header::parse(start), first_block) {
        (Ok(header), _) if header.mode == Mode::Fdr => return Ok(Detected::Fdr(header)),
        (Ok(header), None) => return Ok(Detected::Basic(header)),
        // Version 0 is a zeroed header, and a large one garbage.
        (Err(ParseError::UnsupportedVersion { version, newest }), _)
            if (1..=MAX_LIKELY_VERSION).contains(&version) =>
        {
            return Err(InputError::UnsupportedVersion { version, newest });
        }
        _ => {}
    }
    for &(at, magic, found, advice) in OTHER_FILES {
        if start.get(at..).is_some_and(|rest| rest.starts_with(magic)) {
            return not_a_log(found, advice);
        }
    }
    if Compression::detect(start).is_some() {
        return not_a_log("data that was compressed twice", UNPACK);
    }
    if let Some(version) = first_block.or_else(|| later_block_version(start)) {
        return Ok(Detected::FdrWithoutHeader { version });
    }
    match YamlKind::detect(start) {
        YamlKind::Log => Ok(Detected::Yaml),
        YamlKind::Map => not_a_log("a YAML instrumentation map", PASS_AS_MAP),
        YamlKind::Json => not_a_log("JSON", PASS_THE_ORIGINAL),
        YamlKind::Blank | YamlKind::OtherText => not_a_log(
            "text",
            "a YAML log starts with `header:` and goes on with `records:`",
        ),
        YamlKind::NotText if start.len() < Header::SIZE => Err(InputError::TooShort {
            len: start.len() as u64,
        }),
        YamlKind::NotText if start.iter().all(|&byte| byte == 0) => not_a_log(
            "a run of zeros",
            "check that the log was written and copied whole",
        ),
        YamlKind::NotText => not_a_log("binary data of an unknown kind", PASS_A_LOG),
    }
}

/// A header that names a later version than this is taken for something else.
const MAX_LIKELY_VERSION: u16 = 99;

/// The newest version whose preamble `bytes` starts with. Versions 3 to 5 have the same.
fn block_version(bytes: &[u8]) -> Option<u16> {
    let (records, _) = bytes.as_chunks::<{ Record::METADATA_SIZE }>();
    [5, 2, 1].into_iter().find(|&version| {
        let tags = RecordKind::preamble(version).iter().map(|kind| kind.tag());
        let found = records.iter().take(tags.len()).map(|record| record[0]);
        found.eq(tags)
    })
}

/// Looks beyond damage that reaches past the header. Version 1's three records could be chance.
fn later_block_version(start: &[u8]) -> Option<u16> {
    memchr::memchr_iter(RecordKind::BufferExtents.tag(), start)
        .filter(|&at| at >= Header::SIZE)
        .find_map(|at| block_version(&start[at..]))
}

/// A header for a log that has lost its own. The tick rate is 0, for unknown, and so is the capacity, except
/// in version 1, where nothing else says how long a block is.
pub(super) fn substitute_header(log: &[u8], version: u16) -> Header {
    let blocks = &log[Header::SIZE..];
    let second_block = || {
        memchr::memchr_iter(RecordKind::NewBuffer.tag(), blocks)
            .find(|&at| at > 0 && block_version(&blocks[at..]) == Some(1))
    };
    let capacity = match version {
        1 => second_block().unwrap_or(blocks.len()),
        _ => 0,
    };
    Header::fdr(version, 0, capacity as u64)
}
