//! The header, and XRay's own records.

use fdr_format::*;
use pretty_assertions::assert_eq;

/// A metadata record with garbage for padding, as LLVM writes them.
fn metadata(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = [&[kind << 1 | 1][..], &fields.concat()].concat();
    bytes.resize(16, 0xAA);
    bytes
}

#[test]
fn header_ignores_garbage_flags_and_refuses_unknown_versions() {
    let mut bytes = [0xEE; 32];
    bytes[..16].copy_from_slice(b"\x05\0\x01\0\xFD\xFF\xFF\xFF\x00\xCA\x9A\x3B\0\0\0\0");
    bytes[16..24].copy_from_slice(&4096u64.to_le_bytes());
    let mut expected = Header::fdr(5, 1_000_000_000, 4096);
    expected.nonstop_tsc = false;
    assert_eq!(Header::parse(&bytes), Ok(expected));
    assert_eq!(Header::parse(&expected.to_bytes()), Ok(expected));
    assert_eq!(
        Header::parse(&bytes[..31]),
        Err(ParseError::Cut { offset: 0 })
    );
    bytes[2] = 0;
    assert_eq!(
        Header::parse(&bytes),
        Err(ParseError::UnsupportedVersion {
            version: 5,
            newest: 3
        })
    );
    bytes[2] = 2;
    assert_eq!(
        Header::parse(&bytes),
        Err(ParseError::UnknownMode { mode: 2 })
    );
}

#[test]
fn every_record_parses_from_its_fields_and_encodes_back() {
    let (two, four, eight) = (
        &7u16.to_le_bytes()[..],
        &9u32.to_le_bytes()[..],
        &(1u64 << 40).to_le_bytes()[..],
    );
    let size = &2u32.to_le_bytes()[..];
    let event = |kind, fields: &[&[u8]]| [metadata(kind, fields), b"hi".to_vec()].concat();
    let custom = |time| Record::CustomEvent {
        time,
        payload: b"hi",
    };
    let tail = FunctionRecord {
        kind: FunctionKind::TailExit,
        id: 0x0ABC_DEF1,
        delta: 5,
    };
    let cases = [
        (1, metadata(0, &[four]), Record::NewBuffer { tid: 9 }),
        (1, metadata(1, &[]), Record::EndOfBuffer),
        (
            1,
            metadata(2, &[two, eight]),
            Record::NewCpu {
                cpu: 7,
                tick: 1 << 40,
            },
        ),
        (1, metadata(3, &[eight]), Record::TscWrap { tick: 1 << 40 }),
        (
            1,
            metadata(4, &[eight, four]),
            Record::Wallclock(Wallclock {
                seconds: 1 << 40,
                microseconds: 9,
            }),
        ),
        (
            3,
            event(5, &[size, eight]),
            custom(EventTime::Absolute {
                tick: 1 << 40,
                cpu: None,
            }),
        ),
        (
            4,
            event(5, &[size, eight, two]),
            custom(EventTime::Absolute {
                tick: 1 << 40,
                cpu: Some(7),
            }),
        ),
        (5, event(5, &[size, four]), custom(EventTime::Delta(9))),
        (
            1,
            metadata(6, &[eight]),
            Record::CallArgument { value: 1 << 40 },
        ),
        (
            2,
            metadata(7, &[eight]),
            Record::BufferExtents { size: 1 << 40 },
        ),
        (
            5,
            event(8, &[size, four, two]),
            Record::TypedEvent {
                delta: 9,
                event_type: 7,
                payload: b"hi",
            },
        ),
        (3, metadata(9, &[four]), Record::Pid { pid: 9 }),
        (
            1,
            b"\x14\xEF\xCD\xAB\x05\0\0\0".to_vec(),
            Record::Function(tail),
        ),
    ];
    for (version, bytes, record) in cases {
        assert_eq!(Record::parse(&bytes, 0, version), Ok(record));
        assert_eq!(record.size(), bytes.len());
        for end in 0..bytes.len() {
            assert_eq!(
                Record::parse(&bytes[..end], 40, version),
                Err(ParseError::Cut { offset: 40 })
            );
        }
        let mut encoded = Vec::new();
        record.encode(&mut encoded);
        assert_eq!(Record::parse(&encoded, 0, version), Ok(record));
    }
}

