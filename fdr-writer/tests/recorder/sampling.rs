//! A program that samples itself.

use std::hint::black_box;
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use fdr_format::{Extension, Header, Record, RecordVisitor, visit_records};
use fdr_writer::sampling::{self, Sample, Sampler, Sampling, Source};
use fdr_writer::{Config, Error};

use crate::{TIMEOUT, record, repeat_until, roomy, take_turn};

const WORK: Duration = Duration::from_millis(150);

fn read(clock: libc::clockid_t) -> Duration {
    // SAFETY: zeros are a valid timespec, and the call writes only that.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn cpu_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn tid() -> u32 {
    // SAFETY: gettid has no arguments and cannot fail.
    unsafe { libc::gettid() as u32 }
}

#[inline(never)]
fn spin_until(is_done: &mut dyn FnMut() -> bool) {
    repeat_until(|| {
        // Short enough not to overshoot under emulation.
        (0..40_000).for_each(|round| _ = black_box(round));
        is_done()
    });
    // A tail call would give up the frame.
    black_box(());
}

/// Uses [`WORK`] of CPU time.
fn spin() {
    let end = cpu_time() + WORK;
    spin_until(&mut || cpu_time() >= end);
}

/// Collects samples until this thread has a new one. On a crowded core, a thread may run long between two.
fn spin_until_sampled(sampler: &Sampler) -> Vec<Sample> {
    let (start, mut samples) = (read(libc::CLOCK_MONOTONIC), Vec::new());
    spin_until(&mut || {
        let new = sampler.collect(Duration::ZERO, usize::MAX);
        assert!(new.is_sorted_by_key(|sample| sample.time));
        samples.extend(new);
        samples.iter().any(|it| it.tid == tid() && it.time > start)
    });
    samples
}

/// Spins between two samples, so that all of [`WORK`] is accounted for.
fn sampled_spin(sampler: &Sampler) -> Vec<Sample> {
    let before = spin_until_sampled(sampler);
    spin();
    [before, spin_until_sampled(sampler)].concat()
}

/// Expects that a thread's samples hold one [`sampled_spin`], and no more than the CPU time that it has `used`.
#[track_caller]
fn assert_spun_once(samples: &[Sample], tid: u32, used: Duration) {
    let is_spin =
        |frame: &&sampling::Frame| frame.name.as_deref() == Some("recorder::sampling::spin_until");
    let mut total = Duration::ZERO;
    for sample in samples.iter().filter(|sample| sample.tid == tid) {
        if let Some(frame) = sample.frames.iter().find(is_spin) {
            assert!(frame.address - (spin_until as *const () as usize) < 1024);
            total += sample.cpu_time;
        }
    }
    let expected = WORK * 3 / 4..used + WORK / 4;
    assert!(expected.contains(&total), "{total:?} of {used:?}");
}

fn enable_collect_and_stop(source: Source) {
    let _turn = take_turn();
    let (before, used_before) = (read(libc::CLOCK_MONOTONIC), cpu_time());
    let sampler = Sampling::new(1000).source(source).start().unwrap();
    let printed = format!("1000 Hz of each thread's CPU time, source {source}");
    assert_eq!(sampler.config().to_string(), printed);
    assert!(matches!(
        Sampling::new(10).start(),
        Err(Error::AlreadyStarted)
    ));

    let samples = sampled_spin(&sampler);
    assert_spun_once(&samples, tid(), cpu_time() - used_before);
    let earlier = samples_in_log();
    spin_until(&mut || samples_in_log() > earlier + 5);
    let span = before..read(libc::CLOCK_MONOTONIC);
    assert!(
        samples
            .iter()
            .all(|it| it.pid == std::process::id() && span.contains(&it.time))
    );

    let shallow = sampler.collect(TIMEOUT, 2);
    assert!(shallow.len() > 5 && shallow[0].time > samples.last().unwrap().time);
    assert!(shallow.iter().all(|it| it.cut && it.frames.len() <= 2));

    sampler.stop();
    let stopped = samples_in_log();
    spin();
    assert_eq!(samples_in_log(), stopped);
}

fn samples_in_log() -> usize {
    struct Count(usize);
    impl RecordVisitor<'_> for Count {
        fn visit(&mut self, _: u64, record: &Record) {
            if let Record::CustomEvent { payload, .. } = record
                && let Extension::Sample(_) = Extension::parse(payload).unwrap().unwrap()
            {
                self.0 += 1;
            }
        }
    }
    let (mut log, mut count) = (Vec::new(), Count(0));
    fdr_writer::snapshot_to(&mut log).unwrap();
    visit_records(&log[Header::SIZE..], 0, 5, &mut count).unwrap();
    count.0
}

#[test]
fn a_program_samples_itself_with_timers() {
    enable_collect_and_stop(Source::Timer);
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_program_samples_itself_with_perf() {
    enable_collect_and_stop(Source::Perf);
}

#[test]
fn a_thread_is_sampled_only_while_it_is_registered() {
    let _turn = take_turn();
    let (step, started) = (Barrier::new(2), OnceLock::new());
    std::thread::scope(|scope| {
        let early = scope.spawn(|| {
            sampling::register_thread().unwrap();
            step.wait();
            let samples = sampled_spin(started.wait());
            sampling::unregister_thread();
            let used = cpu_time();
            spin();
            (samples, tid(), used)
        });
        step.wait();
        let sampler = started.get_or_init(|| Sampling::new(1000).start().unwrap());
        let stranger = scope.spawn(|| {
            spin();
            tid()
        });
        let stranger = stranger.join().unwrap();
        let (mut samples, early, used) = early.join().unwrap();
        sampling::unregister_thread();
        samples.extend(sampler.collect(Duration::ZERO, 64));
        assert_spun_once(&samples, early, used);
        assert!(samples.iter().all(|sample| sample.tid != stranger));

        let (start, timeout) = (Instant::now(), Duration::from_millis(30));
        assert_eq!(sampler.collect(timeout, 64), []);
        assert!(start.elapsed() >= timeout);
    });
}

#[test]
fn a_recording_keeps_the_sampling_that_it_began_with() {
    let _turn = record(roomy().sample(500));
    let sampler = Sampling::new(100).start().unwrap();
    assert_eq!(sampler.config().hz, 500);
    sampler.stop();
    let before = samples_in_log();
    spin_until(&mut || samples_in_log() > before + 5);
}

#[test]
fn a_rate_out_of_range_starts_nothing() {
    let _turn = take_turn();
    let error = Config::new().sample(0).try_start().unwrap_err();
    assert_eq!(
        error.to_string(),
        "the sampling rate is 0, but must be from 1 to 10000"
    );
    assert!(Sampling::new(10_001).start().is_err() && !fdr_writer::is_recording());
}
