//! Waits in Rust's own locks, which the embedded recorder sees in the executable that it is part of.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use fdr_format::{Extension, Header, Record, RecordVisitor, visit_records};

use crate::{record, repeat_until, roomy};

/// Each wait's thread, function, object and time, and each wake-up's thread, object and tick.
#[derive(Default)]
struct Found {
    waits: Vec<(u32, Vec<u8>, u64, std::ops::Range<u64>)>,
    wakes: Vec<(u32, u64, u64)>,
}

impl RecordVisitor<'_> for Found {
    fn visit(&mut self, _: u64, record: &Record) {
        let Record::CustomEvent { payload, .. } = *record else {
            return;
        };
        match Extension::parse(payload).map(Result::unwrap) {
            Some(Extension::Wait(it)) => (self.waits).push((
                it.tid,
                it.call.into(),
                it.object,
                it.start_tick..it.end_tick,
            )),
            Some(Extension::Wake(it)) => self.wakes.push((it.tid, it.object, it.tick)),
            _ => {}
        }
    }
}

fn snapshot() -> Found {
    let (mut bytes, mut found) = (Vec::new(), Found::default());
    fdr_writer::snapshot_to(&mut bytes).unwrap();
    visit_records(&bytes[Header::SIZE..], Header::SIZE as u64, 5, &mut found).unwrap();
    found
}

fn tid() -> u32 {
    fdr_ring::os::tid() as u32
}

/// Has another thread wait for a mutex that this one holds, and returns its tid.
fn contend() -> u32 {
    let (mutex, (sender, receiver)) = (Mutex::new(()), mpsc::channel());
    thread::scope(|scope| {
        let _held = mutex.lock().unwrap();
        scope.spawn(|| {
            sender.send(tid()).unwrap();
            drop(mutex.lock());
        });
        let victim = receiver.recv().unwrap();
        let state = || std::fs::read_to_string(format!("/proc/self/task/{victim}/stat")).unwrap();
        for _ in 0..3 {
            repeat_until(|| state().contains(") S "));
            thread::sleep(Duration::from_millis(1));
        }
        victim
    })
}

#[test]
fn a_mutex_of_the_standard_library_has_its_wait_and_its_waker() {
    let _turn = record(roomy().waits());
    let (victim, found) = (contend(), snapshot());
    let is_woken = |object, time: &std::ops::Range<u64>| {
        (found.wakes.iter()).any(|it| (it.0, it.1) == (tid(), object) && time.contains(&it.2))
    };
    assert!(
        (found.waits.iter()).any(|it| it.0 == victim && it.1 == b"futex" && is_woken(it.2, &it.3))
    );

    fdr_writer::stop();
    roomy().try_start().unwrap();
    contend();
    assert!(
        snapshot().waits.is_empty(),
        "the wrappers stay, and are idle"
    );
}
