//! Finds the one function under which most of the extra time lies.

use super::cause_kind::{CauseKind, RARE_SHARE};
use super::profile::Sums;
use crate::paths::Paths;

/// The fraction of the extra time that a subtree must hold.
const MIN_SHARE: f64 = 0.75;

/// A function that holds three quarters of the extra time with its callees, and not by itself.
/// All figures are means over slow or typical calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Subtree {
    /// From the explained function down to this one.
    pub path: Vec<u32>,
    /// A new path, more calls, slower calls, or either of the last two.
    pub kind: CauseKind,
    /// How much more time a slow call has in it and under it.
    pub extra_ticks: u64,
    /// How many more calls of it; negative for fewer.
    pub extra_calls: f64,
    /// A typical call's time in it and under it.
    pub typical_ticks: u64,
    /// A typical call's calls of it.
    pub typical_calls: f64,
}

/// By node, a mean call's time there and under it.
fn inclusive_ticks(paths: &Paths, sums: &Sums) -> Vec<f64> {
    let mut recorded = vec![0u128; paths.len()];
    for node in (1..paths.len() as u32).rev() {
        recorded[node as usize] += u128::from(sums.path(node).self_ticks);
        recorded[paths.parent(node) as usize] += recorded[node as usize];
    }
    let mean = |(node, ticks): (u32, u128)| {
        (ticks + u128::from(sums.path(node).overwritten_ticks)) as f64 / sums.count.max(1) as f64
    };
    (0..).zip(recorded).map(mean).collect()
}

/// Among the functions that hold most of the extra time, picks the outermost that is new or called more
/// often, since that explains all under it. If there is none, picks the innermost.
pub(super) fn find(
    paths: &Paths,
    slow: &Sums,
    typical: &Sums,
    has_partial_counts: bool,
) -> Option<Subtree> {
    let all_extra = slow.program_ticks().checked_sub(typical.program_ticks())? as f64;
    let (slow_ticks, typical_ticks) = (
        inclusive_ticks(paths, slow),
        inclusive_ticks(paths, typical),
    );
    let extra = |node: u32| slow_ticks[node as usize] - typical_ticks[node as usize];
    let mean = |sum: u64, of: &Sums| sum as f64 / of.count.max(1) as f64;
    let calls = |node: u32, of: &Sums| mean(of.path(node).calls, of);
    let kind = |node: u32| {
        let usual = calls(node, typical);
        let by_number = (calls(node, slow) - usual) * typical_ticks[node as usize] / usual;
        match () {
            () if typical.count == 0 => CauseKind::SlowerCalls,
            () if mean(typical.path(node).calls_with_path, typical) < RARE_SHARE => {
                CauseKind::NewPath
            }
            () if by_number >= extra(node) / 2.0 => CauseKind::MoreCalls,
            () => CauseKind::SlowerCalls,
        }
        .with_partial_counts(has_partial_counts)
    };

    // The explained function holds all of the time, which tells nothing.
    let mut holders: Vec<_> = (1..paths.len() as u32)
        .filter(|&node| paths.parent(node) != Paths::ROOT)
        .filter(|&node| extra(node) >= (MIN_SHARE * all_extra).max(1.0))
        .map(|node| (paths.path(node), node))
        .collect();
    holders.sort();
    let (path, node) = holders
        .iter()
        .find(|(_, node)| matches!(kind(*node), CauseKind::NewPath | CauseKind::MoreCalls))
        .or_else(|| holders.iter().max_by_key(|(path, _)| path.len()))?;
    let own = |of: &Sums| mean(of.path(*node).self_ticks, of);
    (own(slow) - own(typical) < MIN_SHARE * extra(*node)).then(|| Subtree {
        path: path.clone(),
        kind: kind(*node),
        extra_ticks: extra(*node).round() as u64,
        extra_calls: calls(*node, slow) - calls(*node, typical),
        typical_ticks: typical_ticks[*node as usize].round() as u64,
        typical_calls: calls(*node, typical),
    })
}
