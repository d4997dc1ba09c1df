//! The payloads of our extensions.

use fdr_format::extension::{
    BlockStart, ExtensionError, Frame, Frames, OpenCall, OpenCalls, Sample, SampleKind, SideKind,
    Wait, WaitKind, Wake, WakeKind,
};
use fdr_format::*;
use pretty_assertions::assert_eq;

#[test]
fn extensions_read_back_and_refuse_every_cut() {
    let values = [7u64.to_le_bytes(), 8u64.to_le_bytes()];
    let mut call = OpenCall::new(3, 99);
    (call.arguments, call.untrusted) = (Arguments::packed(&values[..1]), true);
    let listed = [OpenCall::new(1, 5).to_bytes(), call.to_bytes()];
    let open = OpenCalls::new(9, &listed);
    assert_eq!(open.iter().collect::<Vec<_>>(), [OpenCall::new(1, 5), call]);
    let mut start = BlockStart::default();
    (
        start.incarnation,
        start.sequence,
        start.last_tick,
        start.overwritten_events,
    ) = (1, 2, 3, 4);
    (start.gap_before, start.open_calls) = (true, Some(open));
    let mut side_start = BlockStart::default();
    (side_start.tables, side_start.side_span) = (true, Some((5, 6)));
    let frames = [Frame::new(1, 0x10).to_bytes(), Frame::new(0, 2).to_bytes()];
    let mut sample = Sample::default();
    (sample.pid, sample.tid, sample.incarnation, sample.tick) = (1, 2, 3, 4);
    (sample.kind, sample.cut, sample.weight, sample.value) = (SampleKind::Allocation, true, 5, 6);
    (sample.class, sample.frames) = (b"cache", Frames::new(&frames));
    let mut wait = Wait::default();
    (wait.pid, wait.tid, wait.incarnation) = (1, 2, 3);
    (wait.start_tick, wait.end_tick, wait.object, wait.mutex) = (4, 5, 6, 7);
    (wait.kind, wait.holder, wait.timed_out) = (WaitKind::Sync, Some((8, 9)), true);
    (wait.call, wait.target, wait.frames) = (b"fsync", b"/data/log", sample.frames);
    let mut open_wait = Wait::default();
    (open_wait.unfinished, open_wait.cut) = (true, true);
    let mut shared = wait;
    shared.other_holders = &[[10, 0, 0, 0]];
    let mut wake = Wake::default();
    (wake.pid, wake.tid, wake.incarnation, wake.tick) = (1, 2, 3, 4);
    (wake.kind, wake.cut, wake.object) = (WakeKind::Exit, true, 5);
    (wake.call, wake.frames) = (b"exit", sample.frames);
    for extension in [
        Extension::Wait(wait),
        Extension::Wait(shared),
        Extension::Wait(open_wait),
        Extension::Wake(wake),
        Extension::BlockStart(start),
        Extension::BlockStart(side_start),
        Extension::Sample(sample),
        Extension::Module {
            id: 1,
            build_id: b"\x12\x34",
            path: b"/bin/app",
        },
        Extension::CodeName {
            start: Frame::new(1, 0x10),
            size: 2,
            name: b"main",
        },
        Extension::DroppedForRule {
            kind: SideKind::Switch,
        },
        Extension::Lost {
            kind: SideKind::Phase,
            overwritten: 1,
            dropped: 2,
        },
        Extension::UserEvent {
            event_type: None,
            payload: b"FDR\xFF",
        },
        Extension::UserEvent {
            event_type: Some(u16::MAX),
            payload: b"",
        },
        Extension::Unwound { frames: 2 },
        Extension::Dropped {
            events: 5,
            gap: true,
        },
        Extension::WideFunction {
            kind: FunctionKind::Exit,
            id: u32::MAX,
            arguments: Arguments::packed(&values),
        },
        Extension::LogStart {
            tick: 1,
            unix_nanoseconds: 2,
            reason: b"panic",
        },
        Extension::FunctionName {
            id: 1,
            line: 2,
            name: b"main",
            file: b"main.rs",
        },
        Extension::ThreadName {
            pid: 1,
            tid: 2,
            incarnation: 3,
            name: b"worker",
        },
        Extension::EventCost { milliticks: 9 },
        Extension::Trigger {
            pid: 1,
            tid: 2,
            incarnation: 3,
            id: 4,
            cut_short: true,
            start_tick: 5,
            end_tick: 6,
            limit_ticks: 7,
        },
        Extension::MissedTriggers { count: 8 },
        Extension::RecordFilter {
            min_duration_ns: 9,
            only: b"a*",
            skip: b"",
        },
        Extension::FunctionOff {
            id: 7,
            reason: fdr_format::extension::OffReason::Budget,
            from_tick: 9,
            to_tick: u64::MAX,
        },
        Extension::LogEnd {
            overwritten_events: 1,
            dropped_events: 2,
            dropped_names: 3,
        },
    ] {
        let mut payload = Vec::new();
        extension.encode(&mut payload);
        for end in 4..payload.len() {
            assert_eq!(
                Extension::parse(&payload[..end]),
                Some(Err(ExtensionError::Malformed))
            );
        }
        payload.extend(b"a later release's field");
        assert_eq!(Extension::parse(&payload), Some(Ok(extension)));
    }
    assert_eq!(
        Extension::parse(b"FDR\xFF\x01\0\x03\0\x02\0\0\0"),
        Some(Ok(Extension::Unwound { frames: 2 }))
    );
    assert_eq!(
        Extension::parse(b"FDR\xFF\x02\0\x01\0"),
        Some(Err(ExtensionError::Unknown {
            version: 2,
            kind: 1
        }))
    );
    assert_eq!(Extension::parse(b"FDR"), None);
}

#[test]
fn a_stripped_function_is_a_function_name_with_one_more_field() {
    let (id, name, build_id) = (7, &b"app+0x11d0"[..], b"\x12\x34");
    let (line, file) = (0, b"");
    let stripped = Extension::StrippedFunction { id, name, build_id };
    let (mut payload, mut expected) = (Vec::new(), Vec::new());
    stripped.encode(&mut payload);
    Extension::FunctionName {
        id,
        line,
        name,
        file,
    }
    .encode(&mut expected);
    expected.extend(b"\x02\0\0\0\x12\x34");
    assert_eq!(payload, expected);
    assert_eq!(Extension::parse(&payload), Some(Ok(stripped)));
}

#[test]
fn any_payload_that_parses_is_written_so_that_it_reads_back() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut kinds = std::collections::HashSet::new();
    for _ in 0..20_000 {
        let mut payload = vec![b'F', b'D', b'R', 0xFF, 1, 0, random.u8(..32), 0];
        for _ in 0..random.usize(..30) {
            // Lengths and codes are small.
            let word = [0, 0, random.u32(..4), random.u32(..)][random.usize(..4)];
            payload.extend(word.to_le_bytes());
        }
        if let Some(Ok(extension)) = Extension::parse(&payload) {
            let mut written = Vec::new();
            extension.encode(&mut written);
            assert_eq!(Extension::parse(&written), Some(Ok(extension)));
            kinds.insert(payload[6]);
        }
    }
    assert!(kinds.len() >= 20, "{kinds:?}");
}
