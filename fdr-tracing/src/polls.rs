//! The spans that each thread is in. One span may be entered by several threads, or twice by one.

use std::cell::RefCell;

use fdr_writer::internal::spans::Poll;

const MAX_DEPTH: usize = 256;

/// The address of a span's state, which is reused, and its number, which another layer may share.
pub(crate) type Key = (usize, u64);

struct Stack {
    depth: usize,
    polls: [(Key, Poll); MAX_DEPTH],
}

thread_local! {
    // It has no destructor, so it allocates nothing and lasts as long as its thread.
    static STACK: RefCell<Stack> = const {
        RefCell::new(Stack { depth: 0, polls: [((0, 0), Poll { token: 0, tick: 0 }); MAX_DEPTH] })
    };
}

#[inline]
fn with_stack<T>(work: impl FnOnce(&mut Stack) -> Option<T>) -> Option<T> {
    STACK.with(|stack| work(&mut *stack.try_borrow_mut().ok()?))
}

/// Keeps the poll that `enter` opens. Fails, without calling it, if there is no room.
#[inline]
pub(crate) fn push(span: Key, enter: impl FnOnce() -> Poll) -> Option<()> {
    with_stack(|stack| {
        let Some(place) = stack.polls.get_mut(stack.depth) else {
            stack.depth += 1;
            return None;
        };
        *place = (span, enter());
        stack.depth += 1;
        Some(())
    })
}

/// Takes the span's innermost poll, and says whether the thread is then out of the span.
#[inline]
pub(crate) fn pop(span: Key) -> Option<(Poll, bool)> {
    with_stack(|stack| {
        let Some(open) = stack.polls.get_mut(..stack.depth) else {
            stack.depth -= 1;
            return None;
        };
        let index = open.iter().rposition(|poll| poll.0 == span)?;
        let poll = open[index].1;
        if index + 1 < open.len() {
            open.copy_within(index + 1.., index);
        }
        stack.depth -= 1;
        Some((poll, open[..index].iter().all(|poll| poll.0 != span)))
    })
}
