//! The queue of waits, on its way into a snapshot and into a stream.

use std::io::{Read, Seek};

use fdr_format::Extension;
use fdr_format::extension::{MAGIC, SideKind, WaitKind, WakeKind};

use super::{NoResolver, Request, Stream, write};
use crate::storage::{self, Storage};
use crate::{LibcCall, Outcome, Owner, Settings, WaitRecord};

const FRAMES: [u64; 2] = [0x10, 0x20];

fn storage() -> Storage {
    let settings = Settings {
        size: 256 << 10,
        waits: true,
        ..Settings::default()
    };
    storage::create(&settings, 1, 0).unwrap()
}

fn add(storage: &Storage, outcome: Outcome, end_tick: u64) {
    let record = WaitRecord {
        owner: Owner {
            pid: 1,
            tid: 2,
            incarnation: 3,
        },
        call: LibcCall::Fdatasync,
        outcome,
        start_tick: 4,
        end_tick,
        object: 5,
        mutex: 6,
        holder: Some((7, 8)),
        target: b"/data/12.log",
        cut: true,
    };
    storage.ring.waits().unwrap().add(&record, &FRAMES);
}

/// Each extension says how long its fields are, so its magic is enough to find it.
fn extensions(log: &[u8]) -> Vec<Extension<'_>> {
    let starts = (0..log.len()).filter(|&at| log[at..].starts_with(&MAGIC));
    starts
        .filter_map(|at| Extension::parse(&log[at..])?.ok())
        .collect()
}

/// The ends of the waits, and how many were overwritten and dropped.
fn counts(log: &[u8]) -> (Vec<u64>, [u64; 2]) {
    let (mut ends, mut lost) = (Vec::new(), [0; 2]);
    for extension in extensions(log) {
        match extension {
            Extension::Wait(wait) => ends.push(wait.end_tick),
            Extension::Lost {
                kind: SideKind::Wait,
                overwritten,
                dropped,
            } => lost = [overwritten, dropped],
            _ => {}
        }
    }
    (ends, lost)
}

fn snapshot(storage: &Storage) -> Vec<u8> {
    let mut log = Vec::new();
    write(&storage.ring, &Request::new("test", &NoResolver), &mut log).unwrap();
    log
}

fn streamed(storage: &Storage, meanwhile: impl FnOnce()) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    storage.ring.begin_stream();
    let stream = Stream::start(
        storage.ring,
        storage.clock,
        &NoResolver,
        file.try_clone().unwrap(),
    );
    meanwhile();
    assert!(stream.unwrap().finish().1.is_none());
    let mut log = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut log).unwrap();
    log
}

#[test]
fn every_field_reaches_a_snapshot_and_a_stream() {
    let storage = storage();
    let stream = streamed(&storage, || {
        add(&storage, Outcome::TimedOut, 9);
        add(&storage, Outcome::Wake(WakeKind::Release), 10);
    });
    for log in [stream, snapshot(&storage)] {
        let mut records = extensions(&log);
        records.retain(|it| it.thread_interval().is_some());
        let [Extension::Wait(wait), Extension::Wake(wake)] = records[..] else {
            panic!("{records:?}");
        };
        assert_eq!((wait.pid, wait.tid, wait.incarnation), (1, 2, 3));
        assert_eq!(
            (wait.start_tick, wait.end_tick, wait.object, wait.mutex),
            (4, 9, 5, 6)
        );
        assert_eq!((wait.kind, wait.holder), (WaitKind::Sync, Some((7, 8))));
        assert_eq!(
            [wait.call, wait.target],
            [&b"fdatasync"[..], b"/data/12.log"]
        );
        assert!(wait.timed_out && wait.cut && !wait.unfinished);
        assert_eq!(
            (wake.tick, wake.kind, wake.object),
            (10, WakeKind::Release, 5)
        );
        for frames in [wait.frames, wake.frames] {
            assert!(frames.iter().map(|frame| frame.address()).eq(FRAMES));
        }
        assert_eq!(counts(&log).1, [0, 0]);
    }
}

#[test]
fn what_the_queue_lost_is_counted() {
    const ADDED: u64 = 30_000;
    let storage = storage();
    (0..ADDED).for_each(|tick| add(&storage, Outcome::Returned, tick));
    storage.ring.waits().unwrap().queue().count_dropped(2);
    for log in [snapshot(&storage), streamed(&storage, || {})] {
        let (ends, [overwritten, dropped]) = counts(&log);
        assert!((1..ADDED).contains(&overwritten));
        assert_eq!((ends, dropped), (Vec::from_iter(overwritten..ADDED), 2));
    }
}

#[test]
fn samples_from_before_a_threads_slot_are_that_threads() {
    use crate::os::ThreadName;
    use crate::settings::{CpuSampling, Source};

    let settings = Settings {
        size: 256 << 10,
        sampling: Some(CpuSampling {
            hz: 100,
            source: Source::Perf,
        }),
        ..Settings::default()
    };
    // The main thread has another name only after an `exec`.
    for (tid, name, is_same) in [(2, b'b', true), (1, b'a', true), (1, b'b', false)] {
        let storage = storage::create(&settings, 1, 0).unwrap();
        let (ring, mut names) = (storage.ring, ([0; 16], ThreadName::default()));
        (names.0[0], names.1.0[0]) = (b'a', name);
        let early = ring.new_incarnation();
        let header = crate::SampleHeader {
            owner: Owner {
                pid: 1,
                tid,
                incarnation: early,
            },
            tick: u64::MAX >> 1,
            weight: 1,
            value: 1,
            kind: fdr_format::extension::SampleKind::Cpu as u16,
            cut: false,
            class: 0,
            thread_name: Some(names.0),
        };
        ring.samples().unwrap().add(&header, FRAMES.into_iter());
        let identity = crate::Identity {
            pid: 1,
            tid,
            namespace: 0,
        };
        ring.claim_slot(identity, &names.1).unwrap();
        let expected = if is_same {
            ring.newest_incarnation()
        } else {
            early
        };
        let log = snapshot(&storage);
        let records = extensions(&log)
            .into_iter()
            .filter_map(|it| it.thread_interval());
        assert_eq!(Vec::from_iter(records.map(|it| it.incarnation)), [expected]);
    }
}

#[test]
fn dropped_waits_are_marked_if_only_a_rule_asked_for_them() {
    for is_asked_for in [false, true] {
        let mut settings = Settings {
            size: 256 << 10,
            waits: is_asked_for,
            rules: vec!["handle>1ms".parse().unwrap()],
            ..Settings::default()
        };
        settings.resolve_waits();
        let storage = storage::create(&settings, 1, 0).unwrap();
        storage.ring.waits().unwrap().queue().count_dropped(2);
        for log in [snapshot(&storage), streamed(&storage, || {})] {
            let is_mark = |it: &Extension<'_>| {
                matches!(
                    it,
                    Extension::DroppedForRule {
                        kind: SideKind::Wait
                    }
                )
            };
            assert_eq!(extensions(&log).iter().any(is_mark), !is_asked_for);
            assert_eq!(counts(&log).1, [0, 2]);
        }
    }
}
