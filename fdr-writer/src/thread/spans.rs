//! A span's polls, which are calls whose ticks the caller wants to know, and its end.

use fdr_format::extension::SpanEnd;
use fdr_ring::Record;

use super::event::Event;
use super::shadow_stack::Token;
use super::{Thread, with_thread};
use crate::state::flags;
use crate::state::recorder::{self, Recorder};
use crate::state::site::Site;
use crate::sys::arch;

/// Records an entry, and returns its token and its tick.
#[inline]
pub fn enter(site: &Site, number: u64) -> (u64, u64) {
    with_thread(|thread| thread.timed(|| thread.enter(site, Some(number))))
}

/// Records an exit, and returns its tick.
#[inline]
pub fn exit(token: u64) -> u64 {
    with_thread(|thread| thread.timed(|| thread.exit(Token(token)))).1
}

/// Records the end of a span, if the recording `epoch` is still on.
#[inline]
pub fn end(span: &SpanEnd, epoch: u32) {
    let here = arch::stack_pointer();
    with_thread(|thread| {
        let end = |_, tick: u64| {
            let duration = tick.saturating_sub(span.start_tick);
            let is_done = flags::broken_rule(span.function, true, duration).is_none()
                && (duration < thread.min_ticks.get()
                    || thread.writer.append_quickly(tick, Record::SpanEnd(*span)));
            is_done.then_some(0)
        };
        if recorder::active_epoch() == epoch && thread.try_fast_path(end).is_none() {
            thread.run(|recorder| {
                recorder.epoch == epoch && thread.submit(recorder, Some(Event::SpanEnd(span)), here)
            });
        }
    });
}

impl Thread {
    /// Takes the tick from the record that `work` writes, if any: the clock costs as much as a record.
    #[inline(always)]
    fn timed<T>(&self, work: impl FnOnce() -> T) -> (T, u64) {
        let before = self.writer.last_tick();
        let result = work();
        let tick = match self.writer.last_tick() {
            after if after > before => after,
            _ => recorder::active().map_or(0, |recorder| recorder.clock.now()),
        };
        (result, tick)
    }

    pub(super) fn end_span(&self, recorder: &'static Recorder, tick: u64, span: &SpanEnd) {
        let duration = tick.saturating_sub(span.start_tick);
        let rule = flags::broken_rule(span.function, true, duration);
        if rule.is_some() || duration >= self.min_ticks.get() {
            self.write(recorder, tick, Record::SpanEnd(*span));
        }
        if let Some(rule) = rule {
            self.trigger(recorder, (span.function, rule), span.start_tick, tick);
        }
    }
}
