//! The slow path: any event, in any state of the thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::queue::Event;
use super::stack::Frame;
use super::{NO_EPOCH, Thread};
use crate::arch;
use crate::clock::Clock;
use crate::recorder::{self, Recorder};
use crate::ring::Record;
use crate::site::Site;

/// The token of a call that is on no stack, because its entry was dropped. So is its exit.
const DROPPED_CALL: u64 = u64::MAX;

impl Thread {
    #[cold]
    #[inline(never)]
    pub(super) fn enter_slowly(&self, site: &Site, argument: Option<u64>, stack_pointer: usize) -> u64 {
        let Some(recorder) = recorder::active() else {
            return 0;
        };
        let token = self.queue.next_token();
        let frame = site.register(recorder).map(|id| Frame::new(id, argument, 0, token, stack_pointer));
        if self.submit(recorder, frame.map(Event::Enter)) { token } else { DROPPED_CALL }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn exit_slowly(&self, token: u64) {
        if let Some(recorder) = recorder::active() {
            self.submit(recorder, (token != DROPPED_CALL).then_some(Event::Exit { token }));
        }
    }

    pub(super) fn custom_event(&self, payload: &[u8]) {
        if let Some(recorder) = recorder::active() {
            let fits = payload.len() <= recorder.ring.max_event_bytes();
            self.submit(recorder, fits.then_some(Event::Custom(payload)));
        }
    }

    /// Records the queue, and returns `token`.
    #[cold]
    #[inline(never)]
    pub(super) fn catch_up(&self, token: u64) -> u64 {
        while let Some(recorder) = self.life.recorder().filter(|_| !self.queue.is_empty()) {
            self.hold(arch::stack_pointer());
            self.drain(recorder);
            self.let_go();
        }
        token
    }

    /// Records or queues an event; `None` is one that cannot be kept. Returns whether an exit will
    /// find its frame.
    fn submit(&self, recorder: &'static Recorder, event: Option<Event>) -> bool {
        if !self.join(recorder) {
            recorder.ring.count_dropped(1);
            return false;
        }
        if self.is_busy() {
            let queued = event.is_some_and(|event| self.queue.push(event, || recorder.clock.now()));
            if !queued {
                self.count_dropped(recorder);
                self.queue.refuse();
            }
            return queued;
        }
        self.hold(arch::stack_pointer());
        let tick = loop {
            self.drain(recorder);
            let tick = recorder.clock.now();
            compiler_fence(SeqCst);
            if self.queue.is_empty() {
                break tick;
            }
        };
        let kept = match event {
            Some(event) => self.record(recorder, tick, event),
            None => self.drop_event(recorder),
        };
        recorder.clock.refine(&recorder.ring, tick);
        let fast = matches!(recorder.clock, Clock::Counter)
            && self.unreported.get() == 0
            && self.writer.has_buffer()
            && !self.life.is_forking();
        self.fast_epoch.store(if fast { recorder.epoch } else { NO_EPOCH }, Relaxed);
        self.release(0);
        kept
    }

    fn drain(&self, recorder: &'static Recorder) {
        self.queue.drain(|tick, event| {
            self.record(recorder, tick, event);
        });
        let refused = self.queue.take_refused();
        if refused > 0 && self.life.claimed_slot().is_some() {
            self.defer_report(refused);
        }
    }

    /// Writes an event and keeps the shadow stack in step. Without a buffer, the stack goes on
    /// alone, and tells the next buffer which calls are open.
    fn record(&self, recorder: &'static Recorder, tick: u64, event: Event) -> bool {
        match event {
            Event::Enter(mut frame) => {
                let Some(place) = self.stack.vacancy() else {
                    return self.drop_event(recorder);
                };
                self.write(recorder, tick, Record::Entry { id: frame.call.id, argument: frame.argument() });
                frame.call.start = tick;
                place.push(frame);
            }
            Event::Exit { token } => {
                // A call that was unwound, or began in another recording, has no exit.
                if let Some((above, id)) = self.stack.find(token) {
                    if above > 0 {
                        self.write(recorder, tick, Record::Unwound { frames: above as u32 });
                        self.stack.pop(above);
                    }
                    self.write(recorder, tick, Record::Exit { id });
                    self.stack.pop(1);
                } else if self.stack.vacancy().is_none() {
                    // Its entry was queued, and then found the stack full.
                    self.drop_event(recorder);
                }
            }
            Event::Custom(payload) => self.write(recorder, tick, Record::Event(payload)),
        }
        true
    }

    fn write(&self, recorder: &'static Recorder, tick: u64, record: Record) {
        let written = self.life.slot(recorder).is_some_and(|slot| {
            let had_buffer = self.writer.has_buffer();
            let append = |record| self.writer.append(&recorder.ring, &slot, &self.stack, tick, record);
            let events = self.unreported.get();
            if events > 0 {
                if !append(Record::Dropped { events, gap: !had_buffer }) {
                    return false;
                }
                self.unreported.set(0);
            }
            append(record)
        });
        if !written && record.is_event() {
            self.drop_event(recorder);
        }
    }

    /// Counts a dropped event, and returns false.
    fn drop_event(&self, recorder: &Recorder) -> bool {
        self.count_dropped(recorder);
        if self.life.claimed_slot().is_some() {
            self.defer_report(1);
        }
        false
    }

    /// Counts a dropped event in the ring at once, in case the thread never records again.
    fn count_dropped(&self, recorder: &Recorder) {
        match self.life.claimed_slot() {
            Some(slot) => slot.count_dropped(1),
            None => recorder.ring.count_dropped(1),
        }
    }

    /// Has the next record say that `events` were dropped here.
    fn defer_report(&self, events: u64) {
        self.unreported.update(|before| before + events);
        self.fast_epoch.store(NO_EPOCH, Relaxed);
    }
}
