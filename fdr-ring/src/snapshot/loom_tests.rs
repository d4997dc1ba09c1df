//! Runs the real writer, pool and snapshot under loom's model of threads and weak memory.

use std::collections::BTreeMap;

use fdr_format::{Header, Record as LogRecord, RecordVisitor, visit_records};
use loom::thread;

use super::{CallBlocks, Capture, Request, SlowCalls, Summary};
use crate::os::{Identity, ThreadName};
use crate::ring::{
    BufferCopy, Geometry, OpenCall, Record, Ring, Stack, ThreadSlot, Trigger, Word, Writer,
    exit_word,
};

/// A buffer of 20 words has room for 4 function records.
const RECORDS_PER_BUFFER: u32 = 4;

static NO_COPIES: BTreeMap<u64, BufferCopy> = BTreeMap::new();

struct NoCalls;

impl Stack for NoCalls {
    fn open_calls(&self) -> impl ExactSizeIterator<Item = OpenCall> {
        std::iter::empty()
    }
}

pub(crate) fn model(preemptions: usize, test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(preemptions));
    model.max_branches = 100_000;
    // The first thread's stack is too small for a snapshot.
    model.check(move || {
        thread::Builder::new()
            .stack_size(1 << 16)
            .spawn(test)
            .unwrap()
            .join()
            .unwrap()
    });
}

fn ring(buffers: usize, threads: usize) -> Ring<'static> {
    ring_of(buffers, threads, 0)
}

/// It has two slots for open phases.
pub(super) fn ring_with_phases() -> Ring<'static> {
    ring_of(1, 1, 16)
}

fn ring_of(buffers: usize, threads: usize, phase_items: usize) -> Ring<'static> {
    let geometry = Geometry {
        phase_items,
        off_cpu_words: 0,
        symbol_words: 0,
        flagged_ids: 0,
        buffers,
        buffer_words: 20,
        threads,
        name_words: 1,
        wait_words: 0,
        sample_words: 0,
    };
    let words = (0..geometry.words()).map(|_| Word::new(0)).collect();
    Ring::create(Vec::leak(words), &geometry).unwrap()
}

/// A thread whose records have the ids `tid * 100 + 1`, and so on.
struct Counting {
    ring: Ring<'static>,
    slot: ThreadSlot<'static>,
    writer: Writer,
    id: u32,
    tick: u64,
}

impl Counting {
    fn new(ring: Ring<'static>, tid: u32) -> Self {
        let identity = Identity {
            pid: 1,
            tid,
            namespace: 0,
        };
        let slot = ring.claim_slot(identity, &ThreadName::default()).unwrap();
        Self {
            ring,
            slot,
            writer: Writer::new(),
            id: tid * 100,
            tick: 0,
        }
    }

    fn record(&mut self, count: u32) {
        for _ in 0..count {
            let id = self.id + 1;
            self.writer.open_limit();
            if self
                .writer
                .room(self.tick, None)
                .map(|room| room.fill_and_settle(exit_word(id)))
                .is_some()
                || self.writer.append(
                    &self.ring,
                    &self.slot,
                    &NoCalls,
                    self.tick,
                    Record::Exit { id },
                )
            {
                self.id = id;
            } else {
                self.slot.count_dropped(1);
            }
        }
    }

    /// Records a call of `count` records, one tick apart, and triggers.
    fn slow_call(&mut self, count: u32) {
        let start = self.tick + 1;
        for _ in 0..count {
            self.tick += 1;
            self.record(1);
        }
        let owner = self.slot.owner;
        let buffer = self.slot.owned_buffer(&self.ring).unwrap();
        self.ring.trigger(&Trigger {
            owner,
            id: self.id,
            rule: 0,
            start,
            end: self.tick,
            buffer,
        });
        self.tick += 1;
    }

    fn end(self) {
        self.writer.release(&self.ring, &self.slot);
        self.slot.end();
    }
}

/// Checks that each record is the next of its block's thread, after those said to be overwritten.
#[derive(Default)]
struct Checker {
    tid: usize,
    seen: [u64; 3],
}

impl RecordVisitor<'_> for Checker {
    fn visit(&mut self, _: u64, record: &LogRecord) {
        match *record {
            LogRecord::NewBuffer { tid } => self.tid = tid as usize,
            LogRecord::CustomEvent { payload, .. } => {
                if let Some(Ok(fdr_format::Extension::BlockStart(start))) =
                    fdr_format::Extension::parse(payload)
                {
                    self.seen[self.tid] += start.overwritten_events;
                }
            }
            LogRecord::Function(function) => {
                self.seen[self.tid] += 1;
                assert_eq!(
                    u64::from(function.id),
                    self.tid as u64 * 100 + self.seen[self.tid]
                );
            }
            _ => {}
        }
    }
}

fn checked_snapshot(ring: &Ring) -> Summary {
    let mut log = Vec::new();
    let summary = super::write(ring, &Request::new("", &super::NoResolver), &mut log).unwrap();
    visit_records(&log[Header::SIZE..], 0, 5, &mut Checker::default()).unwrap();
    assert_eq!(summary.damaged_buffers, 0);
    summary
}

