//! Cuts a log into batches of events, each a short window of time across all threads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::batch::{EventBatch, Piece};
use super::cursor::Cursor;
use super::event::EventOrder;
use crate::threads::Thread;

/// The target size of a batch, in events. Its text then still fits a core's cache.
const BATCH: usize = 3000;

pub(crate) struct Planner<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The threads with events left: the next key, and the index of the cursor.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    order: EventOrder,
    /// The length of the next window in ticks, which follows the density of the events.
    span: u64,
    omissions: u64,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(threads: &'a [Thread], order: EventOrder) -> Self {
        let cursors = threads.iter().map(Cursor::new).collect();
        let mut planner = Self {
            cursors,
            waiting: BinaryHeap::new(),
            order,
            span: 1 << 16,
            omissions: 0,
        };
        (0..threads.len()).for_each(|index| planner.requeue(index));
        planner
    }

    fn requeue(&mut self, index: usize) {
        self.omissions += std::mem::take(&mut self.cursors[index].omissions);
        if let Some(key) = self.cursors[index].next_key() {
            self.waiting.push(Reverse((
                if self.order == EventOrder::Time {
                    key
                } else {
                    0
                },
                index,
            )));
        }
    }

    /// Takes from the threads in turn, for when their events are all tied or need no merging.
    fn take_in_turn(&mut self, key: u64, horizon: u64, pieces: &mut Vec<Piece<'a>>) {
        let mut taken = 0;
        while let Some(&Reverse((_, index))) = self
            .waiting
            .peek()
            .filter(|next| next.0.0 == key && taken < BATCH)
        {
            self.waiting.pop();
            taken += self.cursors[index].take(horizon, BATCH - taken, pieces);
            self.requeue(index);
        }
    }

    /// Takes all events up to `horizon` and returns their number or, if they are too many, takes none.
    fn take_window(&mut self, horizon: u64, pieces: &mut Vec<Piece<'a>>) -> Option<usize> {
        let mut active = Vec::new();
        while let Some(&Reverse((_, index))) =
            self.waiting.peek().filter(|next| next.0.0 <= horizon)
        {
            self.waiting.pop();
            active.push(index);
        }
        // The merge is stable, so this is the order of ties.
        active.sort_unstable();
        let budget = 4 * BATCH + 4 * active.len();
        let mut taken = 0;
        let mut moved = Vec::with_capacity(active.len());
        for &index in &active {
            let mut cursor = self.cursors[index].clone();
            taken += cursor.take(horizon, budget - taken, pieces);
            moved.push(cursor);
            if taken > budget {
                pieces.clear();
                active.iter().for_each(|&index| self.requeue(index));
                return None;
            }
        }
        for (index, cursor) in active.into_iter().zip(moved) {
            self.cursors[index] = cursor;
            self.requeue(index);
        }
        Some(taken)
    }
}

impl<'a> Iterator for Planner<'a> {
    type Item = EventBatch<'a>;

    fn next(&mut self) -> Option<EventBatch<'a>> {
        let &Reverse((start, _)) = self.waiting.peek()?;
        let mut pieces = Vec::new();
        if self.order == EventOrder::Thread {
            self.take_in_turn(start, u64::MAX, &mut pieces);
            return Some(EventBatch::in_order(
                pieces,
                std::mem::take(&mut self.omissions),
            ));
        }
        while self.span > 0 {
            if let Some(taken) = self.take_window(start.saturating_add(self.span - 1), &mut pieces)
            {
                let fitting = u128::from(self.span) * BATCH as u128 / taken.max(BATCH / 4) as u128;
                self.span = fitting.clamp(1, u64::MAX.into()) as u64;
                return Some(EventBatch::to_merge(
                    pieces,
                    std::mem::take(&mut self.omissions),
                ));
            }
            self.span /= 4;
        }
        self.span = 1;
        self.take_in_turn(start, start, &mut pieces);
        Some(EventBatch::in_order(
            pieces,
            std::mem::take(&mut self.omissions),
        ))
    }
}
