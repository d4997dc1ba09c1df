//! The ring of samples by itself: plainly, and under loom.

use super::*;

fn region(samples: usize, frames: usize) -> Vec<Word> {
    let words = CONTROL_WORDS + samples * (SAMPLE_HEADER_WORDS + frames);
    (0..words).map(|_| Word::new(0)).collect()
}

fn header(tid: u32) -> SampleHeader {
    SampleHeader {
        owner: Owner {
            incarnation: tid.into(),
            pid: 1,
            tid,
        },
        tick: u64::from(tid) * 100,
        weight: 2,
        value: 3,
        kind: 2,
        cut: tid == 2,
        class: 7,
        thread_name: None,
    }
}

fn add(ring: SampleRing, tid: u32, frames: &[u64]) {
    let mut sample = ring.reserve(frames.len());
    frames.iter().for_each(|&frame| sample.push(frame));
    sample.finish(&header(tid));
}

#[cfg(not(loom))]
mod plain {
    use super::*;

    fn copies(ring: SampleRing) -> SampleCopies {
        let mut copies = SampleCopies::default();
        ring.copy(0..ring.end(), u64::MAX, usize::MAX, &mut copies);
        copies
    }

    fn first_frames(copies: &SampleCopies) -> Vec<u64> {
        copies.iter().map(|(_, frames)| frames[0]).collect()
    }

    #[test]
    fn a_ring_of_three_keeps_the_newest_three() {
        let words = region(3, 2);
        let ring = SampleRing::over(&words).unwrap();
        for (address, sum, count) in [(2, 2, 1), (4, 6, 2), (6, 12, 3), (8, 18, 3)] {
            add(ring, 1, &[address, 1000]);
            let firsts = first_frames(&copies(ring));
            assert_eq!((firsts.iter().sum::<u64>(), firsts.len()), (sum, count));
        }
        assert_eq!(ring.finished(), 4);
    }

    #[test]
    fn iteration_filters_by_owner() {
        let words = region(4, 1);
        let ring = SampleRing::over(&words).unwrap();
        for (tid, address) in [(1, 10), (2, 20), (1, 30), (3, 40)] {
            add(ring, tid, &[address]);
        }
        let copies = copies(ring);
        let of = |tid| -> Vec<_> { copies.owned_by(|owner| owner.tid == tid).collect() };
        assert_eq!(of(1), [(header(1), &[10][..]), (header(1), &[30][..])]);
        assert_eq!(of(2), [(header(2), &[20][..])]);
        assert_eq!(of(4), []);
    }

    #[test]
    fn samples_of_any_length_are_kept_as_far_back_as_they_fit() {
        let (words, mut random) = (region(5, 13), fastrand::Rng::with_seed(5));
        let ring = SampleRing::over(&words).unwrap();
        let mut all: Vec<Vec<u64>> = Vec::new();
        for _ in 0..500 {
            let frames: Vec<u64> = (0..random.usize(..=40)).map(|_| random.u64(..)).collect();
            add(ring, 1, &frames);
            all.push(frames);
            let mut used = 0;
            let fit = all.iter().rev().take_while(|frames| {
                used += SAMPLE_HEADER_WORDS + frames.len();
                used <= words.len() - CONTROL_WORDS
            });
            let expected = &all[all.len() - fit.count()..];
            assert!(copies(ring).iter().map(|(_, frames)| frames).eq(expected));
        }
    }

    #[test]
    fn a_writer_that_stalls_for_a_lap_spoils_only_what_it_writes_over() {
        let words = region(3, 1);
        let ring = SampleRing::over(&words).unwrap();
        let mut stalled = ring.reserve(1);
        for address in [2, 4, 6] {
            add(ring, 1, &[address]);
        }
        stalled.push(99);
        assert_eq!(first_frames(&copies(ring)), [2, 4]);
        stalled.finish(&header(2));
        assert_eq!(first_frames(&copies(ring)), [2, 4]);
    }

    #[test]
    fn a_reader_waits_for_an_unfinished_sample_until_it_is_settled() {
        let words = region(4, 1);
        let ring = SampleRing::over(&words).unwrap();
        add(ring, 1, &[2]);
        let _unfinished = ring.reserve(1);
        add(ring, 1, &[6]);
        let mut seen = SampleCopies::default();
        let position = ring.copy(0..ring.end(), 0, usize::MAX, &mut seen);
        assert_eq!(first_frames(&seen), [2]);
        let end = ring.copy(position..ring.end(), position + 1, usize::MAX, &mut seen);
        assert_eq!((first_frames(&seen), end), (vec![2, 6], ring.end()));
    }
}

/// Two writers share room for one sample, so each may write over the other.
#[cfg(loom)]
#[test]
fn a_reader_never_sees_half_a_sample() {
    use std::sync::atomic::AtomicUsize;

    static SEEN: AtomicUsize = AtomicUsize::new(0);
    const WRITERS: [&[&[u32]]; 2] = [&[&[1, 2]], &[&[1], &[2]]];
    for writers in WRITERS {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(2);
        model.check(move || {
            let words = std::sync::Arc::new(region(1, 1));
            let spawn = |tids: &&'static [u32]| {
                let (words, tids) = (words.clone(), *tids);
                loom::thread::spawn(move || {
                    for &tid in tids {
                        add(SampleRing::over(&words).unwrap(), tid, &[tid.into()]);
                    }
                })
            };
            let threads: Vec<_> = writers.iter().map(spawn).collect();
            let mut copies = SampleCopies::default();
            let ring = SampleRing::over(&words).unwrap();
            let end = ring.end();
            ring.copy(end.saturating_sub(9)..end, 0, usize::MAX, &mut copies);
            for (found, frames) in copies.iter() {
                let tid = found.owner.tid;
                assert_eq!((found, frames), (header(tid), &[u64::from(tid)][..]));
                SEEN.fetch_add(1, Relaxed);
            }
            threads.into_iter().for_each(|it| it.join().unwrap());
        });
    }
    assert!(SEEN.load(Relaxed) > 0);
}
