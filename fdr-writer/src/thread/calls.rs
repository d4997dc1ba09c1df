//! Writes entries and exits, and keeps the shadow stack in step with what a reader will see.

use fdr_ring::toggles::Field;
use fdr_ring::{Record, Trigger, exit_word};

use super::Thread;
use super::event::{Event, Return, ReturnKind, Timing};
use super::shadow_stack::{Frame, Token};
use crate::state::flags;
use crate::state::recorder::Recorder;
use crate::sys::arch;

impl Thread {
    /// The fast path of a guard's entry, whose record begins with `word`. It gives the token, or changes nothing.
    #[inline(always)]
    pub(super) fn enter_fast(
        &self,
        top: Frame,
        tick: u64,
        word: u32,
        argument: Option<u64>,
    ) -> Option<u64> {
        let room = self.writer.room(tick, argument)?;
        if arch::stack_pointer() >= top.stack_pointer || self.stack.is_full() {
            return None;
        }
        let token = Token::at(room.position(), word, argument.is_some());
        // SAFETY: the stack is not full.
        unsafe {
            self.stack
                .push_unchecked(token, tick, top.stack_pointer, argument)
        };
        room.fill(token.entry_word());
        Some(token.0)
    }

    /// The fast path of an exit that breaks no rule, whose frame `top` is. It changes nothing unless it succeeds.
    #[inline(always)]
    pub(super) fn exit_fast(&self, top: Frame, tick: u64) -> bool {
        if tick.wrapping_sub(top.start) < self.min_ticks.get() {
            return false;
        }
        let room = self.writer.room(tick, None);
        room.map(|room| {
            room.fill_and_settle(exit_word(top.token.id()));
            self.stack.pop(1);
        })
        .is_some()
    }

    /// Like [`Self::exit_fast`], for any call: it looks for a rule, and takes a short call's entry back.
    #[inline(always)]
    pub(super) fn exit_or_drop_fast(&self, top: Frame, tick: u64) -> bool {
        let duration = tick.wrapping_sub(top.start);
        if flags::broken_rule(top.token.id(), false, duration).is_some() {
            return false;
        }
        let Some(room) = self.writer.room(tick, None) else {
            return false;
        };
        if duration >= self.min_ticks.get() || !self.rewind(top, tick) {
            room.fill_and_settle(exit_word(top.token.id()));
        }
        self.stack.pop(1);
        true
    }

    #[inline(always)]
    fn rewind(&self, top: Frame, tick: u64) -> bool {
        let caller_is_kept = tick.wrapping_sub(self.stack.frame(1).start) >= self.min_ticks.get();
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
        let entered = match &event {
            Event::Enter(frame) => Some(frame),
            _ => None,
        };
        let is_tail_called = self.resume(recorder, tick, entered);
        match event {
            Event::Enter(mut frame) => {
                if is_tail_called {
                    frame.token = frame.token.tail_called();
                } else {
                    self.unwind(recorder, tick, self.frames_ended_by(&frame, timing));
                }
                if self.stack.is_full() && !self.deepen_stack() {
                    return self.drop_event(recorder);
                }
                self.complete_frame(&mut frame, &self.stack.frame(0));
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
                None if self.stack.is_full() => _ = self.drop_event(recorder),
                None => {}
            },
            Event::Return(exit) => self.record_return(recorder, tick, exit),
            Event::Catch(next) => self.unwind(recorder, tick, self.dead_frames(&next, true)),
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
            ReturnKind::TailSled(_) => Record::TailExit { id },
            _ => Record::Exit { id },
        };
        let is_full = self.stack.is_full();
        let is_too_deep = is_full && stack_pointer < self.stack.frame(0).stack_pointer;
        match (!is_too_deep).then(|| self.find_call(exit)).flatten() {
            Some(above) => {
                self.unwind(recorder, tick, above);
                let is_tail_called = self.stack.frame(0).token.is_tail_called();
                if is_tail_called {
                    self.end_call(recorder, tick, 0, record);
                }
                let id = self.stack.frame(0).token.id();
                match kind {
                    ReturnKind::TailSled(jump) => self.depart(recorder, tick, jump),
                    _ => self.end_call(recorder, tick, 0, Record::Exit { id }),
                }
            }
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
                let same_function = outermost.map_or(0, |below| self.stack.depth() - below);
                self.unwind(recorder, tick, dead.max(same_function));
                self.write(recorder, tick, record);
                self.writer.note_stray_exit();
            }
        }
    }

    /// Ends the call that has `above` frames above it.
    pub(super) fn end_call(
        &self,
        recorder: &'static Recorder,
        tick: u64,
        above: usize,
        exit: Record,
    ) {
        self.unwind(recorder, tick, above);
        let frame = self.stack.frame(0);
        let (id, duration) = (frame.token.id(), tick.saturating_sub(frame.start));
        let rule = flags::broken_rule(id, false, duration);
        let is_dropped = duration < self.min_ticks.get()
            && rule.is_none()
            && self.unreported.get() == 0
            && self.rewind(frame, tick);
        if !is_dropped {
            self.write(recorder, tick, exit);
        }
        self.stack.pop(1);
        if let Some(rule) = rule {
            self.trigger(recorder, (id, rule), frame.start, tick);
        }
    }

    /// Asks for a snapshot of a call that has broken a rule, right after its exit's record.
    #[cold]
    pub(super) fn trigger(
        &self,
        recorder: &Recorder,
        (id, rule): (u32, usize),
        start: u64,
        end: u64,
    ) {
        let ring = &recorder.ring;
        // Across a pause, the entry and the exit may be those of two calls.
        if (ring.toggles()).is_some_and(|toggles| start < toggles.get(Field::RulesFrom)) {
            return;
        }
        let slot = self.lifecycle.claimed_slot();
        let Some((slot, buffer)) = slot.and_then(|slot| Some((slot, slot.owned_buffer(ring)?)))
        else {
            return ring.count_missed_triggers(1);
        };
        let (owner, rule) = (slot.owner, rule as u32);
        ring.trigger(&Trigger {
            owner,
            id,
            rule,
            start,
            end,
            buffer,
        });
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
