//! Picks the paths that stand out in the slow calls' stacks.
//!
//! From the leaves up, a path that stands out keeps its samples, and any other hands them to its
//! caller. So work that is spread over many small functions is blamed on the one that calls them.

use fdr_indexer::SampleKind;
use fdr_symbols::Symbols;
use rustc_hash::FxHashSet;

use super::call_samples::{CallSamples, SlowAndTypical};
use super::{Evidence, SampledCause};
use crate::explain::groups::surprisal;
use crate::paths::Paths;
use crate::tree::stacks::Expansion;

/// About one chance in a thousand.
const MIN_SURPRISAL: f64 = 7.0;
/// A cause has at least this much of all that the slow calls have more.
const MIN_SHARE: f64 = 0.05;
/// Fewer CPU samples than this may be chance.
const MIN_STACKS: u64 = 3;
/// Deeper frames count as their caller's.
const MAX_PATH_LENGTH: usize = 256;

/// The causes, largest first. Their paths start with `explained`.
pub(super) fn causes(
    inside: &CallSamples<'_>,
    frames: &Expansion,
    explained: &str,
    traced: &Symbols,
) -> Vec<SampledCause> {
    let functions = frames.table.functions();
    // Where gcc inlines a function that is local to its file, DWARF does not name its parameters.
    let plain = explained
        .rsplit_once('(')
        .map_or(explained, |(name, _)| name);
    let explained_ids = Vec::from_iter(
        [explained, plain]
            .into_iter()
            .flat_map(|name| frames.table.find(name)),
    );
    let is_explained = |function| explained_ids.contains(&function);
    let callers = inside.callers.iter();
    let callers: FxHashSet<u32> = callers
        .flat_map(|&id| frames.table.find(&traced.name(id)))
        .collect();
    let no_samples = |all: Evidence| Evidence {
        calls: all.calls,
        ..Evidence::default()
    };
    let empty = SlowAndTypical {
        slow: no_samples(inside.all.slow),
        typical: no_samples(inside.all.typical),
    };

    let (mut paths, mut nodes) = (Paths::new(), vec![empty]);
    let (mut steps, mut path) = (Vec::new(), Vec::<(u32, u32)>::new());
    for &(stack, sides) in &inside.stacks {
        frames.expand(stack, inside.kind == SampleKind::Allocation, &mut steps);
        let outermost = steps
            .iter()
            .rposition(|(_, step)| is_explained(step.function));
        // The function may be missing from a stack that is cut, or was inlined without DWARF. Its callers
        // must still stay out of the path.
        let within = outermost
            .or_else(|| {
                steps
                    .iter()
                    .position(|(_, step)| callers.contains(&step.function))
            })
            .unwrap_or(if stack.is_cut { steps.len() } else { 1 });
        path.clear();
        for (_, step) in steps[..within].iter().rev() {
            let parent = path.last().map_or(Paths::ROOT, |&(_, node)| node);
            match path
                .iter()
                .position(|&(function, _)| function == step.function)
            {
                _ if is_explained(step.function) => path.clear(),
                Some(running) => path.truncate(running + 1),
                None if path.len() < MAX_PATH_LENGTH => {
                    path.push((step.function, paths.child(parent, step.function)))
                }
                None => {}
            }
        }
        nodes.resize(paths.len(), empty);
        add(
            &mut nodes[path.last().map_or(Paths::ROOT, |&(_, node)| node) as usize],
            sides,
        );
    }

    let mut causes = Vec::new();
    for node in (0..paths.len() as u32).rev() {
        let sides = nodes[node as usize];
        if stands_out(inside, sides) {
            let names = paths
                .path(node)
                .into_iter()
                .map(|function| functions.name(function).into_owned());
            let path = std::iter::once(explained.to_owned()).chain(names).collect();
            causes.push(SampledCause {
                path,
                slow: sides.slow,
                typical: sides.typical,
            });
        } else {
            add(&mut nodes[paths.parent(node) as usize], sides);
        }
    }
    let extra = |cause: &SampledCause| cause.slow.mean_value() - cause.typical.mean_value();
    causes.sort_by(|a, b| {
        extra(b)
            .total_cmp(&extra(a))
            .then_with(|| a.path.cmp(&b.path))
    });
    causes
}

fn add(sides: &mut SlowAndTypical, more: SlowAndTypical) {
    sides.slow.add_samples(more.slow);
    sides.typical.add_samples(more.typical);
}

fn stands_out(inside: &CallSamples<'_>, SlowAndTypical { slow, typical }: SlowAndTypical) -> bool {
    let is_large = |mean: fn(&Evidence) -> f64| {
        let (extra, all_extra) = (
            mean(&slow) - mean(&typical),
            mean(&inside.all.slow) - mean(&inside.all.typical),
        );
        extra > mean(&typical) / 2.0 && extra >= all_extra * MIN_SHARE
    };
    if typical.calls == 0 {
        // With nothing to compare with, the large paths are where the time or the memory went.
        return match inside.kind {
            SampleKind::Cpu => slow.stacks >= MIN_STACKS && is_large(Evidence::mean_value),
            _ => is_large(Evidence::mean_value) || is_large(Evidence::mean_count),
        };
    }
    // If both kinds of call did the same, each stack would be as likely to come from any of them.
    let exposure = slow.calls as f64 / (slow.calls + typical.calls) as f64;
    let stacks = (slow.stacks + typical.stacks) as usize;
    let is_no_chance =
        slow.stacks > 0 && surprisal(slow.stacks as usize, stacks, exposure) > MIN_SURPRISAL;
    if inside.kind == SampleKind::Cpu {
        // Brief calls may have no samples, but they cannot compute for longer than they last.
        let is_beyond_typical =
            slow.stacks >= MIN_STACKS && slow.mean_value() > 2.0 * inside.longest_typical_ns as f64;
        is_large(Evidence::mean_value) && (is_no_chance || is_beyond_typical)
    } else {
        let is_exact = [slow, typical]
            .iter()
            .all(|side| side.amount.count == side.stacks);
        (is_large(Evidence::mean_value) || is_large(Evidence::mean_count))
            && (is_no_chance || is_exact)
    }
}
