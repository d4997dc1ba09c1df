//! Gives one part's edges, events and gaps to a sink.

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, Event, EventKind, Thread};

use super::{Cursor, Timeline, TimelineSink, key_of};
use crate::ordered::Output;

pub(super) struct Emitter<'a, 'q, 'w, S> {
    timeline: &'a Timeline<'a>,
    sink: &'a mut S,
    output: &'a mut Output<'q, 'w>,
    /// The cursor of the next thread to begin. Only a part's first can be in mid-thread.
    inherited: Cursor,
    cursor: Cursor,
    /// Whether any clock in the log steps back. If none does, the cursor can stay where it is.
    has_shifts: bool,
    /// Unfinished calls last at least until this time.
    open_until: u64,
    /// The last tick before a gap whose end has not been seen yet.
    open_gap: Option<u64>,
    /// The last record was a block's list of open calls. A gap that the list reports lies further back.
    is_in_list: bool,
}

impl<'a, 'q, 'w, S: TimelineSink> Emitter<'a, 'q, 'w, S> {
    pub(super) fn new(
        timeline: &'a Timeline<'a>,
        inherited: Cursor,
        sink: &'a mut S,
        output: &'a mut Output<'q, 'w>,
    ) -> Self {
        Self {
            timeline,
            sink,
            output,
            inherited,
            cursor: inherited,
            has_shifts: timeline.prepass.longest_shift > 0,
            open_until: 0,
            open_gap: None,
            is_in_list: false,
        }
    }

    pub(super) fn finish(mut self) {
        self.end_gap(None);
        self.sink.end_part(&mut self.output.buffer);
    }

    /// Where the thread's next edge is drawn.
    #[inline(always)]
    fn edge_time(&mut self, mut tick: u64) -> u64 {
        if self.has_shifts {
            tick = self.cursor.advance(tick);
        }
        self.timeline.time(tick)
    }

    /// Notes that the thread has a record at `tick`.
    #[inline(always)]
    fn see(&mut self, tick: u64) {
        self.output.flush_if_large();
        if !S::DRAWS_GAPS {
            return;
        }
        self.is_in_list = false;
        // Calls that ended in the gap are closed at its start.
        if self.open_gap.is_some_and(|start| start != tick) {
            self.end_gap(Some(tick));
        }
    }

    #[cold]
    fn end_gap(&mut self, end: Option<u64>) {
        if let Some(start) = self.open_gap.take() {
            let [start, end] = [start, end.unwrap_or(start).max(start)]
                .map(|tick| self.timeline.time(self.cursor.place(tick)));
            self.sink.gap(start, end, &mut self.output.buffer);
        }
    }
}

impl<'l, S: TimelineSink> CallVisitor<'l> for Emitter<'_, '_, '_, S> {
    /// The call's label.
    type Frame = u32;

    fn begin_thread(&mut self, thread: &'l Thread) -> u32 {
        self.end_gap(None);
        self.cursor = std::mem::take(&mut self.inherited);
        if S::DRAWS_WAITS && self.timeline.nests_waits() {
            let tick = self.timeline.last_wait_ticks.get(&key_of(thread));
            self.open_until = tick.map_or(0, |&tick| self.timeline.time(tick));
        }
        let is_continued = self.cursor.last_tick.is_some();
        self.sink.begin_thread(key_of(thread), is_continued);
        0
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'l>, _: &mut u32) -> u32 {
        let label = if S::USES_LABELS {
            self.timeline.prepass.label(entry)
        } else {
            entry.function
        };
        if entry.origin != EntryOrigin::Resumed {
            self.see(entry.seen_tick);
            if S::DRAWS_GAPS {
                self.is_in_list = entry.origin == EntryOrigin::Listed;
            }
            let time = self.edge_time(entry.tick);
            self.sink.open(label, time, entry, &mut self.output.buffer);
        }
        label
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'l>, label: u32, _: &mut u32) {
        self.see(call.end_tick);
        let mut time = self.edge_time(call.end_tick);
        if S::DRAWS_WAITS && call.status == CallStatus::Unfinished {
            time = time.max(self.open_until);
        }
        self.sink.close(label, time, call, &mut self.output.buffer);
    }

    fn user_event(&mut self, event: &Event<'l>) {
        if let EventKind::User {
            event_type,
            payload,
            ..
        } = event.kind
        {
            self.see(event.tick);
            let time = self.timeline.time(self.cursor.place(event.tick));
            self.sink
                .event(time, event_type, payload, &mut self.output.buffer);
        }
    }

    fn gap(&mut self, tick: u64) {
        if S::DRAWS_GAPS && !self.is_in_list {
            self.open_gap.get_or_insert(tick);
        }
    }
}
