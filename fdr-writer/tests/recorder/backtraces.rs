//! `backtrace()`, in the recorder's own process.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::hint::black_box;

use fdr_format::extension::{Frame, SampleKind};
use fdr_format::{Extension, Header, Record, RecordVisitor, visit_records};
use fdr_supervisor::RingFile;

use crate::*;

#[derive(Default)]
struct Stacks {
    /// Each one's tick, whether it is cut, and its frames.
    samples: Vec<(u64, bool, Vec<Frame>)>,
    names: Vec<(Frame, u64, String)>,
    lost: u64,
}

impl RecordVisitor<'_> for Stacks {
    fn visit(&mut self, _: u64, record: &Record) {
        let Record::CustomEvent { payload, .. } = record else {
            return;
        };
        match Extension::parse(payload).unwrap().unwrap() {
            Extension::Sample(sample) if sample.kind == SampleKind::Backtrace => {
                let frames = sample.frames.iter().collect();
                self.samples.push((sample.tick, sample.cut, frames));
            }
            Extension::CodeName { start, size, name } => {
                self.names
                    .push((start, size, String::from_utf8_lossy(name).into()));
            }
            Extension::Lost {
                overwritten,
                dropped,
                ..
            } => self.lost += overwritten + dropped,
            _ => {}
        }
    }
}

impl Stacks {
    fn parse(log: &[u8]) -> Self {
        let mut stacks = Self::default();
        visit_records(&log[Header::SIZE..], 0, 5, &mut stacks).unwrap();
        stacks
    }

    fn snapshot() -> Self {
        let mut log = Vec::new();
        fdr_writer::snapshot_to(&mut log).unwrap();
        Self::parse(&log)
    }

    fn is_in(&self, frame: Frame, function: &str) -> bool {
        self.names.iter().any(|(start, size, name)| {
            let offset = frame.address().wrapping_sub(start.address());
            start.module() == frame.module() && offset < *size && name.contains(function)
        })
    }
}

#[inline(never)]
fn descend(levels: usize) {
    match levels {
        1 => fdr_writer::backtrace(),
        _ => descend(black_box(levels - 1)),
    }
    black_box(());
}

#[test]
fn a_backtrace_begins_in_its_caller_and_has_the_recordings_clock() {
    let _turn = record(scripted(roomy()).stack_depth(4096));
    on_thread(|| {
        for levels in [1, 3000] {
            TICK.set(levels);
            descend(levels as usize);
        }
    });
    fdr_writer::stop();
    descend(1);
    let stacks = Stacks::snapshot();
    let found = stacks.samples.iter().map(|(tick, cut, frames)| {
        let own = frames.iter().take_while(|&&it| stacks.is_in(it, "descend"));
        (*tick, *cut, own.count())
    });
    assert_eq!(
        found.collect::<Vec<_>>(),
        [(1, false, 1), (3000, false, 3000)]
    );
}

#[test]
fn the_default_room_holds_fifty_thousand_stacks_of_twenty_frames() {
    let _turn = record(roomy().stack_depth(20));
    (0..50_000).for_each(|_| descend(20));
    let stacks = Stacks::snapshot();
    assert_eq!((stacks.samples.len(), stacks.lost), (50_000, 0));
}

#[test]
fn a_snapshot_amid_writers_has_only_whole_samples() {
    let _turn = record(roomy().samples_size(16 << 10).stack_depth(10));
    std::thread::scope(|scope| {
        let writers = [0; 3].map(|_| scope.spawn(|| (0..20_000).for_each(|_| descend(10))));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let stacks = Stacks::snapshot();
            for (_, cut, frames) in &stacks.samples {
                assert!(*cut && frames.len() == 10);
                assert!(frames.iter().all(|&frame| stacks.is_in(frame, "descend")));
            }
        }
    });
    let stacks = Stacks::snapshot();
    assert_eq!(stacks.samples.len() as u64 + stacks.lost, 60_000);
}

#[test]
fn settings_out_of_range_are_refused() {
    let _turn = take_turn();
    let refusal = |config: Config| config.try_start().unwrap_err().to_string();
    assert_eq!(
        refusal(roomy().stack_depth(0)),
        "the depth of stacks is 0, but must be from 1 to 4096"
    );
    assert!(refusal(roomy().samples_size(0)).starts_with("the size for samples is 0"));
}

#[test]
fn a_ring_with_any_word_damaged_gives_no_wrong_sample() {
    let folder = tempfile::tempdir().unwrap();
    let (ring, copy) = (folder.path().join("ring"), folder.path().join("copy"));
    let config = tiny(2).names_size(1024).samples_size(256).stack_depth(2);
    let _turn = record(config.ring_file(&ring));
    (0..5).for_each(|_| descend(2));
    let sound = Stacks::snapshot().samples;
    let bytes = std::fs::read(&ring).unwrap();
    let (words, mut kept) = (bytes.as_chunks::<8>().0, 0);
    for index in (0..words.len()).filter(|&index| words[index] != [0; 8]) {
        for value in [1, u64::MAX] {
            let mut damaged = words.to_vec();
            damaged[index] = value.to_le_bytes();
            std::fs::write(&copy, damaged.as_flattened()).unwrap();
            let mut log = Vec::new();
            if RingFile::open(&copy)
                .and_then(|it| it.snapshot_to("recover", &mut log))
                .is_ok()
            {
                let samples = Stacks::parse(&log).samples;
                assert!(samples.iter().all(|sample| sound.contains(sample)));
                kept += samples.len();
            }
        }
    }
    assert!(kept > 100);
}
