//! The slow path: any event, in any state of the thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::calls::Timing;
use super::queue::Event;
use super::stack::{Frame, Token};
use super::{NO_EPOCH, Thread, with_thread};
use crate::clock::Clock;
use crate::recorder::{self, Recorder};
use crate::ring::Record;
use crate::site::Site;
use crate::{arch, link, os};

/// The token of a call that is on no stack, because its entry was dropped. So is its exit.
const DROPPED_CALL: Token = Token(u64::MAX);

/// How many events in the slow path are marked after a thread's start, or a sign of recursion.
pub const MAX_WARY_EVENTS: u8 = 4;

// What the fast path calls finds the thread by itself, so that the fast path needs no pointer to it.
impl Thread {
    #[cold]
    #[inline(never)]
    pub(super) fn enter_slowly(site: &Site, argument: Option<u64>, stack_pointer: usize) -> u64 {
        if let Some(leader) = link::leader() {
            return leader.forward_entry(site, argument);
        }
        if recorder::active().is_some_and(|recorder| site.is_off_in(recorder.epoch)) {
            return 0;
        }
        let enter = |thread: &Self, recorder| {
            let frame = site.register(recorder).map(|id| Frame {
                token: Token::counted(thread.queue.next_serial(), id, argument.is_some()),
                start: 0,
                stack_pointer,
                argument: argument.unwrap_or(0),
            });
            if site.is_off_in(recorder.epoch) {
                return 0;
            }
            let kept = thread.submit(recorder, frame.map(Event::Enter), stack_pointer);
            frame
                .filter(|_| kept)
                .map_or(DROPPED_CALL, |frame| frame.token)
                .0
        };
        with_thread(|thread| thread.run(|recorder| enter(thread, recorder))).unwrap_or(0)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn exit_slowly(token: Token) {
        if let Some(leader) = link::leader() {
            return (leader.exit)(token.0);
        }
        let event = (token != DROPPED_CALL).then_some(Event::Exit { token });
        let here = arch::stack_pointer();
        with_thread(|thread| thread.run(|recorder| thread.submit(recorder, event, here)));
    }

    /// Records a custom event. One without a payload is counted as dropped.
    pub(super) fn custom_event(
        &self,
        recorder: &'static Recorder,
        event_type: Option<u16>,
        payload: Option<&[u8]>,
    ) {
        let event = payload
            .filter(|payload| payload.len() <= recorder.ring.max_event_bytes())
            .map(|payload| Event::Custom(event_type, payload));
        self.submit(recorder, event, arch::stack_pointer());
    }

    /// Records the queue, and returns `token`.
    #[cold]
    #[inline(never)]
    pub(super) fn catch_up(token: u64) -> u64 {
        with_thread(|thread| thread.as_recorder(|| thread.record_queue()));
        // Were the result known, the caller would keep it in a saved register.
        std::hint::black_box(token)
    }

    pub(super) fn record_queue(&self) {
        while let Some(recorder) = self.life.recorder().filter(|_| !self.queue.is_empty()) {
            self.hold();
            self.writer.close_limit();
            self.drain(recorder);
            self.let_go(NO_EPOCH);
        }
    }

    /// The way into the slow path from Rust. It runs `work` unless events are being ignored.
    #[inline(always)]
    pub(super) fn run<T>(&self, work: impl FnOnce(&'static Recorder) -> T) -> Option<T> {
        let recorder = recorder::active().filter(|_| !self.is_suspended.get())?;
        self.as_recorder(|| work(recorder))
    }

    /// Runs `work`, unless the recorder has called itself: by way of a traced `mmap`, say, or because
    /// it is instrumented too. The mark that tells is dear, so it is set only while there is cause.
    #[inline(always)]
    pub(super) fn as_recorder<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if arch::is_marked() {
            self.wary_events.set(MAX_WARY_EVENTS);
            return None;
        }
        self.close_gate();
        let work = || self.leaving_no_trace(work);
        Some(if self.wary_events.get() > 0 {
            arch::marked(work)
        } else {
            work()
        })
    }

    /// Sends every event to the slow path.
    #[inline(always)]
    pub(super) fn close_gate(&self) {
        if !self.is_busy() {
            self.let_go(NO_EPOCH);
        }
    }

    /// Runs `work`, and leaves `errno` as it was.
    pub(super) fn leaving_no_trace<T>(&self, work: impl FnOnce() -> T) -> T {
        // A jump out of a change of buffers loses them, so a thread gets only one chance at that.
        if self.was_abandoned.get() {
            os::undisturbed(work)
        } else {
            os::keeping_errno(work)
        }
    }

    /// Records or queues an event; `None` is one that cannot be kept. `here` is the program's stack
    /// pointer. Returns whether an exit will find its frame.
    pub(super) fn submit(
        &self,
        recorder: &'static Recorder,
        event: Option<Event>,
        here: usize,
    ) -> bool {
        if self.is_busy() {
            self.wary_events.set(MAX_WARY_EVENTS);
            if self.is_abandoned(here) {
                return os::undisturbed(|| {
                    self.recover(recorder);
                    self.submit(recorder, event, here)
                });
            }
        } else {
            self.wary_events.update(|events| events.saturating_sub(1));
        }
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
        self.gate.store(here & !1, Relaxed);
        compiler_fence(SeqCst);
        self.writer.close_limit();
        let tick = loop {
            self.drain(recorder);
            let tick = recorder.clock.now();
            compiler_fence(SeqCst);
            if self.queue.is_empty() {
                break tick;
            }
        };
        self.durations.refresh(recorder);
        let kept = match event {
            Some(event) => self.record(recorder, tick, event, Timing::Now),
            None => self.drop_event(recorder),
        };
        recorder.clock.refine(&recorder.ring, tick);
        self.let_go(self.open_fast_path(recorder));
        self.record_queue();
        kept
    }

    /// Lets the fast path run if it can, and returns the epoch for the gate.
    fn open_fast_path(&self, recorder: &Recorder) -> usize {
        // Opening comes before the checks, or it could undo a handler's closing.
        // Rewinding an entry with an argument frees two words but one frame, so leave a margin.
        self.writer.open_limit(
            self.stack
                .free_frames()
                .saturating_sub(self.writer.unsettled_words()),
        );
        compiler_fence(SeqCst);
        if matches!(recorder.clock, Clock::Counter)
            && self.queue.is_empty()
            && self.unreported.get() == 0
            && self.writer.has_buffer()
            && !self.life.is_forking()
            && !self.watch_pile()
        {
            self.open_epoch.set(recorder.epoch as usize);
            return self.open_epoch.get();
        }
        self.writer.close_limit();
        NO_EPOCH
    }

    fn drain(&self, recorder: &'static Recorder) {
        self.queue.drain(|tick, event| {
            self.record(recorder, tick, event, Timing::Queued);
        });
        let refused = self.queue.take_refused();
        if refused > 0 && self.life.claimed_slot().is_some() {
            self.defer_report(refused);
        }
    }

    pub(super) fn write(&self, recorder: &'static Recorder, tick: u64, record: Record) {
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
    pub(super) fn drop_event(&self, recorder: &Recorder) -> bool {
        self.count_dropped(recorder);
        if self.life.claimed_slot().is_some() {
            self.defer_report(1);
        }
        false
    }

    /// Counts a dropped event in the ring at once, in case the thread never records again.
    pub(super) fn count_dropped(&self, recorder: &Recorder) {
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
