//! Turns one log's function ids and ticks into those of its set.

use rustc_hash::FxHashMap;

use crate::calls::{Call, CallVisitor, Entry, Span};
use crate::clock::Clock;
use crate::events::Event;
use crate::threads::Thread;

/// Passes one log's calls on in the set's ids and ticks.
pub(crate) struct Translator<'a, V> {
    pub visitor: V,
    pub(super) new_ids: &'a FxHashMap<u32, u32>,
    pub(super) from: Clock,
    pub(super) to: Clock,
}

impl<V> Translator<'_, V> {
    #[inline]
    fn id(&self, id: u32) -> u32 {
        self.new_ids.get(&id).copied().unwrap_or(id)
    }

    #[inline]
    fn ticks(&self, ticks: u64) -> u64 {
        let is_same_rate = self.from.ticks_per_second() == self.to.ticks_per_second();
        if is_same_rate {
            ticks
        } else if self.to.ticks_per_second() == 1_000_000_000 {
            self.from.nanoseconds(ticks)
        } else {
            self.to.ticks(self.from.nanoseconds(ticks))
        }
    }

    #[inline]
    pub(super) fn tick(&self, tick: u64) -> u64 {
        let distance = self.ticks(tick.abs_diff(self.from.start_tick()));
        if tick < self.from.start_tick() {
            self.to.start_tick().saturating_sub(distance)
        } else {
            self.to.start_tick().saturating_add(distance)
        }
    }
}

impl<'a, V: CallVisitor<'a>> CallVisitor<'a> for Translator<'_, V> {
    type Frame = V::Frame;

    fn begin_thread(&mut self, thread: &'a Thread) -> V::Frame {
        self.visitor.begin_thread(thread)
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut V::Frame) -> V::Frame {
        let (function, tick, seen_tick) = (
            self.id(entry.function),
            self.tick(entry.tick),
            self.tick(entry.seen_tick),
        );
        self.visitor.enter(
            &Entry {
                function,
                tick,
                seen_tick,
                ..*entry
            },
            parent,
        )
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, frame: V::Frame, parent: &mut V::Frame) {
        let start_tick = self.tick(call.start_tick);
        // The duration is scaled as a whole, so that it does not depend on how its ends round.
        let end_tick = start_tick.saturating_add(self.ticks(call.elapsed_ticks()));
        let (function, self_ticks) = (self.id(call.function), self.ticks(call.self_ticks));
        self.visitor.leave(
            &Call {
                function,
                start_tick,
                end_tick,
                self_ticks,
                ..*call
            },
            frame,
            parent,
        );
    }

    fn user_event(&mut self, event: &Event<'a>) {
        self.visitor.user_event(&Event {
            function: self.id(event.function),
            tick: self.tick(event.tick),
            ..*event
        });
    }

    fn span(&mut self, span: &Span) {
        self.visitor.span(&Span {
            function: self.id(span.function),
            start_tick: self.tick(span.start_tick),
            end_tick: self.tick(span.end_tick),
            running_ticks: self.ticks(span.running_ticks),
            ..*span
        });
    }

    fn gap(&mut self, tick: u64) {
        self.visitor.gap(self.tick(tick));
    }
}
