//! The tree for people. Its columns have fixed widths, so that its rows can stream.

use std::io::{self, Write};

use fdr_analysis::tree::Subject;
use fdr_report::Diagnostics;
use fdr_report::partial;
use fdr_report::paths::{indented, marks_in_words};
use fdr_report::text::{self, Printable};
use fdr_report::tree::Report;

/// What shares are taken of: its title, how it is shown, and the title of a column of counts beside it.
type Measure = (&'static str, fn(u64) -> String, Option<&'static str>);

pub(super) fn write(
    report: &Report<'_>,
    shows_all: bool,
    diagnostics: &mut Diagnostics,
    out: &mut impl Write,
) -> io::Result<()> {
    let total = report.profile.total();
    let size = |amount| report.of.size(amount);
    let (title, show, counts): Measure = match report.of {
        Subject::Calls => ("time", text::duration, None),
        Subject::Allocations => ("bytes", text::bytes, Some("allocations")),
        Subject::Waits => ("time", text::duration, Some("waits")),
        Subject::Faults => ("faults", text::count, None),
        _ => ("samples", text::count, None),
    };
    let mut walker = report.walk();
    if !report.down(&mut walker, diagnostics) {
        return Ok(());
    }
    let heading = match report.of {
        Subject::Calls => format!("{} in calls", show(total.count)),
        Subject::Allocations => format!(
            "{} in {}",
            show(total.value),
            text::counted(total.count, "allocation")
        ),
        Subject::Waits => format!(
            "{} in {}",
            show(total.value),
            text::counted(total.count, "wait")
        ),
        Subject::Faults => format!(
            "{}, which took about {}",
            text::counted(total.count, "page fault"),
            text::duration(total.value)
        ),
        _ if total.value == 0 => text::counted(total.count, "sample"),
        _ => format!(
            "{}, {} of CPU time",
            text::counted(total.count, "sample"),
            text::duration(total.value)
        ),
    };
    writeln!(out, "{heading}\n")?;
    let mut row = |[share, node, count, inclusive, exclusive]: [&str; 5], function: &str| {
        write!(out, "{share:>6}  {node:>9}  ")?;
        if counts.is_some() {
            write!(out, "{count:>13}  ")?;
        }
        writeln!(
            out,
            "{inclusive:>9}  {exclusive:>9}  {}",
            Printable(function.as_bytes())
        )
    };
    row(
        [
            "share",
            title,
            counts.unwrap_or_default(),
            "inclusive",
            "exclusive",
        ],
        "function",
    )?;

    let mut hidden = 0;
    while walker.depth() > 0 {
        let amount = walker.amount();
        let is_small = |part: u64, whole: u64| part < whole.div_ceil(100);
        if !shows_all && is_small(size(amount), size(total)) && is_small(amount.count, total.count)
        {
            hidden += 1;
            walker.skip_branch();
            continue;
        }
        let mut function =
            indented(walker.depth() - 1, &walker.name()) + partial::suffix(walker.is_partial());
        if let Some(line) = walker.line() {
            function += &format!(
                "  {}:{}",
                line.file.rsplit('/').next().unwrap_or_default(),
                line.number
            );
        }
        match marks_in_words(|mark| walker.marked(mark)).as_str() {
            "" if walker.is_inlined() => function += "  [inlined]",
            "" => {}
            marks => function += &format!("  [{marks}]"),
        }
        let share = format!(
            "{:.1}%",
            100.0 * size(amount) as f64 / size(total).max(1) as f64
        );
        let [node, inclusive, exclusive] = [amount, walker.inclusive(), walker.exclusive()]
            .map(size)
            .map(show);
        row(
            [
                &share,
                &node,
                &text::count(amount.count),
                &inclusive,
                &exclusive,
            ],
            &function,
        )?;
        if !report.down(&mut walker, diagnostics) {
            walker.skip_branch();
        }
    }
    if hidden > 0 {
        let branches = if hidden == 1 { "branch" } else { "branches" };
        writeln!(
            out,
            "and {} {branches} under 1%, which --all shows",
            text::count(hidden)
        )?;
    }
    if report.profile.includes_off() {
        partial::write_legend(report.profile.logs(), out)?;
    }
    Ok(())
}
