//! Reduces blocks to their effect on the stack, without knowing the stack.
//!
//! An entry directly followed by its own exit leaves any stack as it was, so such pairs cancel, from
//! the inside out. What remains is short, and the pairer replays it. Effects can be found in
//! parallel, which lets many cores share one thread and still get exactly the same calls.

use fdr_format::{FunctionRecord, FunctionRun};

use super::pairer::Pairer;
use crate::blocks::BlockRef;
use crate::steps::{Action, Step, prefetch_next_run, steps_of};
use crate::tables::{OffIndex, OnTimeCache};

/// Beyond this many steps, a [`StackEffect`] saves too little to be worth its memory.
const MAX_UNMATCHED: usize = 1 << 14;
const RECORD: u64 = FunctionRecord::SIZE as u64;

/// A step that did not cancel.
struct Unmatched<'a> {
    block: &'a BlockRef,
    step: Step<'a>,
    /// Cancelled calls account for the time up to this tick. From there to the step, it is the
    /// innermost call's self time.
    resume_tick: Option<u64>,
}

/// The steps of some blocks that are left once all matching pairs are removed.
pub(super) struct StackEffect<'a> {
    unmatched: Vec<Unmatched<'a>>,
}

impl<'a> StackEffect<'a> {
    /// `None` if too little cancels.
    pub(super) fn of(blocks: &'a [BlockRef], off: Option<&OffIndex>) -> Option<Self> {
        let mut on_times = OnTimeCache::default();
        // Where a call may be given up, the pairer must see the whole run.
        let mut pairs_cancel = |run: FunctionRun<'_>, from, to| {
            off.is_none_or(|off| {
                !off.has_start(from, to)
                    && run
                        .iter()
                        .all(|word| on_times.is_on(off, word.id(), from, to))
            })
        };
        let mut canceller = Canceller::new(blocks.first()?);
        for (block, step) in steps_of(blocks) {
            match step.action {
                Action::Run { run, last_tick } if pairs_cancel(run, step.tick, last_tick) => {
                    canceller.take_run(block, step, run)
                }
                Action::Other(_) | Action::Dropped { .. } => {}
                _ => {
                    canceller.end_sequence();
                    canceller.unmatched.push(Unmatched {
                        block,
                        step,
                        resume_tick: None,
                    });
                }
            }
            if canceller.unmatched.len() + canceller.cursor.open > MAX_UNMATCHED {
                return None;
            }
        }
        canceller.end_sequence();
        Some(Self {
            unmatched: canceller.unmatched,
        })
    }

    /// Does to the pairer's stack what the blocks would have done.
    pub(super) fn replay(self, pairer: &mut Pairer<'a, ()>) {
        for Unmatched {
            block,
            step,
            resume_tick,
        } in self.unmatched
        {
            if let Some(tick) = resume_tick {
                pairer.skip_to(tick);
            }
            pairer.apply(block, step, &mut ());
        }
    }
}

/// An entry that may yet cancel.
#[derive(Clone, Copy, Default)]
struct Candidate {
    function: u32,
    position: u64,
    tick: u64,
    /// Its caller's self time before it.
    caller_ticks: u64,
}

/// How far the cancelling has come.
#[derive(Clone, Copy, Default)]
struct Cursor {
    position: u64,
    tick: u64,
    /// How many candidates there are.
    open: usize,
    /// The innermost call's self time since the last record that stays.
    self_ticks: u64,
}

/// Cancels pairs within each sequence of adjacent runs.
///
/// A sequence's first and last records stay, so that the pairer sees its true span of time.
struct Canceller<'a> {
    unmatched: Vec<Unmatched<'a>>,
    block: &'a BlockRef,
    cpu: u16,
    cursor: Cursor,
    candidates: Vec<Candidate>,
    /// The record at `cursor`, if it may turn out to be the sequence's last.
    held: FunctionRun<'a>,
}

impl<'a> Canceller<'a> {
    fn new(block: &'a BlockRef) -> Self {
        Self {
            unmatched: Vec::new(),
            block,
            cpu: 0,
            cursor: Cursor::default(),
            candidates: Vec::new(),
            held: FunctionRun::default(),
        }
    }

