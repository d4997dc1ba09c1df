//! A thread's calls as an iterator.

use std::collections::VecDeque;

use super::call::{Call, CallStatus, Entry};
use super::pairer::Pairer;
use super::stack::Stack;
use super::visitor::CallVisitor;
use crate::blocks::BlockRef;
use crate::steps::steps_of;
use crate::threads::Thread;

impl Thread {
    /// The thread's calls, complete or not, in the order in which they end.
    ///
    /// This is the simple way; [`Log::fold_calls`](crate::Log::fold_calls) is several times faster.
    /// It holds the open calls in memory without the limit of [`MAX_DEPTH`](crate::MAX_DEPTH).
    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.calls_from(0)
    }

    /// The calls that are open at the thread's last record, outermost first.
    ///
    /// In our logs this reads from the last block that lists them all, so their self times cover only that.
    pub fn unfinished_calls(&self) -> Vec<Call<'_>> {
        let lists = |block: &BlockRef| {
            block
                .info
                .block_start
                .is_some_and(|block_start| block_start.lists_open_calls)
        };
        let calls = self.calls_from(self.blocks.iter().rposition(lists).unwrap_or(0));
        let mut open: Vec<_> = calls
            .filter(|call| call.status == CallStatus::Unfinished)
            .collect();
        open.reverse();
        open
    }

    fn calls_from(&self, first_block: usize) -> impl Iterator<Item = Call<'_>> {
        let mut ended = Ended(VecDeque::new());
        let mut pairer = Some(Pairer::resume(self, Stack::new(), &mut ended));
        let mut steps = steps_of(&self.blocks[first_block..]);
        std::iter::from_fn(move || {
            while ended.0.is_empty() {
                match steps.next() {
                    Some((block, step)) => pairer.as_mut()?.apply(block, step, &mut ended),
                    None => pairer.take()?.finish(&mut ended),
                }
            }
            ended.0.pop_front()
        })
    }
}

struct Ended<'a>(VecDeque<Call<'a>>);

impl<'a> CallVisitor<'a> for Ended<'a> {
    type Frame = ();

    fn begin_thread(&mut self, _: &'a Thread) {}

    fn enter(&mut self, _: &Entry<'a>, (): &mut ()) {}

    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.0.push_back(*call);
    }
}