#[test]
fn bad_records_name_their_fault() {
    let offset = 64;
    let parse = |bytes: &[u8], version| Record::parse(bytes, offset, version).unwrap_err();
    assert_eq!(
        parse(&metadata(9, &[]), 2),
        ParseError::KindNotInVersion {
            offset,
            kind: 9,
            version: 2
        }
    );
    assert_eq!(
        parse(&metadata(1, &[]), 2),
        ParseError::KindNotInVersion {
            offset,
            kind: 1,
            version: 2
        }
    );
    assert_eq!(
        parse(&metadata(10, &[]), 5),
        ParseError::UnknownKind { offset, kind: 10 }
    );
    assert_eq!(
        parse(&metadata(5, &[&[0xFF; 4]]), 5),
        ParseError::NegativeSize { offset, size: -1 }
    );
    assert_eq!(
        parse(&[0x18; 8], 5),
        ParseError::UnknownKind { offset, kind: 4 }
    );
    assert_eq!(parse(&[0; 8], 5), ParseError::Zeros { offset });
}

#[test]
fn basic_records_have_a_pid_from_version_3() {
    let function = b"\0\0\x11\x02\x05\0\0\x10\x09\0\0\0\0\0\0\x01\x07\0\0\0\x08\0\0\0garbage!";
    let argument = b"\x01\0..\x05\0\0\0\x07\0\0\0\x08\0\0\0\x2A\0\0\0\0\0\0\0garbage!";
    for (version, pid) in [(1, 0), (2, 0), (3, 8)] {
        let kind = FunctionKind::TailExit;
        let records = [
            (
                function,
                BasicRecord::Function {
                    kind,
                    id: 0x1000_0005,
                    cpu: 17,
                    tick: 1 << 56 | 9,
                    tid: 7,
                    pid,
                },
            ),
            (
                argument,
                BasicRecord::Argument {
                    id: 5,
                    tid: 7,
                    pid,
                    value: 42,
                },
            ),
        ];
        for (bytes, record) in records {
            assert_eq!(BasicRecord::parse(bytes, 0, version), Ok(record));
            assert_eq!(
                BasicRecord::parse(&record.to_bytes(), 0, version),
                Ok(record)
            );
        }
    }
}

#[test]
fn the_run_decoder_equals_the_nom_parser() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut bytes = Vec::new();
        for _ in 0..random.usize(..80) {
            let word = match random.u8(..100) {
                0 => 0,
                1 | 2 => random.u64(..),
                3..10 => 1 << random.u32(4..64),
                _ => random.u64(..) & !0b1001,
            };
            bytes.extend(word.to_le_bytes());
        }
        bytes.truncate(bytes.len().saturating_sub(random.usize(..8)));
        let expected: Vec<_> = (0..)
            .map_while(|i| match Record::parse(&bytes[i * 8..], 0, 5) {
                Ok(Record::Function(record)) => Some((record, record.kind.is_entry())),
                _ => None,
            })
            .collect();
        let (run, ticks) = FunctionRun::scan_with_ticks(&bytes);
        assert_eq!(ticks, run.ticks());
        assert_eq!(
            run.iter()
                .map(|word| {
                    let (kind, id, delta) = (word.kind(), word.id(), word.delta());
                    (FunctionRecord { kind, id, delta }, word.is_entry())
                })
                .collect::<Vec<_>>(),
            expected
        );
        assert_eq!(
            run.ticks(),
            expected
                .iter()
                .map(|(record, _)| u64::from(record.delta))
                .sum::<u64>()
        );
    }
}
