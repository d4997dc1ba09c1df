//! Runs of function records, which are nearly all of a log.

use fdr_format::{Arguments, FunctionKind, FunctionRecord, FunctionRun, FunctionWord};

use super::frames::End;
use super::{Ending, Pairer};
use crate::blocks::BlockRef;
use crate::calls::call::{CallStatus, Entry, EntryOrigin};
use crate::calls::stack::Frame;
use crate::calls::visitor::CallVisitor;
use crate::steps::{Step, prefetch_next_run};

/// A position in a run.
struct Cursor<'a> {
    rest: FunctionRun<'a>,
    /// The time base of the next record.
    tick: u64,
    position: u64,
    cpu: u16,
}

impl<'a, T> Pairer<'a, T> {
    #[inline]
    pub(super) fn run<V: CallVisitor<'a, Frame = T>>(
        &mut self,
        block: &BlockRef,
        step: Step<'a>,
        run: FunctionRun<'a>,
        visitor: &mut V,
    ) {
        let first_delta = run.iter().next().map_or(0, |word| word.delta());
        self.advance(block, step.tick.wrapping_add(first_delta.into()), visitor);
        // The loop charges every delta to the top, and `advance` has just charged the first.
        let top = self.top();
        top.self_ticks = top.self_ticks.wrapping_sub(first_delta.into());

        let mut cursor = Cursor {
            rest: run,
            tick: step.tick,
            position: step.position,
            cpu: self.cpu,
        };
        loop {
            let stack = &mut self.stack;
            stack.frames.reserve(1);
            pair_ordinary(&mut stack.frames, stack.ordinary_from, &mut cursor, visitor);
            stack.tick = cursor.tick;
            let Some((word, rest)) = cursor.rest.split_first() else {
                return;
            };
            if !word.is_entry() {
                cursor.tick = cursor.tick.wrapping_add(word.delta().into());
                self.advance(block, cursor.tick, visitor);
                let tail = word.kind() == FunctionKind::TailExit;
                self.exit(word.id(), cursor.position, tail, visitor);
                cursor.rest = rest;
                cursor.position += FunctionRecord::SIZE as u64;
            }
        }
    }
}

/// The loop that nearly every record goes through. It stops at an entry for which `frames` has no
/// room, and at an exit that is not that of a top at `floor` or above.
///
/// It is not inlined, and never allocates, so that its state stays in registers.
#[inline(never)]
fn pair_ordinary<'a, V: CallVisitor<'a>>(
    frames: &mut Vec<Frame<V::Frame>>,
    floor: usize,
    cursor: &mut Cursor<'a>,
    visitor: &mut V,
) {
    let (mut rest, mut tick, cpu) = (cursor.rest, cursor.tick, cursor.cpu);
    let end_position = cursor.position + rest.as_bytes().len() as u64;
    let position = |rest: FunctionRun<'_>| end_position - rest.as_bytes().len() as u64;
    let end = |exit: FunctionWord, tick, depth: usize| End {
        tick,
        cpu,
        depth: depth as u32,
        status: CallStatus::Complete,
        arguments: Arguments::default(),
        continued: false,
        ending: Ending::Exit {
            tail: exit.kind() == FunctionKind::TailExit,
        },
    };
    let Some(mut own) = frames.last().map(|top| top.self_ticks) else {
        return;
    };
    while let Some((word, after)) = rest.split_first() {
        prefetch_next_run(rest);
        let (delta, count, is_full) = (
            word.delta().into(),
            frames.len(),
            frames.len() == frames.capacity(),
        );
        let Some(top) = frames.last_mut() else { break };
        if word.is_entry() {
            if is_full {
                break;
            }
            (tick, own) = (tick.wrapping_add(delta), own.wrapping_add(delta));
            let entry = Entry {
                function: word.id(),
                tick,
                arguments: Arguments::default(),
                id: position(rest),
                depth: (count - 1) as u32,
                origin: EntryOrigin::Recorded,
                seen_tick: tick,
                cpu,
            };
            let mut frame = Frame::open(&entry, top, visitor);
            // Most calls make none, and need no place on the stack.
            if let Some((exit, after)) = after.split_first()
                && exit.is_exit_of(word)
            {
                frame.self_ticks = exit.delta().into();
                (tick, rest) = (tick.wrapping_add(frame.self_ticks), after);
                frame.close(end(exit, tick, count - 1), top, visitor);
                continue;
            }
            top.self_ticks = std::mem::take(&mut own);
            frames.push(frame);
        } else if count > floor
            && top.function == word.id()
            && let Some(mut frame) = frames.pop()
            && let Some(parent) = frames.last_mut()
        {
            frame.self_ticks = own.wrapping_add(delta);
            (tick, own) = (tick.wrapping_add(delta), parent.self_ticks);
            frame.close(end(word, tick, count - 2), parent, visitor);
        } else {
            break;
        }
        rest = after;
    }
    if let Some(top) = frames.last_mut() {
        top.self_ticks = own;
    }
    (cursor.rest, cursor.tick, cursor.position) = (rest, tick, position(rest));
}
