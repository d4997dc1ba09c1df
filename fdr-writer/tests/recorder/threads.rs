//! Threads that idle, end, outnumber the buffers, or race a snapshot.

use std::ffi::c_void;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use pretty_assertions::assert_eq;

use crate::log::{Item, Log};
use crate::*;

#[test]
fn an_idle_thread_keeps_its_last_calls_while_another_wraps_the_ring() {
    let _turn = record(tiny(4));
    numbered(77);
    on_thread(|| (0..5000).for_each(|_| leaf()));
    let log = Log::snapshot();
    assert_eq!(log.arguments(), [77]);
    assert_eq!(log.events() + log.overwritten, 10_002);
}

#[test]
fn many_short_threads_pass_on_their_buffers_and_slots() {
    let _turn = record(tiny(4));
    (0..500).for_each(|number| on_thread(move || numbered(number)));
    let log = Log::snapshot();
    assert_eq!(log.arguments(), [496, 497, 498, 499]);
    assert_eq!(log.counts(), [8, 992, 0]);
    assert_eq!(log.thread_names.len(), 4);
}

#[test]
fn threads_that_outnumber_the_buffers_and_the_slots_count_what_they_drop() {
    let _turn = record(tiny(2));
    let all_alive = Barrier::new(50);
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                (0..5).for_each(|_| leaf());
                all_alive.wait();
            });
        }
    });
    assert_eq!(Log::snapshot().counts(), [20, 0, 480]);
}

#[test]
fn a_thread_that_waited_for_a_buffer_knows_its_open_calls() {
    let _turn = record(tiny(2));
    let step = Barrier::new(3);
    let hold_a_buffer = || {
        leaf();
        step.wait();
        step.wait();
    };
    thread::scope(|scope| {
        let holders = [scope.spawn(hold_a_buffer), scope.spawn(hold_a_buffer)];
        step.wait();
        let _request = fdr_writer::scope!("request", arg = 9);
        leaf();
        step.wait();
        holders
            .into_iter()
            .for_each(|holder| holder.join().unwrap());
    });
    let log = Log::snapshot();
    assert_eq!(log.story(), "+leaf -leaf dropped:3 -request");
    assert_eq!(
        (log.blocks[1].gap, log.blocks[1].open[0].2),
        (true, Some(9))
    );
    assert_eq!(log.counts(), [3, 2, 3]);
}

#[test]
fn destructors_record_on_the_same_thread() {
    struct Traced;
    impl Drop for Traced {
        fn drop(&mut self) {
            numbered(2);
        }
    }
    thread_local!(static LOCAL: Traced = const { Traced });
    extern "C" fn late_destructor(_: *mut c_void) {
        numbered(3);
    }

    let _turn = record(roomy());
    on_thread(|| {
        LOCAL.with(|_| {});
        let mut key = 0;
        // SAFETY: the destructor ignores the value. This key comes after the recorder's.
        unsafe {
            libc::pthread_key_create(&mut key, Some(late_destructor));
            libc::pthread_setspecific(key, std::ptr::dangling());
        }
        numbered(1);
    });
    let log = Log::snapshot();
    assert_eq!(log.arguments(), [1, 2, 3]);
    assert_eq!(log.counts(), [6, 0, 0]);
    assert_eq!(log.thread_names.len(), 1);
}

#[test]
fn a_thread_has_the_name_that_it_had_at_its_end_or_at_the_snapshot() {
    let record_then_rename = |name: &'static std::ffi::CStr| {
        leaf();
        // SAFETY: the name is terminated.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    };
    let _turn = record(roomy());
    on_thread(move || record_then_rename(c"ended"));
    on_thread(move || {
        record_then_rename(c"running");
        assert_eq!(
            Log::snapshot()
                .thread_names
                .into_values()
                .collect::<Vec<_>>(),
            ["ended", "running"]
        );
    });
}

#[test]
fn snapshots_of_a_small_ring_under_fast_writers_are_whole_and_exact() {
    let _turn = record(Config::new().size(64 << 10));
    let (stop, started) = (AtomicBool::new(false), Barrier::new(3));
    let logs: Vec<_> = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                (0..5000).for_each(numbered);
                started.wait();
                (5000..)
                    .take_while(|_| !stop.load(Relaxed))
                    .for_each(numbered);
            });
        }
        started.wait();
        let mut logs = vec![Vec::new(); 50];
        let written = logs.iter_mut().try_for_each(fdr_writer::snapshot_to);
        stop.store(true, Relaxed);
        written.map(|()| logs).unwrap()
    });
    for log in logs.iter().map(|bytes| Log::parse(bytes)) {
        assert!(log.blocks.len() >= 4);
        let mut seen = std::collections::HashMap::new();
        for block in &log.blocks {
            let events = seen.entry(block.incarnation).or_insert(0);
            *events += block.overwritten;
            for (_, item) in &block.items {
                if let Item::Enter(_, argument) = item {
                    assert_eq!(argument.map(|number| number * 2), Some(*events));
                }
                *events += 1;
            }
        }
    }
}
