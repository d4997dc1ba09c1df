//! The tree in JSON. It is written in a loop, since serde would recurse as deep as the stacks are.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use fdr_analysis::tree::Walker;
use serde::Serialize;

use super::{Of, View};
use crate::commands::shared::paths::MARKS;
use crate::commands::shared::remarks::lost_samples;
use crate::diagnostics::Diagnostics;

pub(super) fn write(
    view: &View<'_>,
    diagnostics: &mut Diagnostics,
    out: &mut impl Write,
) -> Result<()> {
    // The fields of an amount's value: the total, the node's, the inclusive and the exclusive.
    let value_fields = match view.of {
        Of::Calls | Of::Backtraces => None,
        Of::Allocs => Some(["total_bytes", "bytes", "inclusive_bytes", "exclusive_bytes"]),
        Of::Samples | Of::Cpu => Some([
            "total_cpu_ns",
            "cpu_ns",
            "inclusive_cpu_ns",
            "exclusive_cpu_ns",
        ]),
    };
    out.write_all(b"{")?;
    field(
        out,
        "of",
        view.of
            .to_possible_value()
            .as_ref()
            .map(|value| value.get_name()),
    )?;
    field(out, "bottom_up", view.flags.bottom_up)?;
    field(out, "total", view.profile.total().count)?;
    if let Some([total, ..]) = value_fields {
        field(out, total, view.profile.total().value)?;
    }
    if view.profile.includes_off() {
        field(out, "includes_off", true)?;
    }
    if view.of != Of::Calls {
        let (overwritten, dropped) = lost_samples(view.logs);
        field(out, "cut", view.profile.cut().count)?;
        field(out, "overwritten_samples", overwritten)?;
        field(out, "dropped_samples", dropped)?;
    }
    out.write_all(b"\"roots\":[")?;

    let mut walker = view.walk();
    'nodes: loop {
        if !view.down(&mut walker, diagnostics) {
            loop {
                if walker.depth() == 0 {
                    break 'nodes;
                }
                out.write_all(b"]}")?;
                if walker.next_sibling() {
                    break out.write_all(b",")?;
                }
                walker.up();
            }
        }
        open_node(&walker, value_fields, out)?;
    }
    out.write_all(b"],\n\"warnings\":")?;
    serde_json::to_writer(&mut *out, diagnostics)?;
    Ok(out.write_all(b"}\n")?)
}

fn open_node(
    walker: &Walker<'_>,
    value_fields: Option<[&str; 4]>,
    out: &mut impl Write,
) -> Result<()> {
    out.write_all(b"\n{")?;
    field(out, "name", walker.name())?;
    let amounts = [walker.amount(), walker.inclusive(), walker.exclusive()];
    for (name, amount) in ["count", "inclusive", "exclusive"].into_iter().zip(amounts) {
        field(out, name, amount.count)?;
    }
    for (name, amount) in value_fields.into_iter().flatten().skip(1).zip(amounts) {
        field(out, name, amount.value)?;
    }
    if walker.is_partial() {
        field(out, "partial", true)?;
    }
    if walker.is_inlined() {
        field(out, "inlined", true)?;
    }
    if let Some(line) = walker.line() {
        field(out, "file", &*line.file)?;
        field(out, "line", line.number)?;
    }
    let marks = MARKS
        .iter()
        .map(|&(mark, name, _)| (name, walker.marked(mark)));
    let marks: std::collections::BTreeMap<_, _> = marks.filter(|&(_, calls)| calls > 0).collect();
    if !marks.is_empty() {
        field(out, "marks", marks)?;
    }
    Ok(out.write_all(b"\"children\":[")?)
}

/// Writes a field that another follows.
fn field(out: &mut impl Write, name: &str, value: impl Serialize) -> Result<()> {
    for piece in ["\"", name, "\":"] {
        out.write_all(piece.as_bytes())?;
    }
    serde_json::to_writer(&mut *out, &value)?;
    Ok(out.write_all(b",")?)
}
