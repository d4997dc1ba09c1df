//! Keeps one thread's records within a window of time.
//!
//! The window is one unbroken stretch of the thread: from its first record at or after the start,
//! up to the next one after the end. Only the two blocks at the edges are written anew.

use std::ops::RangeInclusive;

use fdr_format::extension::{BlockStart, OpenCalls};
use fdr_format::{BlockWriter, Preamble};

use super::new_blocks::{Kept, NewBlocks};
use crate::blocks::Segment;
use crate::calls::{Pairer, Stack, skim_in_parallel};
use crate::diagnostics::Error;
use crate::steps::{Action, Step, Steps, take_block_start, write_step};
use crate::threads::Thread;

pub(super) fn cut<'a>(
    thread: &'a Thread,
    span: RangeInclusive<u64>,
    gap_before: bool,
    blocks: &NewBlocks,
) -> Result<Vec<Kept<'a>>, Error> {
    let (from, to) = span.into_inner();
    let segments = &thread.segments[..];
    let reaches_window = |index: usize| match (&segments[index], segments.get(index + 1)) {
        (segment, _) if segment.block.own.is_some() => segment.block.last_tick >= from,
        // A foreign block does not say when it ends, but that is no later than the next begins.
        (_, Some(next)) if next.first_tick() < from => false,
        (segment, _) => Steps::new(segment).any(|step| step.last_tick() >= from),
    };
    let Some(first) = (0..segments.len())
        .find(|&index| reaches_window(index))
        .filter(|_| from <= to)
    else {
        return Ok(Vec::new());
    };
    if first == 0 && segments[0].first_tick() > to {
        return Ok(Vec::new());
    }
    let count = 1 + segments[first + 1..]
        .iter()
        .take_while(|segment| segment.first_tick() <= to)
        .count();
    let goes_on = first + count < segments.len();

    let mut kept = Vec::with_capacity(count);
    for (index, segment) in segments.iter().enumerate().skip(first).take(count) {
        let end =
            (index + 1 == first + count && to < u64::MAX).then_some(End { tick: to, goes_on });
        kept.push(if index == first && from > 0 {
            blocks.add(
                &opening_block(thread, index, from, gap_before, end)?,
                segment,
            )?
        } else if end.is_some() {
            let (open_calls, steps) = take_block_start(segment);
            let mut start = BlockStart::default();
            (start.gap_before, start.open_calls) = (segment.gap_before, open_calls);
            start.overwritten_events = segment.block.overwritten_events;
            blocks.add(
                &fill(
                    BlockWriter::new(&segment.block.preamble(), &start),
                    steps,
                    end,
                ),
                segment,
            )?
        } else {
            Kept::Whole(segment)
        });
    }
    Ok(kept)
}

#[derive(Clone, Copy)]
struct End {
    tick: u64,
    /// The thread has later blocks.
    goes_on: bool,
}

/// What is left of block `index` from `from` on, with the calls that are open then.
fn opening_block(
    thread: &Thread,
    index: usize,
    from: u64,
    gap_before: bool,
    end: Option<End>,
) -> Result<Vec<u8>, Error> {
    let segment: &Segment = &thread.segments[index];
    let mut pairer = Pairer::resume(thread, Stack::new(), &mut ());
    if !segment.block.own.is_some_and(|own| own.lists_open_calls) {
        skim_in_parallel(&mut pairer, &thread.segments[..index])?;
    }
    let mut steps = Steps::new(segment);
    let (mut first_kept, mut has_begun) = (None, false);
    for step in steps.by_ref() {
        // These say what was open before the block's first record, whenever that is.
        let is_opening = !has_begun && matches!(step.action, Action::Gap | Action::OpenCalls(_));
        let (early, late) = if is_opening {
            (Some(step), None)
        } else {
            step.split(|tick| tick < from)
        };
        has_begun |= !is_opening;
        early
            .into_iter()
            .for_each(|early| pairer.apply(segment, early, &mut ()));
        if late.is_some() {
            first_kept = late;
            break;
        }
    }

    let (depth, listed) = pairer.stack.to_list();
    let mut start = BlockStart::default();
    (start.gap_before, start.open_calls) = (gap_before, Some(OpenCalls::new(depth, &listed)));
    let follows_on = index > 0 && !segment.gap_before;
    let tick = if follows_on {
        from
    } else {
        from.max(segment.first_tick())
    };
    let cpu = first_kept.map_or(segment.block.cpu, |step| step.cpu);
    let block = BlockWriter::new(
        &Preamble {
            tick,
            cpu,
            ..segment.block.preamble()
        },
        &start,
    );
    Ok(fill(block, first_kept.into_iter().chain(steps), end))
}

fn fill<'a>(
    mut block: BlockWriter,
    steps: impl Iterator<Item = Step<'a>>,
    end: Option<End>,
) -> Vec<u8> {
    let last_tick = end.map_or(u64::MAX, |end| end.tick);
    let mut goes_on = end.is_some_and(|end| end.goes_on);
    for step in steps {
        let (early, late) = step.split(|tick| tick <= last_tick);
        early.iter().for_each(|early| write_step(&mut block, early));
        if late.is_some() {
            goes_on = true;
            break;
        }
    }
    if goes_on && block.tick() < last_tick {
        // The open calls are known to have lasted to the window's end.
        block.set_tick(last_tick);
    }
    block.finish()
}
