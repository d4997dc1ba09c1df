//! The call tree for people. Its columns have fixed widths, so that a million rows can stream.

use std::cmp::Reverse;
use std::io::{self, Write};

use fdr_analysis::call_tree::{Node, Root};
use fdr_report::partial;
use fdr_report::paths::{indented, marks_in_words};
use fdr_report::text::{self, Printable};

use super::{Measure, View};

/// A branch with less than one part in this many is left out, except under `--all-stacks`.
const SMALLEST_PART: u64 = 100;

/// Says whether it had to cut a stack.
pub(super) fn write(view: &View<'_>, out: &mut impl Write) -> io::Result<bool> {
    let mut is_cut = false;
    for (index, root) in view.tree.roots().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        if let Some(thread) = root.thread() {
            let name = thread.name().map_or(String::new(), |name| {
                format!(" ({})", Printable(name.as_bytes()))
            });
            writeln!(out, "thread {}{name}", thread.tid())?;
        }
        is_cut |= write_root(view, root, out)?;
    }
    partial::write_legend(view.logs, out)?;
    Ok(is_cut)
}

fn write_root(view: &View<'_>, root: Root<'_>, out: &mut impl Write) -> io::Result<bool> {
    let by_count = view.flags.aggregation_type == Some(Measure::Count);
    let mut rows: Vec<Row> = Vec::new();
    let order = |_, siblings: &mut Vec<Node<'_>>| {
        siblings.sort_by_cached_key(|node| {
            Reverse(if by_count {
                node.calls()
            } else {
                node.total_ticks()
            })
        });
    };
    // The weight of a branch, summed from its rows, decides whether it is shown.
    for (depth, node) in root.walk(order) {
        rows.push(Row {
            depth: depth as u32,
            weight: if by_count {
                node.calls()
            } else {
                node.self_ticks()
            },
        });
    }
    let whole = sum_branches(&mut rows);

    let time = |ticks| text::duration(view.logs.clock().nanoseconds(ticks));
    let (mut is_cut, mut hidden) = (false, 0);
    writeln!(
        out,
        "{:>6}  {:>8}  {:>8}  {:>13}  function",
        "share", "total", "self", "calls"
    )?;
    for ((depth, node), row) in root.walk(order).zip(rows) {
        if !view.flags.all_stacks && row.weight < whole / SMALLEST_PART {
            hidden += 1;
            continue;
        }
        if depth >= view.flags.max_depth.get() {
            is_cut = true;
            continue;
        }
        let share = 100.0 * row.weight as f64 / whole.max(1) as f64;
        let (total, own, calls) = (
            time(node.total_ticks()),
            time(node.self_ticks()),
            text::count(node.calls()),
        );
        let name = indented(depth, &view.logs.symbols().name(node.function()))
            + partial::suffix(node.is_partial());
        write!(
            out,
            "{share:>5.1}%  {total:>8}  {own:>8}  {calls:>13}  {}",
            Printable(name.as_bytes())
        )?;
        match marks_in_words(|mark| node.marked(mark)).as_str() {
            "" => writeln!(out)?,
            marks => writeln!(out, "  [{marks}]")?,
        }
    }
    if hidden > 0 {
        writeln!(
            out,
            "and {} under 1% each, which --all-stacks shows",
            text::counted(hidden, "path")
        )?;
    }
    Ok(is_cut)
}

struct Row {
    depth: u32,
    weight: u64,
}

/// Adds to each row the weights of those under it, and returns the sum of all.
fn sum_branches(rows: &mut [Row]) -> u64 {
    // For each depth, the sum of the branches whose parent is still to come.
    let mut waiting = vec![0u64];
    for row in rows.iter_mut().rev() {
        let depth = row.depth as usize;
        waiting.resize(waiting.len().max(depth + 2), 0);
        row.weight = row
            .weight
            .saturating_add(std::mem::take(&mut waiting[depth + 1]));
        waiting[depth] = waiting[depth].saturating_add(row.weight);
    }
    waiting[0]
}
