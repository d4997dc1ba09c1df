//! Keeps one thread's records within a window of time.
//!
//! The window is one unbroken interval of the thread: from its first record at or after the start,
//! up to the next one after the end. Only the two blocks at the edges are written anew.

use std::ops::RangeInclusive;

use fdr_format::extension::{BlockStart, OpenCalls};
use fdr_format::{BlockWriter, Preamble};

use super::new_blocks::{Kept, NewBlocks};
use crate::blocks::BlockRef;
use crate::calls::{Pairer, Stack, fast_forward_in_parallel};
use crate::diagnostics::Error;
use crate::steps::{Action, Step, Steps, take_block_start, write_step};
use crate::threads::Thread;

pub(super) fn cut<'a>(
    thread: &'a Thread,
    span: RangeInclusive<u64>,
    gap_before: bool,
    new_blocks: &NewBlocks,
) -> Result<Vec<Kept<'a>>, Error> {
    let (from, to) = span.into_inner();
    let blocks = &thread.blocks[..];
    let reaches_window = |index: usize| match (&blocks[index], blocks.get(index + 1)) {
        (block, _) if block.info.block_start.is_some() => block.info.last_tick >= from,
        // A block of LLVM's does not say when it ends, but that is no later than the next begins.
        (_, Some(next)) if next.first_tick() < from => false,
        (block, _) => Steps::new(block).any(|step| step.last_tick() >= from),
    };
    let Some(first) = (0..blocks.len())
        .find(|&index| reaches_window(index))
        .filter(|_| from <= to)
    else {
        return Ok(Vec::new());
    };
    if first == 0 && blocks[0].first_tick() > to {
        return Ok(Vec::new());
    }
    let count = 1 + blocks[first + 1..]
        .iter()
        .take_while(|block| block.first_tick() <= to)
        .count();
    let goes_on = first + count < blocks.len();

    let mut kept = Vec::with_capacity(count);
    for (index, block) in blocks.iter().enumerate().skip(first).take(count) {
        let end =
            (index + 1 == first + count && to < u64::MAX).then_some(End { tick: to, goes_on });
        kept.push(if index == first && from > 0 {
            new_blocks.add(&opening_block(thread, index, from, gap_before, end)?, block)?
        } else if end.is_some() {
            let (open_calls, steps) = take_block_start(block);
            let mut start = BlockStart::default();
            (start.gap_before, start.open_calls) = (block.gap_before, open_calls);
            start.overwritten_events = block.info.overwritten_events;
            new_blocks.add(
                &fill(BlockWriter::new(&block.info.preamble(), &start), steps, end),
                block,
            )?
        } else {
            Kept::Whole(block)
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
    let block: &BlockRef = &thread.blocks[index];
    let mut pairer = Pairer::resume(thread, Stack::new(), &mut ());
    if !block
        .info
        .block_start
        .is_some_and(|block_start| block_start.lists_open_calls)
    {
        fast_forward_in_parallel(&mut pairer, &thread.blocks[..index])?;
    }
    let mut steps = Steps::new(block);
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
            .for_each(|early| pairer.apply(block, early, &mut ()));
        if late.is_some() {
            first_kept = late;
            break;
        }
    }

    let (depth, listed) = pairer.stack.to_list();
    let mut start = BlockStart::default();
    (start.gap_before, start.open_calls) = (gap_before, Some(OpenCalls::new(depth, &listed)));
    let follows_on = index > 0 && !block.gap_before;
    let tick = if follows_on {
        from
    } else {
        from.max(block.first_tick())
    };
    let cpu = first_kept.map_or(block.info.cpu, |step| step.cpu);
    let writer = BlockWriter::new(
        &Preamble {
            tick,
            cpu,
            ..block.info.preamble()
        },
        &start,
    );
    Ok(fill(writer, first_kept.into_iter().chain(steps), end))
}

fn fill<'a>(
    mut writer: BlockWriter,
    steps: impl Iterator<Item = Step<'a>>,
    end: Option<End>,
) -> Vec<u8> {
    let last_tick = end.map_or(u64::MAX, |end| end.tick);
    let mut goes_on = end.is_some_and(|end| end.goes_on);
    for step in steps {
        let (early, late) = step.split(|tick| tick <= last_tick);
        early
            .iter()
            .for_each(|early| write_step(&mut writer, early));
        if late.is_some() {
            goes_on = true;
            break;
        }
    }
    if goes_on && writer.tick() < last_tick {
        // The open calls are known to have lasted to the window's end.
        writer.set_tick(last_tick);
    }
    writer.finish()
}
