//! A position in one thread's events.

use super::batch::Piece;
use crate::steps::{Action, Step, Steps};
use crate::threads::Thread;

/// Hands out a thread's events up to a given time.
///
/// Events are ordered by their key, which is the largest tick of their thread so far. That is the
/// tick itself, unless the clock has stepped back.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    thread: &'a Thread,
    next_block: usize,
    steps: Option<Steps<'a>>,
    /// The next step that holds events; `None` at the thread's end.
    ahead: Option<Step<'a>>,
    last_key: u64,
    /// The tick of the last entry or exit.
    last_tick: u64,
    last_function: u32,
    is_at_start: bool,
    /// See [`EventBatch::omissions`](super::EventBatch::omissions). The planner takes them.
    pub omissions: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(thread: &'a Thread) -> Self {
        let mut cursor = Self {
            thread,
            next_block: 0,
            steps: None,
            ahead: None,
            last_key: 0,
            last_tick: 0,
            last_function: 0,
            is_at_start: true,
            omissions: 0,
        };
        cursor.look_ahead();
        cursor
    }

    /// The key of the next event.
    pub(super) fn next_key(&self) -> Option<u64> {
        self.ahead
            .as_ref()
            .map(|step| step.first_tick().max(self.last_key))
    }

    /// Takes the events with keys up to `horizon`, but stops after the piece that exceeds `budget`.
    /// Returns their number.
    pub(super) fn take(
        &mut self,
        horizon: u64,
        budget: usize,
        pieces: &mut Vec<Piece<'a>>,
    ) -> usize {
        let mut taken = 0;
        while let Some(step) = self.ahead.filter(|_| taken <= budget) {
            let (early, late) = step.split(|tick| tick <= horizon);
            if let Some(early) = early {
                taken += self.push_piece(early, pieces);
            }
            self.ahead = late;
            if late.is_some() {
                break;
            }
            self.look_ahead();
        }
        taken
    }

    fn push_piece(&mut self, step: Step<'a>, pieces: &mut Vec<Piece<'a>>) -> usize {
        let piece = Piece {
            thread: self.thread,
            step,
            min_key: self.last_key,
            last_function: self.last_function,
        };
        pieces.push(piece);
        self.last_key = self.last_key.max(step.last_tick());
        let function = match step.action {
            Action::Run { run, .. } => run.iter().next_back().map(|word| word.id()),
            Action::Function { id, .. } => Some(id),
            _ => None,
        };
        if let Some(function) = function {
            if step.first_tick() < self.last_tick {
                self.thread.blocks[self.next_block - 1].warn_clock_went_backwards();
            }
            (self.last_function, self.last_tick) = (function, step.last_tick());
        }
        piece.weight()
    }

    fn look_ahead(&mut self) {
        let mut is_after_gap = false;
        self.ahead = loop {
            let Some(step) = self.steps.as_mut().and_then(Iterator::next) else {
                let Some(block) = self.thread.blocks.get(self.next_block) else {
                    break None;
                };
                (self.steps, self.next_block) = (Some(Steps::new(block)), self.next_block + 1);
                continue;
            };
            match step.action {
                Action::Run { .. } | Action::Function { .. } | Action::UserEvent { .. } => {
                    break Some(step);
                }
                Action::OpenCalls(list) if self.is_at_start => {
                    self.omissions += u64::from(list.depth() > 0)
                }
                Action::Unwound { .. } => self.omissions += 1,
                Action::Gap => is_after_gap = true,
                _ => {}
            }
        };
        // A gap at either end of the thread lies in no call.
        self.omissions += u64::from(is_after_gap && !self.is_at_start && self.ahead.is_some());
        self.is_at_start = false;
    }
}