fn hand_over(buffers: usize) -> Summary {
    let ring = ring(buffers, 2);
    let work = move |tid| {
        let mut thread = Counting::new(ring, tid);
        thread.record(RECORDS_PER_BUFFER + 1);
        thread.end();
    };
    let other = thread::Builder::new()
        .stack_size(1 << 16)
        .spawn(move || work(2))
        .unwrap();
    work(1);
    other.join().unwrap();
    let summary = checked_snapshot(&ring);
    assert_eq!(
        summary.events + summary.overwritten_events + summary.dropped_events,
        10
    );

    // No buffer has leaked from the pool.
    let mut last = Writer::new();
    let slot = Counting::new(self::ring(1, 1), 1).slot;
    for _ in 0..buffers {
        assert!(last.append(&ring, &slot, &NoCalls, 0, Record::Exit { id: 1 }));
        last = Writer::new();
    }
    assert!(!last.append(&ring, &slot, &NoCalls, 0, Record::Exit { id: 1 }));
    summary
}

#[test]
fn loom_two_threads_never_share_or_leak_a_buffer() {
    model(2, || assert_eq!(hand_over(3).dropped_events, 0));
}

#[test]
fn loom_threads_that_outnumber_the_buffers_count_their_losses() {
    model(2, || assert!(hand_over(1).events > 0));
}

/// Copies the buffers while a thread that has filled them but for one record writes two more.
fn snapshot_during_overwrite(buffers: u32) {
    let ring = ring(buffers as usize, 1);
    let mut writing = Counting::new(ring, 1);
    writing.record(buffers * RECORDS_PER_BUFFER - 1);
    let reader = thread::spawn(move || Capture::take(&ring, &NO_COPIES, &|| ()));
    writing.record(2);
    let mut capture = reader.join().unwrap();
    let (mut blocks, mut checker) = (CallBlocks::new(ring.calibration(), 0.0), Checker::default());
    while capture.find_map(|copy| blocks.encode(copy)).is_some() {
        visit_records(blocks.bytes(), 0, 5, &mut checker).unwrap();
    }
    assert_eq!(blocks.summary().damaged_buffers, 0);
}

#[test]
fn loom_a_snapshot_is_not_torn_when_a_thread_reuses_its_own_buffer() {
    model(1, || snapshot_during_overwrite(1));
}

/// Each copy must be a state that the buffer was in, and reach at least to the last kept exit.
#[test]
fn loom_a_snapshot_is_not_torn_when_a_thread_drops_short_calls() {
    model(1, || {
        let ring = ring(1, 1);
        let Counting { slot, writer, .. } = Counting::new(ring, 1);
        let append = |record| assert!(writer.append(&ring, &slot, &NoCalls, 0, record));
        let entry = |id, argument| Record::Entry { id, argument };
        let (kept, first, second) = (Record::Exit { id: 1 }, entry(2, Some(0)), entry(3, None));
        append(kept);
        append(first);
        let reader = thread::spawn(move || {
            let mut copy = BufferCopy::for_ring(&ring);
            assert!(ring.buffer(0).unwrap().copy(1, &mut copy));
            copy
        });
        assert!(writer.rewind(true, false));
        append(second);
        assert!(writer.rewind(false, true));

        let copy = reader.join().unwrap();
        let mut records = copy.parts().unwrap().2;
        let found: Vec<_> = records.by_ref().map(|(_, record)| record).collect();
        assert!(records.is_finished());
        let states: [&[Record]; _] = [&[kept], &[kept, first], &[kept, second]];
        assert!(states.contains(&&found[..]), "{found:?}");
    });
}

#[test]
fn loom_a_snapshot_is_not_torn_when_a_thread_takes_a_free_buffer() {
    model(1, || snapshot_during_overwrite(2));
}

/// Does what the collector does in one round, and returns whether each call was whole.
fn collect(ring: Ring<'static>) -> Vec<bool> {
    let mut slow = SlowCalls::default();
    if let Some(trigger) = ring.next_trigger() {
        ring.pass_trigger();
        assert!(slow.add(&ring, trigger, 0, 1));
        ring.release_pins();
    }
    slow.calls.iter().map(|call| !call.is_cut_short).collect()
}

fn watched_ring(buffers: usize) -> (Ring<'static>, Counting) {
    let ring = ring(buffers, 1);
    ring.renew_lease(u64::MAX);
    (ring, Counting::new(ring, 1))
}

#[test]
fn loom_a_pinned_call_is_whole_whenever_the_watcher_comes() {
    model(1, || {
        let (ring, mut writing) = watched_ring(4);
        writing.record(RECORDS_PER_BUFFER - 1);
        writing.slow_call(2);
        writing.record(3 * RECORDS_PER_BUFFER - 1);
        let watcher = thread::spawn(move || collect(ring));
        // The oldest free buffer is the call's first.
        writing.record(1);
        assert_eq!(watcher.join().unwrap(), [true]);
    });
}

#[test]
fn loom_releasing_one_triggers_pin_leaves_the_next_ones() {
    model(2, || {
        let (ring, mut writing) = watched_ring(4);
        writing.slow_call(1);
        let watcher = thread::spawn(move || collect(ring));
        writing.slow_call(1);
        assert_eq!(watcher.join().unwrap(), [true]);
        writing.record(5 * RECORDS_PER_BUFFER);
        assert_eq!(collect(ring), [true]);
        // No pin has leaked: both that this ring has room for can be had again.
        writing.slow_call(RECORDS_PER_BUFFER);
        writing.record(5 * RECORDS_PER_BUFFER);
        assert_eq!(collect(ring), [true]);
    });
}

#[test]
fn loom_pins_lapse_with_the_lease() {
    model(0, || {
        let (ring, mut writing) = watched_ring(3);
        writing.slow_call(1);
        ring.renew_lease(writing.tick);
        writing.record(4 * RECORDS_PER_BUFFER);
        assert!(!SlowCalls::default().add(&ring, ring.next_trigger().unwrap(), 0, 1));
    });
}
