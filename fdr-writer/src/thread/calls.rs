//! Writes entries and exits, and keeps the shadow stack in step with what a reader will see.

use std::cell::Cell;

use super::Thread;
use super::queue::Event;
use super::stack::{Frame, Token};
use super::unwind::{Return, ReturnKind};
use crate::recorder::Recorder;
use crate::ring::{NANOSECONDS_PER_SECOND, Record, exit_word};

/// Whether the code that made an event is still there.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Now,
    Queued,
}

/// The durations between which an exit needs nothing but its record.
#[repr(C)]
pub struct Durations {
    /// Shorter calls are dropped.
    pub(super) min_ticks: Cell<u64>,
    /// No rule's limit is lower.
    pub(super) safe_ticks: Cell<u64>,
}

impl Durations {
    pub const fn new() -> Self {
        Self {
            min_ticks: Cell::new(0),
            safe_ticks: Cell::new(0),
        }
    }

    pub fn set(&self, recorder: &Recorder) {
        let rate = recorder.ring.calibration().ticks_per_second;
        let ticks = recorder
            .settings
            .min_duration
            .as_nanos()
            .saturating_mul(rate.into())
            / u128::from(NANOSECONDS_PER_SECOND);
        self.min_ticks.set(ticks.try_into().unwrap_or(u64::MAX));
        // At 0 the thread needs no telling when a rule is added, but the other two need a true one to be quick.
        let is_free = ticks == 0 && recorder.settings.rules.is_empty();
        self.safe_ticks.set(if is_free {
            0
        } else {
            recorder.limits.safe_ticks()
        });
    }

    /// Takes in the rules that were added while recording.
    #[inline]
    pub fn refresh(&self, recorder: &Recorder) {
        if let Some(switches) = recorder
            .ring
            .switches()
            .filter(|_| self.safe_ticks.get() > 0)
        {
            self.safe_ticks
                .update(|ticks| ticks.min(switches.safe_ticks()));
        }
    }
}

impl Thread {
    /// The fast path of an exit, whose frame `top` is. It changes nothing unless it succeeds.
    #[inline(always)]
    pub(super) fn end_quickly(&self, top: Frame, tick: u64, may_have_rule: bool) -> bool {
        let duration = tick.wrapping_sub(top.start);
        if duration < self.durations.min_ticks.get()
            || may_have_rule && duration > self.durations.safe_ticks.get()
        {
            return false;
        }
        let room = self.writer.room(tick, None);
        room.map(|room| {
            room.fill_and_settle(exit_word(top.token.id()));
            self.stack.pop(1);
        })
        .is_some()
    }

    /// Like [`Self::end_quickly`], for a call that is too short to keep.
    #[inline(always)]
    pub(super) fn drop_quickly(&self, top: Frame, tick: u64) -> bool {
        let duration = tick.wrapping_sub(top.start);
        let is_dropped = duration < self.durations.min_ticks.get()
            && duration <= self.durations.safe_ticks.get()
            && self.writer.room(tick, None).is_some()
            && self.rewind(top, tick);
        self.stack.pop(is_dropped.into());
        is_dropped
    }

    #[inline(always)]
    fn rewind(&self, top: Frame, tick: u64) -> bool {
        let caller_is_kept =
            tick.wrapping_sub(self.stack.frame(1).start) >= self.durations.min_ticks.get();
        self.writer.rewind(top.argument().is_some(), caller_is_kept)
    }

