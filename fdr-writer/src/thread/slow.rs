//! The slow path: any event, in any state of the thread. It runs on a side stack, where no signal interrupts it.

use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::Record;
use fdr_ring::clock::Clock;

use super::event::{Event, Timing};
use super::shadow_stack::{Frame, Token};
use super::{MONOTONIC, NO_EPOCH, Thread, with_thread};
use crate::abi;
use crate::state::epoch_page;
use crate::state::recorder::{self, Recorder};
use crate::state::site::Site;
use crate::sys::{arch, side_stack};

/// The token of a call that is on no stack, because its entry was dropped. So is its exit.
const DROPPED_CALL: Token = Token(u64::MAX);

// What the fast path calls finds the thread by itself, so that the fast path needs no pointer to it.
impl Thread {
    #[cold]
    #[inline(never)]
    pub(super) fn enter_slowly(site: &Site, argument: Option<u64>, stack_pointer: usize) -> u64 {
        if let Some(primary) = abi::primary() {
            return primary.forward_entry(site, argument);
        }
        if recorder::active().is_some_and(|recorder| site.is_off_in(recorder.epoch)) {
            return 0;
        }
        if let Some(word) = site.entry_word(epoch_page::get() as u32)
            && let Some(token) = with_thread(|it| {
                it.try_fast_path(|top, tick| it.enter_fast(top, tick, word, argument))
            })
        {
            return token;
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
        if let Some(primary) = abi::primary() {
            return (primary.exit)(token.0);
        }
        let event = (token != DROPPED_CALL).then_some(Event::Exit { token });
        let here = arch::stack_pointer();
        with_thread(|thread| {
            let end = |top: Frame, tick| {
                (top.token == token && thread.exit_or_drop_fast(top, tick)).then_some(0)
            };
            if thread.try_fast_path(end).is_none() {
                thread.run(|recorder| thread.submit(recorder, event, here));
            }
        });
    }

    /// Records a custom event. One without a payload is counted as dropped.
    pub(super) fn custom_event(
        &self,
        recorder: &'static Recorder,
        event_type: Option<u16>,
        payload: Option<&[u8]>,
        here: usize,
    ) {
        let event = payload
            .filter(|payload| payload.len() <= recorder.ring.max_event_bytes())
            .map(|payload| Event::Custom(event_type, payload));
        self.submit(recorder, event, here);
    }

    /// Records the queue, and returns `token`.
    #[cold]
    #[inline(never)]
    pub(super) fn record_queued(token: u64) -> u64 {
        with_thread(|thread| thread.as_recorder(|| thread.record_queue()));
        // Were the result known, the caller would keep it in a saved register.
        std::hint::black_box(token)
    }

    pub(super) fn record_queue(&self) {
        if let Some(recorder) = self.lifecycle.recorder().filter(|_| !self.queue.is_empty()) {
            self.writer.close_limit();
            self.drain(recorder);
            self.set_status(NO_EPOCH);
        }
    }

    /// The way into the slow path from Rust. It runs `work` unless events are being ignored.
    #[inline(always)]
    pub(super) fn run<T>(&self, work: impl FnOnce(&'static Recorder) -> T) -> Option<T> {
        let recorder = recorder::active()?;
        self.as_recorder(|| work(recorder))
    }

    /// Runs `work` on a side stack, unless the recorder has called itself: by way of a traced `memcpy`, say, or because
    /// it is instrumented too.
    #[inline(always)]
    pub(super) fn as_recorder<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.is_suspended.get() {
            return None;
        }
        side_stack::run(|| {
            self.is_suspended.set(true);
            self.disable_fast_path();
            let result = work();
            self.is_suspended.set(false);
            Some(result)
        })
    }

    /// Sends every event to the slow path.
    #[inline(always)]
    pub(super) fn disable_fast_path(&self) {
        if !self.is_busy() {
            self.set_status(NO_EPOCH);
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
        self.count_dropped(recorder, self.queue.take_shed());
        if self.is_busy() && self.is_abandoned(here) {
            self.recover();
        }
        if !self.join(recorder) {
            recorder.ring.count_dropped(1);
            return false;
        }
        if self.is_busy() {
            self.writer.close_limit();
            let queued = event.is_some_and(|event| self.queue.push(event, recorder.clock.now()));
            if !queued {
                self.count_dropped(recorder, 1);
                self.queue.refuse();
            }
            return queued;
        }
        self.writer.close_limit();
        self.drain(recorder);
        let tick = recorder.clock.now();
        let kept = match event {
            Some(event) => self.record(recorder, tick, event, Timing::Now),
            None => self.drop_event(recorder),
        };
        recorder.ring.refine_calibration(recorder.clock, tick);
        self.set_status(self.enable_fast_path(recorder));
        kept
    }

    /// Lets the fast path run if it can, and returns the new status word.
    fn enable_fast_path(&self, recorder: &Recorder) -> usize {
        let kernels = |id| {
            // Every thread reads it for each event, so it is written only to change it.
            if crate::sys::process::CLOCK_ID.load(Relaxed) != id {
                crate::sys::process::CLOCK_ID.store(id, Relaxed);
            }
            MONOTONIC
        };
        let clock = match recorder.clock {
            Clock::Counter => 0,
            Clock::Raw => kernels(libc::CLOCK_MONOTONIC_RAW),
            Clock::Monotonic => kernels(libc::CLOCK_MONOTONIC),
            Clock::Scripted(_) => return NO_EPOCH,
        };
        if self.unreported.get() > 0
            || !self.writer.has_buffer()
            || self.departed.get().is_some()
            || self.lifecycle.is_forking()
            || self.watch_fibers()
        {
            return NO_EPOCH;
        }
        self.writer.open_limit();
        self.enabled_epoch.set(recorder.epoch as usize | clock);
        self.enabled_epoch.get()
    }

    fn drain(&self, recorder: &'static Recorder) {
        self.count_dropped(recorder, self.queue.take_shed());
        let refused = self.queue.drain(|tick, event| {
            self.record(recorder, tick, event, Timing::Queued);
        });
        if refused > 0 && self.lifecycle.claimed_slot().is_some() {
            self.defer_report(refused);
        }
    }

    pub(super) fn write(&self, recorder: &'static Recorder, tick: u64, record: Record) {
        let written = self.lifecycle.slot(recorder).is_some_and(|slot| {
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
        self.count_dropped(recorder, 1);
        if self.lifecycle.claimed_slot().is_some() {
            self.defer_report(1);
        }
        false
    }

    /// Counts dropped events in the ring at once, in case the thread never records again.
    pub(super) fn count_dropped(&self, recorder: &Recorder, events: u64) {
        match self.lifecycle.claimed_slot() {
            _ if events == 0 => {}
            Some(slot) => slot.count_dropped(events),
            None => recorder.ring.count_dropped(events),
        }
    }

    /// Has the next record say that `events` were dropped here.
    fn defer_report(&self, events: u64) {
        self.unreported.update(|before| before + events);
    }
}
