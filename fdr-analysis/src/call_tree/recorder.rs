//! Moves the cost of recording out of a tree's self times.

use fdr_indexer::EventCost;

use super::gather::{NodeSums, Sums};
use crate::paths::Paths;

/// The function of the node that holds the cost. No recorder gives out this id.
pub(crate) const RECORDER: u32 = u32::MAX;

/// Gives each root a child with the cost of all events under it.
pub(super) fn separate(sums: &mut Sums, cost: EventCost) {
    if !cost.is_known() {
        return;
    }
    // A call has two events. The cost of one is in its own self time, and that of the other in its
    // caller's.
    let mut steps = vec![0; sums.nodes.len()];
    for (node, NodeSums { timed, .. }) in sums.nodes.iter().enumerate() {
        let calls = timed[0].calls + timed[1].calls;
        steps[node] += calls;
        steps[sums.paths.parent(node as u32) as usize] += calls;
    }
    let mut below = vec![0u64; steps.len()];
    for (node, steps) in steps.into_iter().enumerate().skip(1).rev() {
        let self_ticks = &mut sums.nodes[node].self_ticks;
        let own = cost.part_of(*self_ticks, steps);
        *self_ticks -= own;
        let (parent, ticks) = (
            sums.paths.parent(node as u32),
            below[node].saturating_add(own),
        );
        if parent != Paths::ROOT {
            below[parent as usize] = below[parent as usize].saturating_add(ticks);
        } else if ticks > 0 {
            let recorder = sums.paths.child(node as u32, RECORDER) as usize;
            sums.nodes.resize(sums.paths.len(), NodeSums::default());
            sums.nodes[recorder].self_ticks = sums.nodes[recorder].self_ticks.saturating_add(ticks);
        }
    }
}
