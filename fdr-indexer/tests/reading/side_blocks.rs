//! Samples beside the calls: what cuts and damage leave of them.

use std::time::Duration;

use fdr_format::extension::{Frame, Frames, Sample};
use fdr_format::{Extension, Header, Preamble, SideWriter};
use fdr_indexer::{Filter, Log};
use pretty_assertions::assert_eq;

use crate::support::*;

/// Thread 1 calls function 7 from tick 100 to 200. Each sample is a tid and a tick.
fn log_bytes(samples: &[(u32, u64)]) -> Vec<u8> {
    let mut bytes = Header::fdr(5, 1_000_000_000, 1 << 16).to_bytes().to_vec();
    bytes.extend(with(block_listing(0, 100, 0, &[]), &[(100, 7), (200, -7)]).finish());
    let mut side = SideWriter::new(&Preamble {
        pid: 1,
        tid: 1,
        tick: 200,
        ..Preamble::default()
    });
    let frames = [Frame::new(1, 0x40).to_bytes()];
    for &(tid, tick) in samples {
        let mut sample = Sample::default();
        (sample.pid, sample.tid, sample.tick) = (1, tid, tick);
        sample.frames = Frames::new(&frames);
        side.add(&Extension::Sample(sample), &mut bytes);
    }
    side.finish(&mut bytes);
    bytes
}

fn samples(log: &Log) -> Vec<(u32, u64)> {
    log.samples()
        .map(|sample| (sample.tid, sample.tick))
        .collect()
}

#[test]
fn cuts_keep_the_same_samples_before_and_after_rewriting() {
    let all = [(1, 50), (2, 120), (1, 150), (1, 200), (1, 201)];
    let bytes = log_bytes(&all);
    assert_eq!(open(&bytes).clock().start_tick(), 50);
    let check = |change: fn(&mut Filter), expected: &[(u32, u64)]| {
        let mut filter = Filter::default();
        change(&mut filter);
        let log = open(&bytes).cut(&filter).unwrap();
        assert_eq!(samples(&log), expected);
        assert_eq!(samples(&rewritten(&log)), expected);
    };
    check(|_| {}, &all);
    check(|filter| filter.threads = vec![2], &[(2, 120)]);
    check(|filter| filter.functions = vec![7], &all[2..4]);
    check(
        |filter| filter.from = Some(Duration::from_nanos(100)),
        &all[2..],
    );
    check(
        |filter| filter.to = Some(Duration::from_nanos(70)),
        &all[..2],
    );
    check(|filter| filter.from = Some(Duration::from_secs(1)), &[]);
}

#[test]
fn side_blocks_leave_the_calls_alone() {
    let many: Vec<_> = (0..3000).map(|tick| (2, tick)).collect();
    let log = open(&log_bytes(&many));
    assert_eq!(samples(&log), many);
    assert_eq!(call_times(&log), call_times(&open(&log_bytes(&[]))));
    assert_eq!((log.threads().len(), warning_kinds(&log)), (1, vec![]));
}

#[test]
fn a_log_cut_among_its_samples_gives_the_whole_ones_and_a_warning() {
    let all = [(1, 110), (1, 120), (1, 130)];
    let bytes = log_bytes(&all);
    let size = bytes.len() - log_bytes(&all[..2]).len();
    for missing in 1..2 * size {
        let log = open(&bytes[..bytes.len() - missing]);
        assert_eq!(
            samples(&log),
            all[..all.len() - missing.div_ceil(size)],
            "{missing}"
        );
        assert_ne!(warning_kinds(&log), [], "{missing}");
    }
}
