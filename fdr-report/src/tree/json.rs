//! The tree in JSON. It is written in a loop, since serde would recurse as deep as the stacks are.

use std::io::{Result, Write};

use fdr_analysis::tree::{Subject, Walker};
use serde::Serialize;

use super::Report;
use super::notes::lost_stacks;
use crate::Diagnostics;
use crate::input::subject_name;
use crate::paths::MARKS;

impl Report<'_> {
    /// Writes the JSON of `fdr tree`, with the warnings.
    pub fn write_json(&self, diagnostics: &mut Diagnostics, out: &mut impl Write) -> Result<()> {
        // The fields of an amount's value: the total, the node's, the inclusive and the exclusive.
        let value_fields = match self.of {
            Subject::Allocations => {
                Some(["total_bytes", "bytes", "inclusive_bytes", "exclusive_bytes"])
            }
            Subject::Samples | Subject::Cpu => Some([
                "total_cpu_ns",
                "cpu_ns",
                "inclusive_cpu_ns",
                "exclusive_cpu_ns",
            ]),
            Subject::Waits => Some([
                "total_wait_ns",
                "wait_ns",
                "inclusive_wait_ns",
                "exclusive_wait_ns",
            ]),
            Subject::Faults => Some([
                "total_fault_ns",
                "fault_ns",
                "inclusive_fault_ns",
                "exclusive_fault_ns",
            ]),
            _ => None,
        };
        out.write_all(b"{")?;
        field(out, "of", subject_name(self.of))?;
        field(out, "bottom_up", self.bottom_up)?;
        field(out, "total", self.profile.total().count)?;
        if let Some([total, ..]) = value_fields {
            field(out, total, self.profile.total().value)?;
        }
        if self.profile.includes_off() {
            field(out, "includes_off", true)?;
        }
        if self.of != Subject::Calls {
            let (overwritten, dropped) = lost_stacks(self.of, self.profile.logs());
            let what = if self.of == Subject::Waits {
                "waits"
            } else {
                "samples"
            };
            field(out, "cut", self.profile.cut().count)?;
            field(out, &format!("overwritten_{what}"), overwritten)?;
            field(out, &format!("dropped_{what}"), dropped)?;
        }
        out.write_all(b"\"roots\":[")?;

        let mut walker = self.walk();
        'nodes: loop {
            if !self.down(&mut walker, diagnostics) {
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
        out.write_all(b"}\n")
    }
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
    out.write_all(b"\"children\":[")
}

/// Writes a field that another follows.
fn field(out: &mut impl Write, name: &str, value: impl Serialize) -> Result<()> {
    for piece in ["\"", name, "\":"] {
        out.write_all(piece.as_bytes())?;
    }
    serde_json::to_writer(&mut *out, &value)?;
    out.write_all(b",")
}