    fn take_run(&mut self, block: &'a BlockRef, step: Step<'a>, mut run: FunctionRun<'a>) {
        if !self.held.is_empty() && step.position == self.cursor.position + RECORD {
            self.cancel_all(self.held);
        } else {
            self.end_sequence();
            let (first, rest) = run.split_at(1);
            (self.block, self.cpu, run) = (block, step.cpu, rest);
            self.cursor.tick = step.tick.wrapping_add(first.ticks());
            self.cursor.position = step.position + RECORD;
            self.keep(step.position, self.cursor.tick, None);
        }
        let (middle, last) = run.split_at(run.len().saturating_sub(1));
        self.cancel_all(middle);
        self.held = last;
    }

    fn end_sequence(&mut self) {
        if let Some((last, _)) = std::mem::take(&mut self.held).split_first() {
            self.keep_all_through(last.delta());
        }
    }

    fn cancel_all(&mut self, mut records: FunctionRun<'a>) {
        let room = self.candidates.len().max(self.cursor.open + records.len());
        self.candidates.resize(room, Candidate::default());
        while let Some((exit, rest)) =
            cancel(records, &mut self.cursor, &mut self.candidates).split_first()
        {
            self.keep_all_through(exit.delta());
            records = rest;
        }
    }

    /// Keeps the candidates, and the record at `cursor`, which has this `delta`.
    fn keep_all_through(&mut self, delta: u32) {
        let (cursor, delta) = (self.cursor, u64::from(delta));
        for index in 0..cursor.open {
            let entry = self.candidates[index];
            self.keep(entry.position, entry.tick, Some(entry.caller_ticks));
        }
        let tick = cursor.tick.wrapping_add(delta);
        self.keep(cursor.position, tick, Some(cursor.self_ticks + delta));
        self.cursor = Cursor {
            position: cursor.position + RECORD,
            tick,
            ..Cursor::default()
        };
    }

    fn keep(&mut self, position: u64, tick: u64, self_ticks: Option<u64>) {
        let offset = (position - self.block.position) as usize;
        let run = FunctionRun::scan(&self.block.bytes()[offset..][..FunctionRecord::SIZE]);
        let step = Step {
            tick: tick.wrapping_sub(run.ticks()),
            cpu: self.cpu,
            position,
            action: Action::Run {
                run,
                last_tick: tick,
            },
        };
        self.unmatched.push(Unmatched {
            block: self.block,
            step,
            resume_tick: self_ticks.map(|own| tick.wrapping_sub(own)),
        });
    }
}

/// Cancels pairs up to the first exit that is not the last candidate's, and returns the records from there on.
#[inline(never)]
fn cancel<'a>(
    mut records: FunctionRun<'a>,
    cursor: &mut Cursor,
    candidates: &mut [Candidate],
) -> FunctionRun<'a> {
    let end = cursor.position + records.as_bytes().len() as u64;
    let position = |rest: FunctionRun<'_>| end - rest.as_bytes().len() as u64;
    let (mut tick, mut open, mut self_ticks) = (cursor.tick, cursor.open, cursor.self_ticks);
    while let Some((word, rest)) = records.split_first() {
        prefetch_next_run(records);
        let delta = u64::from(word.delta());
        if word.is_entry() {
            if let Some((exit, rest)) = rest.split_first()
                && exit.is_exit_of(word)
            {
                tick = tick.wrapping_add(delta + u64::from(exit.delta()));
                (records, self_ticks) = (rest, self_ticks + delta);
                continue;
            }
            candidates[open] = Candidate {
                function: word.id(),
                position: position(records),
                tick: tick.wrapping_add(delta),
                caller_ticks: self_ticks + delta,
            };
            (open, self_ticks) = (open + 1, 0);
        } else if let Some(top) = candidates.get(open.wrapping_sub(1))
            && top.function == word.id()
        {
            (open, self_ticks) = (open - 1, top.caller_ticks);
        } else {
            break;
        }
        (records, tick) = (rest, tick.wrapping_add(delta));
    }
    *cursor = Cursor {
        position: position(records),
        tick,
        open,
        self_ticks,
    };
    records
}
