//! The slow path: any event, in any state of the thread.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use super::queue::Event;
use super::stack::{Frame, Token};
use super::{NO_EPOCH, Thread, with_thread};
use crate::clock::Clock;
use crate::link;
use crate::recorder::{self, Recorder};
use crate::ring::Record;
use crate::site::Site;

/// The token of a call that is on no stack, because its entry was dropped. So is its exit.
const DROPPED_CALL: Token = Token(u64::MAX);

// What the fast path calls finds the thread by itself, so that the fast path needs no pointer to it.
impl Thread {
    #[cold]
    #[inline(never)]
    pub(super) fn enter_slowly(site: &Site, argument: Option<u64>, stack_pointer: usize) -> u64 {
        if let Some(leader) = link::leader() {
            return leader.forward_entry(site, argument);
        }
        let Some(recorder) = recorder::active() else {
            return 0;
        };
        with_thread(|thread| {
            let frame = site.register(recorder).map(|id| Frame {
                token: Token::counted(thread.queue.next_serial(), id, argument.is_some()),
                start: 0,
                stack_pointer,
                argument: argument.unwrap_or(0),
            });
            let kept = thread.submit(recorder, frame.map(Event::Enter));
            frame
                .filter(|_| kept)
                .map_or(DROPPED_CALL, |frame| frame.token)
                .0
        })
    }

    #[cold]
    #[inline(never)]
    pub(super) fn exit_slowly(token: Token) {
        if let Some(leader) = link::leader() {
            return (leader.exit)(token.0);
        }
        if let Some(recorder) = recorder::active() {
            let event = (token != DROPPED_CALL).then_some(Event::Exit { token });
            with_thread(|thread| thread.submit(recorder, event));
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
    pub(super) fn catch_up(token: u64) -> u64 {
        with_thread(|thread| {
            while let Some(recorder) = thread.life.recorder().filter(|_| !thread.queue.is_empty()) {
                thread.hold();
                thread.writer.close_limit();
                thread.drain(recorder);
                thread.let_go(NO_EPOCH);
            }
        });
        // Were the result known, the caller would keep it in a saved register.
        std::hint::black_box(token)
    }

    /// Records or queues an event; `None` is one that cannot be kept. Returns whether an exit will
    /// find its frame.
    fn submit(&self, recorder: &'static Recorder, event: Option<Event>) -> bool {
        if !self.join(recorder) {
            recorder.ring.count_dropped(1);
            return false;
        }
        if self.is_busy() {
            self.writer.close_limit();
            let queued = event.is_some_and(|event| self.queue.push(event, || recorder.clock.now()));
            if !queued {
                self.count_dropped(recorder);
                self.queue.refuse();
            }
            return queued;
        }
        self.hold();
        self.writer.close_limit();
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
        self.release(self.open_fast_path(recorder), 0);
        kept
    }

    /// Lets the fast path run if it can, and returns the epoch for the gate.
    fn open_fast_path(&self, recorder: &Recorder) -> usize {
        // Opening comes before the checks, or it could undo a handler's closing.
        self.writer.open_limit(self.stack.free_frames());
        compiler_fence(SeqCst);
        if matches!(recorder.clock, Clock::Counter)
            && self.queue.is_empty()
            && self.unreported.get() == 0
            && self.writer.has_buffer()
            && !self.life.is_forking()
        {
            return recorder.epoch as usize;
        }
        self.writer.close_limit();
        NO_EPOCH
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
                if self.stack.free_frames() == 0 {
                    return self.drop_event(recorder);
                }
                self.write(
                    recorder,
                    tick,
                    Record::Entry {
                        id: frame.token.id(),
                        argument: frame.argument(),
                    },
                );
                frame.start = tick;
                self.stack.push(frame);
            }
            Event::Exit { token } => {
                // A call that was unwound, or began in another recording, has no exit.
                if let Some(above) = self.stack.find(token) {
                    if above > 0 {
                        self.write(
                            recorder,
                            tick,
                            Record::Unwound {
                                frames: above as u32,
                            },
                        );
                        self.stack.pop(above);
                    }
                    self.write(recorder, tick, Record::Exit { id: token.id() });
                    self.stack.pop(1);
                } else if self.stack.free_frames() == 0 {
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
            let append = |record| {
                self.writer
                    .append(&recorder.ring, &slot, &self.stack, tick, record)
            };
            let events = self.unreported.get();
            if events > 0 {
                if !append(Record::Dropped {
                    events,
                    gap: !had_buffer,
                }) {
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
    }
}
