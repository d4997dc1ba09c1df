//! The calls that are open on a live thread, worked out from its last buffer.

use std::sync::atomic::Ordering::Relaxed;

use super::{EXIT, LIVE, ThreadSlot};
use crate::ring::buffer::CURSOR;
use crate::ring::{BufferCopy, OpenCall, Record, Ring};

/// Changes with each record that a thread writes, unless a rewind takes that back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The index of its buffer.
    pub buffer: usize,
    generation: u64,
    cursor: u64,
    rewinds: u64,
}

impl<'a> Ring<'a> {
    /// The threads that have neither ended, nor begun an `exit` or an `exec`.
    pub fn live_slots(&self) -> impl Iterator<Item = ThreadSlot<'a>> {
        let live = self.slots().filter(|&(_, phase)| phase == LIVE);
        (live.map(|(slot, _)| slot)).filter(|slot| slot.words[EXIT].load(Relaxed) <= 1)
    }
}

impl ThreadSlot<'_> {
    /// Where the thread is writing.
    pub fn position(&self, ring: &Ring) -> Option<Position> {
        let buffer = self.last_buffer(ring)?;
        Some(Position {
            buffer: buffer.index,
            generation: buffer.generation()?,
            cursor: buffer.words[CURSOR].load(Relaxed),
            rewinds: buffer.words[crate::ring::buffer::REWINDS].load(Relaxed),
        })
    }
}

impl Position {
    /// The id and the start of each call that is open here or a little later, outermost first. A call that is too deep
    /// for a buffer's list, or may have lost its exit, has the id 0.
    pub fn open_calls(self, ring: &Ring, copy: &mut BufferCopy) -> Option<Vec<(u32, u64)>> {
        (ring.buffer(self.buffer)?.copy(self.generation, copy)).then_some(())?;
        let (header, listed, records) = copy.parts()?;
        let trusted = |call: OpenCall| match call.flags & OpenCall::UNTRUSTED {
            0 => (call.id, call.start),
            _ => (0, 0),
        };
        let mut stack: Vec<_> = listed.map(trusted).collect();
        // The unlisted calls lie between those and the buffer's own. It cannot close more than it has words.
        let depth = (header.depth as usize).min(stack.len() + ring.buffer_bytes());
        stack.resize(depth, (0, 0));
        for (tick, record) in records {
            match record {
                Record::Entry { id, .. } => stack.push((id, tick)),
                Record::Exit { id } | Record::TailExit { id } => {
                    stack.pop_if(|top| [0, id].contains(&top.0));
                }
                Record::Unwound { frames } => {
                    stack.truncate(stack.len().saturating_sub(frames as usize));
                }
                Record::Dropped { gap: true, .. } => stack.fill((0, 0)),
                _ => {}
            }
        }
        Some(stack)
    }
}
