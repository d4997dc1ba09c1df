//! The logs in `testdata/formats` together hold all that can be written.

use std::collections::BTreeSet;
use std::fs;

use fdr_format::extension::{ExtensionError, MAGIC, VERSION};
use fdr_format::{Extension, Header, Record};
use fdr_indexer::{Log, OffReason, PhaseKind, RawRecord, SampleKind};
use pretty_assertions::assert_eq;

fn logs() -> impl Iterator<Item = Log> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/formats"));
    entries.unwrap().filter_map(|entry| {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        (name != "README.md" && !name.contains(".ring")).then(|| Log::open(&path).unwrap())
    })
}

#[test]
fn every_version_and_every_kind_of_extension_has_a_sample() {
    let (mut headers, mut heads, mut kinds) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for log in logs() {
        headers.insert(log.header().to_bytes()[..4].to_vec());
        for (_, record) in log.records() {
            if let RawRecord::Fdr(Record::CustomEvent { payload, .. }) = record {
                heads.extend(payload.get(..8).map(<[u8]>::to_vec));
                if let Some(Ok(Extension::FunctionOff { reason, .. })) = Extension::parse(payload) {
                    kinds.insert(format!("{reason:?} off"));
                }
            }
        }
        kinds.extend(log.samples().map(|sample| format!("{:?}", sample.kind)));
        kinds.extend(log.phases().map(|phase| format!("{:?} phase", phase.kind)));
    }

    // The parsers are asked what they know, so that nothing new can be forgotten here.
    let mut missing = Vec::new();
    for code in 0..=u16::from(u8::MAX) {
        for header in [Header::fdr(code, 1, 4096), Header::basic(code, 1)] {
            let bytes = header.to_bytes();
            if Header::parse(&bytes).is_ok() && !headers.contains(&bytes[..4]) {
                missing.push(format!("{:?} version {code}", header.mode));
            }
        }
        let head = [&MAGIC[..], &VERSION.to_le_bytes(), &code.to_le_bytes()].concat();
        let is_unknown = matches!(
            Extension::parse(&head),
            Some(Err(ExtensionError::Unknown { .. }))
        );
        if !is_unknown && !heads.contains(&head) {
            missing.push(format!("extension {code}"));
        }
        let reason =
            Some(OffReason::from_code(code.into())).filter(|&reason| reason != OffReason::Unknown);
        let known = [
            SampleKind::from_code(code).map(|kind| format!("{kind:?}")),
            PhaseKind::from_code(code).map(|kind| format!("{kind:?} phase")),
            reason.map(|reason| format!("{reason:?} off")),
        ];
        missing.extend(
            known
                .into_iter()
                .flatten()
                .filter(|kind| !kinds.contains(kind)),
        );
    }
    assert_eq!(missing, [""; 0], "add a log to testdata/formats");
}

#[test]
fn stripped_functions_have_their_modules_build_id() {
    let log = logs()
        .find(|log| log.name().ends_with("stripped-v1.fdr"))
        .unwrap();
    let found = log
        .symbols()
        .iter()
        .map(|(_, it)| (it.name(), it.build_id()));
    let build_id = &b"\xab\xcd\xef\x01\x23"[..];
    let expected = ["bare+0x1070", "bare+0x1190", "bare+0x1220"].map(|name| (name, build_id));
    assert_eq!(Vec::from_iter(found), expected);
}
