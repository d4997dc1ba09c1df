//! The two layouts of `llvm-xray stack`. Each writer says whether it had to cut a stack.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::iter;

use fdr_analysis::call_tree::{Node, Root, Timed};
use fdr_report::partial;
use fdr_report::text::Printable;

use super::{Measure, View};

const TOP: usize = 10;
const NAME_BYTES: usize = 60;

/// `llvm-xray`'s order, which also settles ties: the last callee first.
fn walk(root: Root<'_>) -> impl Iterator<Item = (usize, Node<'_>)> {
    root.walk(|depth, siblings| {
        if depth > 0 {
            siblings.reverse();
        }
    })
}

fn name(view: &View<'_>, node: Node<'_>) -> String {
    Printable(view.logs.symbols().name(node.function()).as_bytes()).to_string()
}

/// A line for each stack. One at the greatest depth also stands for all under it.
pub(super) fn write_flame(view: &View<'_>, out: &mut impl Write) -> io::Result<bool> {
    let value = |node: Node<'_>| match view.flags.aggregation_type {
        Some(Measure::Count) => node.calls(),
        _ => node.self_ticks(),
    };
    let (mut is_cut, max_depth) = (false, view.flags.max_depth.get());
    for root in view.tree.roots() {
        let mut line = root
            .thread()
            .map_or(String::new(), |thread| format!("thread_{};", thread.tid()));
        let mut frame_ends = vec![line.len()];
        let mut nodes = walk(root).peekable();
        while let Some((depth, node)) = nodes.next() {
            let mut sum = value(node);
            while let Some((_, deeper)) = nodes.next_if(|&(depth, _)| depth >= max_depth) {
                (sum, is_cut) = (sum.saturating_add(value(deeper)), true);
            }
            frame_ends.truncate(depth + 1);
            line.truncate(frame_ends[depth]);
            // The format has no escape for its separator.
            line.extend([
                &name(view, node).replace(';', ":"),
                partial::suffix(node.is_partial()),
                ";",
            ]);
            frame_ends.push(line.len());
            writeln!(out, "{line} {sum}")?;
        }
    }
    Ok(is_cut)
}

/// The stacks that end in a leaf call, ranked.
pub(super) fn write_human(view: &View<'_>, out: &mut impl Write) -> io::Result<bool> {
    if !view.flags.per_thread_stacks {
        return write_rankings(view, view.tree.roots(), out);
    }
    let mut is_cut = false;
    for root in view.tree.roots() {
        if let Some(thread) = root.thread() {
            writeln!(out, "Thread {}:", thread.tid())?;
        }
        is_cut |= write_rankings(view, iter::once(root), out)?;
        writeln!(out)?;
    }
    Ok(is_cut)
}

fn write_rankings<'t>(
    view: &View<'_>,
    roots: impl Iterator<Item = Root<'t>>,
    out: &mut impl Write,
) -> io::Result<bool> {
    let nodes = roots.flat_map(walk).map(|(_, node)| node);
    let mut stacks: Vec<_> = nodes
        .filter(|node| node.leaves().calls > 0)
        .enumerate()
        .collect();
    let (shown, title) = match view.flags.all_stacks {
        true => (stacks.len(), "All".to_owned()),
        false => (stacks.len().min(TOP), format!("Top {TOP}")),
    };
    writeln!(out, "\nUnique Stacks: {}", stacks.len())?;
    let mut is_cut = false;
    for (measure, label) in [(Measure::Time, "Sum"), (Measure::Count, "Count")] {
        if view
            .flags
            .aggregation_type
            .is_some_and(|chosen| chosen != measure)
        {
            continue;
        }
        let value = |node: Node<'_>| match measure {
            Measure::Time => node.leaves().ticks,
            Measure::Count => node.leaves().calls,
        };
        let rank = |&(order, node): &(usize, Node<'_>)| Reverse((value(node), order));
        if shown < stacks.len() {
            stacks.select_nth_unstable_by_key(shown, rank);
        }
        stacks[..shown].sort_unstable_by_key(rank);
        writeln!(out, "{title} Stacks by leaf {}:\n", label.to_lowercase())?;
        for &(_, leaf) in &stacks[..shown] {
            writeln!(out, "{label}: {}", value(leaf))?;
            is_cut |= write_stack(view, leaf, out)?;
        }
        writeln!(out)?;
    }
    Ok(is_cut)
}

/// A stack that is too deep lacks the levels just above its leaf.
fn write_stack(view: &View<'_>, leaf: Node<'_>, out: &mut impl Write) -> io::Result<bool> {
    let callers: Vec<_> = iter::successors(leaf.parent(), |node| node.parent()).collect();
    let room = view.flags.max_depth.get() - 1;
    let levels = callers
        .iter()
        .rev()
        .map(|&node| (node, node.callers()))
        .enumerate()
        .take(room);
    writeln!(
        out,
        "lvl   {:NAME_BYTES$} {:>12} {:>16}",
        "function", "count", "sum"
    )?;
    for (level, (node, Timed { calls, ticks, .. })) in
        levels.chain([(callers.len(), (leaf, leaf.leaves()))])
    {
        let mut name = name(view, node);
        if name.len() > NAME_BYTES {
            name.replace_range(name.floor_char_boundary(NAME_BYTES - 3).., "...");
        }
        // `llvm-xray` pads by bytes.
        let padding = NAME_BYTES - name.len();
        writeln!(
            out,
            "#{level:<4} {name}{:padding$} {calls:>12} {ticks:>16}{}",
            "",
            partial::suffix(node.is_partial())
        )?;
    }
    writeln!(out)?;
    Ok(callers.len() > room)
}
