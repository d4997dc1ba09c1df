//! Tests of opening and transcoding, and what they share.

mod basic;
mod identify;
mod stream;
mod yaml;

use fdr_format::{BlockVerifier, EventTime, Extension, FunctionKind, Header, LogBuilder, Record};

use super::Source;
use crate::WarningKind;

fn open(content: impl Into<Vec<u8>>) -> Source {
    Source::from_bytes(content.into()).unwrap()
}

fn error_text(content: impl Into<Vec<u8>>) -> String {
    Source::from_bytes(content.into()).unwrap_err().to_string()
}

fn warning_kinds(source: &Source) -> Vec<WarningKind> {
    source.warnings.iter().map(|warning| warning.kind).collect()
}

/// An FDR log of two blocks, with `calls` calls of random length in each.
fn fdr_log(version: u16, calls: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut builder = LogBuilder::new(Header::fdr(version, 1000, 128 + 16 * calls));
    for tid in [1, 2] {
        builder.begin_block(1, tid, 100);
        for _ in 0..calls {
            builder.enter(1, random.u32(..)).exit(1, random.u32(..));
        }
    }
    builder.finish()
}

/// The transcoded events, block by block, as `pid/tid@cpu tick what`. Checks the blocks on the way.
fn events(source: &Source) -> Vec<String> {
    let transcoded = source.transcoded.as_ref().unwrap();
    let header = Header::parse(&transcoded.bytes).unwrap();
    assert_eq!(
        (header.version, header.ticks_per_second),
        (5, source.header.ticks_per_second)
    );
    let mut rest = &transcoded.bytes[Header::SIZE..];
    let mut verifier = BlockVerifier::new(5);
    fdr_format::visit_records(rest, 0, 5, &mut verifier).unwrap();
    assert!(verifier.finish().is_empty());

    let mut events: Vec<String> = Vec::new();
    let mut sequences = std::collections::HashMap::new();
    let (mut process, mut thread, mut core, mut now) = (0, 0, 0, 0);
    while !rest.is_empty() {
        let record = Record::parse(rest, 0, 5).unwrap();
        rest = &rest[record.size()..];
        let mut what = None;
        match record {
            Record::NewBuffer { tid } => thread = tid,
            Record::Pid { pid } => process = pid,
            Record::NewCpu { cpu, tick } => (core, now) = (cpu, tick),
            Record::TscWrap { tick } => now = tick,
            Record::Function(function) => {
                now += u64::from(function.delta);
                what = Some(call(function.kind, function.id));
            }
            Record::CallArgument { value } => *events.last_mut().unwrap() += &format!(" {value}"),
            Record::TypedEvent {
                delta,
                event_type,
                payload,
            } => {
                now += delta as u64;
                what = Some(format!("typed {event_type} {}", payload.escape_ascii()));
            }
            Record::CustomEvent {
                time: EventTime::Delta(delta),
                payload,
            } => {
                now += delta as u64;
                what = match Extension::parse(payload) {
                    Some(Ok(Extension::BlockStart(start))) => {
                        let next = sequences.entry((process, thread)).or_insert(0..);
                        assert_eq!(Some(start.sequence), next.next());
                        start.gap_before.then(|| "gap".into())
                    }
                    Some(Ok(Extension::WideFunction { kind, id, .. })) => Some(call(kind, id)),
                    _ => Some(format!("custom {}", payload.escape_ascii())),
                };
            }
            _ => {}
        }
        events.extend(what.map(|what| format!("{process}/{thread}@{core} {now} {what}")));
    }
    let blocks: u64 = sequences.values().map(|next| next.start).sum();
    assert_eq!(blocks, transcoded.origins.len() as u64);
    events
}

fn call(kind: FunctionKind, id: u32) -> String {
    format!("{kind:?} {id}")
}
