//! Waits as slices on their threads' own tracks, and wake-ups as flows.
//!
//! The engine sorts edges by time, and keeps the file's order among equal times. A wait's end is written before
//! all calls and its start after them, so a call that shares a tick with it is never drawn inside it.

use std::io::{self, Write};

use fdr_indexer::{Frame, Frames};

use super::compact::compact;
use super::names::Names;
use super::packet::{Edge, Event, Key, Table, event};
use super::tracks::{Lane, Tracks};
use crate::timeline::waits::{DrawnWait, WOKEN};
use crate::timeline::{Stacks, ThreadKey, Timeline};

/// What a wait takes in a log without its stack, at least.
const WAIT_BYTES: usize = 96;

pub(super) struct Waits<'a> {
    pub timeline: &'a Timeline<'a>,
    pub tracks: &'a Tracks,
    pub stacks: &'a Stacks<'a>,
    pub names: &'a mut Names,
}

impl<'a> Waits<'a> {
    /// Writes the ends and the flows, and returns how many marks the flows have.
    pub(super) fn write_ends(&mut self, out: &mut dyn Write) -> io::Result<u64> {
        let mut marks = 0;
        self.write_each(true, out, |this, drawn, track, bytes| {
            if let Some((wake, time)) = drawn.wake {
                let waker = this.track((wake.pid, wake.tid, wake.incarnation), bytes);
                let add_stack = this.stack(wake.frames, wake.cut, bytes);
                event(bytes, waker, Edge::Instant, time, |mark| {
                    mark.name(&String::from_utf8_lossy(wake.call))
                        .named_text("wake", wake.kind.name());
                    add_stack(mark.begin_flow(drawn.id));
                });
                event(bytes, track, Edge::Instant, drawn.end, |mark| {
                    mark.name(WOKEN).end_flow(drawn.id);
                });
                marks += 2;
            }
            event(bytes, track, Edge::End, drawn.end, |_| {});
        })?;
        Ok(marks)
    }

    /// Returns how many waits there are.
    pub(super) fn write_starts(&mut self, out: &mut dyn Write) -> io::Result<u64> {
        self.write_each(false, out, |this, drawn, track, bytes| {
            let add_stack = this.stack(drawn.wait.frames, drawn.wait.cut, bytes);
            event(bytes, track, Edge::Begin, drawn.start, |slice| {
                for (key, text) in drawn.texts().iter().filter(|it| !it.1.is_empty()) {
                    slice.named_text(key, text);
                }
                add_stack(slice.name(&drawn.name()));
            });
        })
    }

    fn write_each(
        &mut self,
        has_wakes: bool,
        out: &mut dyn Write,
        mut write: impl FnMut(&mut Self, &DrawnWait<'_>, u64, &mut Vec<u8>),
    ) -> io::Result<u64> {
        let (mut bytes, mut log_bytes, mut count) = (Vec::new(), 0, 0);
        let mut waits = self.timeline.waits(has_wakes).peekable();
        while let Some(drawn) = waits.next() {
            let wait = &drawn.wait;
            let track = self.track((wait.pid, wait.tid, wait.incarnation), &mut bytes);
            write(self, &drawn, track, &mut bytes);
            // Half for each edge.
            log_bytes += (WAIT_BYTES + size_of::<Frame>() * wait.frames.iter().len()) / 2;
            count += 1;
            if bytes.len() > super::BATCH_BYTES || waits.peek().is_none() {
                compact(&mut bytes, std::mem::take(&mut log_bytes));
                out.write_all(&bytes)?;
                bytes.clear();
            }
        }
        Ok(count)
    }

    fn track(&self, thread: ThreadKey, out: &mut Vec<u8>) -> u64 {
        let own = self.tracks.of_thread(thread);
        if self.timeline.nests_waits() {
            own
        } else {
            self.tracks.open(own, Lane::Waits, out)
        }
    }

    /// Interns a stack's names, and returns what annotates an event with it.
    fn stack(
        &mut self,
        frames: Frames<'_>,
        is_cut: bool,
        out: &mut Vec<u8>,
    ) -> impl FnOnce(&mut Event<'_>) + use<> {
        let functions = self.stacks.expand(frames, is_cut).into_iter().rev();
        let ids = Vec::from_iter(functions.map(|it| self.names.id_in(Table::Strings, it, out)));
        let place = self.stacks.place(frames);
        move |event| {
            event.interned_texts(Key::Stack, ids.into_iter());
            if let Some(place) = place {
                event.named_text("place", &place);
            }
        }
    }
}
