//! Cuts a log into parts whose calls can be paired side by side.

use rayon::prelude::*;

use super::fast_forward::{fast_forward, fast_forward_in_parallel};
use super::pairer::{Pairer, pair};
use super::stack::Stack;
use super::visitor::CallVisitor;
use crate::blocks::BlockRef;
use crate::diagnostics::Error;
use crate::threads::Thread;

/// Consecutive blocks of one thread, and the calls that are open before them.
struct ThreadChunk<'a> {
    thread: &'a Thread,
    blocks: &'a [BlockRef],
    stack: Stack<'a>,
    ends_thread: bool,
}

/// A consecutive part of a log's calls, from [`Log::call_parts`](crate::Log::call_parts).
pub struct CallPart<'a>(Vec<ThreadChunk<'a>>);

impl<'a> CallPart<'a> {
    /// Pairs the part's entries and exits.
    pub fn visit(self, visitor: &mut impl CallVisitor<'a>) -> Result<(), Error> {
        for ThreadChunk {
            thread,
            blocks,
            stack,
            ends_thread,
        } in self.0
        {
            let mut pairer = Pairer::resume(thread, stack, visitor);
            pair(&mut pairer, blocks, visitor)?;
            if ends_thread {
                pairer.finish(visitor);
            }
        }
        Ok(())
    }
}

/// Cuts `threads` into a part for each core, and visits the parts in parallel.
pub(crate) fn fold_calls<'a, V>(
    threads: &'a [Thread],
    new_visitor: impl Fn() -> V + Sync,
) -> Result<Vec<V>, Error>
where
    V: CallVisitor<'a> + Send,
{
    let size: usize = threads.iter().map(Thread::size).sum();
    let part_size = size.div_ceil(rayon::current_num_threads());
    let mut parts = Parts::new(threads, part_size, fast_forward_in_parallel);
    // Splitting a thread means reading its start twice, so a little imbalance is cheaper.
    parts.slack = part_size / 16;
    parts.collect::<Result<Vec<_>, _>>().and_then(|parts| {
        let visited = parts.into_par_iter().with_max_len(1).map(|part| {
            let mut visitor = new_visitor();
            part.visit(&mut visitor).map(|()| visitor)
        });
        visited.collect()
    })
}

impl Thread {
    /// [`Log::call_parts`](crate::Log::call_parts) for some of a log's threads.
    pub fn call_parts(
        threads: &[Self],
        bytes: usize,
    ) -> impl Iterator<Item = Result<CallPart<'_>, Error>> + Send {
        Parts::new(threads, bytes, fast_forward)
    }
}

type FastForward = for<'a> fn(&mut Pairer<'a, ()>, &'a [BlockRef]) -> Result<(), Error>;

struct Parts<'a> {
    threads: &'a [Thread],
    /// The first thread's blocks that are in no part yet, and its stack before them.
    next_block: usize,
    stack: Stack<'a>,
    /// The first thread's size from `next_block` on.
    thread_left: usize,
    size: usize,
    /// A part may miss its size by this many bytes, if that avoids splitting a thread.
    slack: usize,
    /// How many bytes the parts so far lack in all. The next part makes up for them.
    shortfall: isize,
    fast_forward: FastForward,
}

impl<'a> Parts<'a> {
    fn new(threads: &'a [Thread], size: usize, fast_forward: FastForward) -> Self {
        let thread_left = threads.first().map_or(0, Thread::size);
        Self {
            threads,
            next_block: 0,
            stack: Stack::new(),
            thread_left,
            size,
            slack: 0,
            shortfall: 0,
            fast_forward,
        }
    }

    /// Takes about `wanted` bytes of the first thread, and says how many.
    fn take(&mut self, wanted: usize) -> Result<(ThreadChunk<'a>, usize), Error> {
        let thread = &self.threads[0];
        let rest = &thread.blocks[self.next_block..];
        let (mut count, mut size) = (0, 0);
        while count < rest.len() && (size < wanted || self.thread_left - size <= self.slack) {
            size += rest[count].range.len();
            count += 1;
        }
        let (blocks, ends_thread) = (&rest[..count], count == rest.len());
        let stack = std::mem::replace(&mut self.stack, Stack::new());
        if ends_thread {
            self.threads = &self.threads[1..];
            (self.next_block, self.thread_left) = (0, self.threads.first().map_or(0, Thread::size));
        } else {
            let mut pairer = Pairer::resume(thread, stack.clone(), &mut ());
            (self.fast_forward)(&mut pairer, blocks)?;
            (self.stack, self.next_block, self.thread_left) = (
                pairer.stack,
                self.next_block + count,
                self.thread_left - size,
            );
        }
        Ok((
            ThreadChunk {
                thread,
                blocks,
                stack,
                ends_thread,
            },
            size,
        ))
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Result<CallPart<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        // Each part copies the stack, so a deep stack calls for large parts.
        let wanted = self
            .size
            .saturating_add_signed(self.shortfall)
            .max(self.stack.depth() * 8)
            .max(self.slack + 1);
        let (mut chunks, mut size) = (Vec::new(), 0);
        while !self.threads.is_empty() && size + self.slack < wanted {
            match self.take(wanted - size) {
                Ok((chunk, taken)) => {
                    chunks.push(chunk);
                    size += taken;
                }
                Err(error) => {
                    self.threads = &[];
                    return Some(Err(error));
                }
            }
        }
        self.shortfall = wanted.saturating_sub(size) as isize;
        (!chunks.is_empty()).then_some(Ok(CallPart(chunks)))
    }
}

/// Pairs a whole thread on this core.
pub(crate) fn visit_thread<'a>(
    thread: &'a Thread,
    visitor: &mut impl CallVisitor<'a>,
) -> Result<(), Error> {
    CallPart(vec![ThreadChunk {
        thread,
        blocks: &thread.blocks,
        stack: Stack::new(),
        ends_thread: true,
    }])
    .visit(visitor)
}
