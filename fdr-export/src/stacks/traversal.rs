//! Traverses a top-down tree, and computes each node's self amount.

use std::io;

use fdr_analysis::tree::{Profile, Walker};
use fdr_indexer::Warning;

use super::{cut_at, thread_frame};

/// The part of a node's amount that none of its children has.
#[derive(Clone, Copy, Default)]
pub(super) struct SelfAmount {
    pub count: u64,
    pub value: u64,
}

/// Keeps the path to the walker's node, in a format's own terms.
pub(super) trait Path<'p> {
    /// The stacks that follow are this thread's. It is not called if threads are merged.
    fn begin_thread(&mut self, name: &str);

    /// The walker's node joins the path.
    fn enter(&mut self, walker: &Walker<'p>);

    /// Writes the path as a stack with the amount `own`, and then removes its last node.
    fn leave(&mut self, walker: &Walker<'p>, own: SelfAmount) -> io::Result<()>;
}

/// A node at `max_depth` absorbs all nodes under it. Returns a warning if that happened.
///
/// Children are subtracted after rounding to nanoseconds, so a viewer's sums are exactly the tree's.
pub(super) fn traverse<'p>(
    profile: &'p Profile<'p>,
    max_depth: usize,
    path: &mut impl Path<'p>,
) -> io::Result<Option<Warning>> {
    let (mut is_cut, mut remainders) = (false, Vec::<SelfAmount>::new());
    for (thread, mut walker) in profile.walk_threads() {
        if let Some(thread) = thread {
            path.begin_thread(&thread_frame(profile, thread));
        }
        let mut is_new = walker.down();
        while walker.depth() > 0 {
            if is_new {
                let (count, value) = (walker.amount().count, walker.amount().value);
                if let Some(parent) = remainders.last_mut() {
                    parent.count = parent.count.saturating_sub(count);
                    parent.value = parent.value.saturating_sub(value);
                }
                remainders.push(SelfAmount { count, value });
                path.enter(&walker);
                if walker.down() {
                    if walker.depth() <= max_depth {
                        continue;
                    }
                    is_cut = walker.up();
                }
            }
            path.leave(&walker, remainders.pop().unwrap_or_default())?;
            is_new = walker.next_sibling();
            if !is_new {
                walker.up();
            }
        }
    }
    Ok(is_cut.then(|| cut_at(max_depth, "raise --max-depth")))
}
