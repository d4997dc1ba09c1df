//! One thread's calls, events and times.

use std::time::{Duration, Instant};

use fdr_writer::{Config, Error, event, scope};
use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

#[test]
fn ticks_survive_long_pauses_and_steps_back() {
    let _turn = record(scripted(roomy()));
    let ticks = [5, 6, (1 << 31) + 5, (1 << 32) + 5, 1 << 60, 3];
    for pair in ticks.chunks(2) {
        TICK.set(pair[0]);
        let _call = scope!("call");
        TICK.set(pair[1]);
    }
    let logged: Vec<_> = Log::snapshot().items().map(|(tick, _)| *tick).collect();
    assert_eq!(logged, ticks);
}

#[test]
fn the_measured_rate_agrees_with_the_system_clock_and_the_wallclock_records() {
    let _turn = record(tiny(8));
    leaf();
    let outside = Instant::now();
    let sleep = scope!("sleep");
    let inside = Instant::now();
    // The rate is measured over this time too, so a delay between two readings of the clocks matters little.
    std::thread::sleep(Duration::from_millis(500));
    let at_least = inside.elapsed().as_secs_f64();
    drop(sleep);
    let at_most = outside.elapsed().as_secs_f64();
    (0..50).for_each(|_| leaf());

    let log = Log::snapshot();
    let seconds = |from: u64, to: u64| (to - from) as f64 / log.ticks_per_second as f64;
    let (first, second) = (&log.blocks[0], &log.blocks[1]);
    let slept = seconds(first.items[2].0, first.items[3].0);
    assert!(
        (at_least * 0.999..at_most * 1.001).contains(&slept),
        "{slept}"
    );
    let wallclock = (second.wallclock_microseconds - first.wallclock_microseconds) as f64 / 1e6;
    assert!((wallclock - seconds(first.tick, second.tick)).abs() < 2e-6);
}

#[test]
fn any_payload_reads_back_unchanged() {
    let _turn = record(roomy());
    for payload in [&b""[..], b"a", b"12345678", b"123456789", b"FDR\xff\x01\0"] {
        event(payload);
    }
    assert_eq!(
        Log::snapshot().story(),
        r"'' 'a' '12345678' '123456789' 'FDR\xff\x01\x00'"
    );
}

#[test]
fn a_panic_records_exits() {
    let _turn = record(roomy());
    let panicking = || {
        let _first = scope!("outer");
        let _second = scope!("inner");
        std::panic::resume_unwind(Box::new(()));
    };
    std::panic::catch_unwind(panicking).unwrap_err();
    assert_eq!(Log::snapshot().story(), "+outer +inner -inner -outer");
}

#[test]
fn forgotten_and_misordered_scopes_are_unwound() {
    let _turn = record(roomy());
    let open = || scope!("same");
    let outer = scope!("outer");
    std::mem::forget(scope!("forgotten"));
    let stale = open();
    drop(outer);
    let (first, second, third) = (open(), open(), open());
    drop(stale);
    leaf();
    drop((third, second, first));
    assert_eq!(
        Log::snapshot().story(),
        "+outer +forgotten +same unwound:2 -outer +same +same +same +leaf -leaf -same -same -same"
    );
}

#[test]
fn calls_from_before_the_start_have_no_exit_and_those_after_the_stop_no_record() {
    let _turn = take_turn();
    let unrecorded = scope!("unrecorded");
    roomy().try_start().unwrap();
    let earlier = scope!("earlier");
    assert!(matches!(roomy().try_start(), Err(Error::AlreadyStarted)));
    fdr_writer::stop();
    roomy().try_start().unwrap();
    let open = scope!("open");
    drop((earlier, unrecorded));
    fdr_writer::stop();
    leaf();
    drop(open);
    assert_eq!(Log::snapshot().story(), "+open");
}

#[test]
fn a_block_lists_the_outermost_open_calls_and_the_true_depth() {
    let _turn = record(scripted(tiny(2)));
    let _open: Vec<_> = (0..7u64)
        .map(|level| {
            TICK.set(100 + level);
            scope!("level", arg = level)
        })
        .collect();
    (0..200).for_each(|_| leaf());
    let block = &Log::snapshot().blocks[0];
    let listed: Vec<_> = block
        .open
        .iter()
        .map(|&(_, start, argument)| (start, argument.unwrap()))
        .collect();
    assert_eq!(listed, [(100, 0), (101, 1), (102, 2), (103, 3), (104, 4)]);
    assert!(matches!(block.depth, 7 | 8));
}

#[test]
fn settings_out_of_range_say_what_is_allowed() {
    let _turn = take_turn();
    let message = |config: Config| config.try_start().unwrap_err().to_string();
    assert_eq!(
        message(Config::new().size(100)),
        "the ring's size is 100, but must be from 8192 to 4294967296"
    );
    assert_eq!(
        message(roomy().buffer_size(0)),
        "the buffer size is 0, but must be from 512 to 16777216"
    );
    assert!(!fdr_writer::is_recording());
}

#[test]
fn a_failed_snapshot_leaves_no_file_and_a_good_one_follows_links() {
    let _turn = record(roomy());
    leaf();
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    fdr_writer::snapshot(folder.path().join("missing/")).unwrap_err();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    std::fs::write(&real, "old").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    fdr_writer::snapshot(&link).unwrap();
    assert_eq!(
        Log::parse(&std::fs::read(real).unwrap()).story(),
        "+leaf -leaf"
    );
}