    /// Without a buffer, the shadow stack goes on alone, and tells the next buffer which calls are
    /// open. Returns whether an exit will find its frame.
    pub(super) fn record(
        &self,
        recorder: &'static Recorder,
        tick: u64,
        event: Event,
        timing: Timing,
    ) -> bool {
        match event {
            Event::Enter(mut frame) => {
                self.unwind(recorder, tick, self.frames_ended_by(&frame, timing));
                if self.stack.free_frames() == 0 {
                    return self.drop_event(recorder);
                }
                self.relate(&mut frame, &self.stack.frame(0));
                frame.start = tick;
                let entry = Record::Entry {
                    id: frame.token.id(),
                    argument: frame.argument(),
                };
                self.stack.push(frame, || self.write(recorder, tick, entry));
            }
            // A call that was unwound, or began in another recording, has no exit.
            Event::Exit { token } => match self.stack.find(token) {
                Some(above) => {
                    self.end_call(recorder, tick, above, Record::Exit { id: token.id() })
                }
                // Its entry was queued, and then found the stack full.
                None if self.stack.free_frames() == 0 => _ = self.drop_event(recorder),
                None => {}
            },
            Event::Return(exit) => self.record_return(recorder, tick, exit),
            Event::SpanEnd(span) => self.end_span(recorder, tick, span),
            Event::Custom(None, payload) => self.write(recorder, tick, Record::Event(payload)),
            Event::Custom(Some(kind), payload) => {
                self.write(recorder, tick, Record::TypedEvent(kind, payload))
            }
        }
        true
    }

    fn record_return(&self, recorder: &'static Recorder, tick: u64, exit: Return) {
        let Return {
            id,
            kind,
            stack_pointer,
        } = exit;
        let record = match kind {
            ReturnKind::TailSled => Record::TailExit { id },
            _ => Record::Exit { id },
        };
        let is_full = self.stack.free_frames() == 0;
        let is_too_deep = is_full && stack_pointer < self.stack.frame(0).stack_pointer;
        match (!is_too_deep).then(|| self.find_call(exit)).flatten() {
            Some(above) => self.end_call(recorder, tick, above, record),
            None if is_full => _ = self.drop_event(recorder),
            None => {
                // Its entry came before the recording, or was cleared away while its fiber waited.
                // A reader would pair it with any open call of the function, so those have to go too.
                let token = Token::of_sled(id, 0, false);
                let dead = self.dead_frames(
                    &Frame {
                        token,
                        start: tick,
                        stack_pointer,
                        argument: 0,
                    },
                    false,
                );
                let outermost = self.stack.frames().position(|frame| frame.token.id() == id);
                let namesakes = outermost.map_or(0, |below| self.stack.depth() - below);
                self.unwind(recorder, tick, dead.max(namesakes));
                self.write(recorder, tick, record);
                self.writer.note_stray_exit();
            }
        }
    }

    /// Ends the call that has `above` frames above it.
    fn end_call(&self, recorder: &'static Recorder, tick: u64, above: usize, exit: Record) {
        self.unwind(recorder, tick, above);
        let frame = self.stack.frame(0);
        let (id, duration) = (frame.token.id(), tick.saturating_sub(frame.start));
        let is_trigger = self.breaks_rule(recorder, id, duration);
        let is_dropped = duration < self.durations.min_ticks.get()
            && !is_trigger
            && self.unreported.get() == 0
            && self.rewind(frame, tick);
        if !is_dropped {
            self.write(recorder, tick, exit);
        }
        self.stack.pop(1);
        if is_trigger {
            self.trigger(recorder, id, frame.start, tick);
        }
    }

    #[inline]
    pub(super) fn breaks_rule(&self, recorder: &Recorder, id: u32, duration: u64) -> bool {
        duration > self.durations.safe_ticks.get()
            && recorder
                .limit_ticks(id)
                .is_some_and(|limit| duration > limit)
    }

    pub(super) fn trigger(&self, recorder: &Recorder, id: u32, start_tick: u64, end_tick: u64) {
        match self.life.claimed_slot() {
            Some(slot) => recorder.trigger(&slot, id, start_tick, end_tick),
            None => recorder.ring.count_missed_triggers(1),
        }
    }

    fn unwind(&self, recorder: &'static Recorder, tick: u64, frames: usize) {
        if frames > 0 {
            self.write(
                recorder,
                tick,
                Record::Unwound {
                    frames: frames as u32,
                },
            );
            self.stack.pop(frames);
        }
    }
}
