//! The largest nodes of a top-down tree, for a picture of bounded size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Direction, Profile};

/// A node of [`Profile::pruned`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrunedNode {
    /// The function's id in [`Profile::functions`].
    pub function: u32,
    /// 0 at a root.
    pub level: usize,
    /// Bytes for allocations, and otherwise its [count](super::Amount::count).
    pub size: u64,
    /// The sum of its children's sizes, also of those that are left out.
    pub children_size: u64,
}

/// The result of [`Profile::pruned`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrunedTree {
    /// Each is followed by those under it. Siblings come largest first.
    pub nodes: Vec<PrunedNode>,
    /// The sum of the roots' sizes, also of those that are left out.
    pub size: u64,
    /// The size of the largest node for which there was no room.
    pub largest_left_out: Option<u64>,
    /// Some nodes lie too deep.
    pub is_cut_in_depth: bool,
}

impl Profile<'_> {
    /// The `max_nodes` largest nodes within `max_levels` of the top.
    pub fn pruned(&self, max_nodes: usize, max_levels: usize) -> PrunedTree {
        let mut pruned = PrunedTree::default();
        let mut kept = BTreeMap::<usize, PrunedNode>::new();
        // Among nodes of equal size the later one is dropped, so a parent outlasts its children.
        let mut smallest = BinaryHeap::<(Reverse<u64>, usize)>::new();
        let mut path = Vec::new();
        let mut walker = self.walk(Direction::TopDown);
        let mut has_node = walker.down();
        for order in 0.. {
            let Some(function) = walker.function().filter(|_| has_node) else {
                break;
            };
            let level = walker.depth() - 1;
            let size = self.subject.size(walker.amount());
            path.truncate(level);
            let sum = match path.last() {
                Some(parent) => kept.get_mut(parent).map(|node| &mut node.children_size),
                None => Some(&mut pruned.size),
            };
            if let Some(sum) = sum {
                *sum = sum.saturating_add(size);
            }

            let mut is_kept = level < max_levels;
            pruned.is_cut_in_depth |= !is_kept;
            if is_kept {
                let node = PrunedNode {
                    function,
                    level,
                    size,
                    children_size: 0,
                };
                kept.insert(order, node);
                smallest.push((Reverse(size), order));
                path.push(order);
            }
            if smallest.len() > max_nodes
                && let Some((Reverse(size), dropped)) = smallest.pop()
            {
                kept.remove(&dropped);
                pruned.largest_left_out = pruned.largest_left_out.max(Some(size));
                is_kept &= dropped != order;
            }
            has_node = (is_kept && walker.down()) || walker.skip_branch();
        }
        pruned.nodes = kept.into_values().collect();
        pruned
    }
}
