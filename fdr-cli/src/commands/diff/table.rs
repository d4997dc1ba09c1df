//! The differences for people.

use std::io::{self, Write};

use fdr_analysis::diff::{self, Change, Measure};
use fdr_indexer::LogSet;
use fdr_report::diff::{kind_in_words, nanoseconds, percent, subject};
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::text::{self, Printable};

use super::Diff;

pub(super) fn write(
    flags: &Diff,
    logs: &LogSet,
    diff: &diff::Diff,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut runs = Table::new([
        Left("run"),
        Right("calls"),
        Right("time"),
        Right("in outliers"),
        Left("log"),
    ]);
    for ((label, run), log) in ["before", "after"]
        .into_iter()
        .zip(diff.runs)
        .zip(logs.logs())
    {
        let outliers = format!(
            "{:.0}%",
            100.0 * run.outlier_ticks as f64 / run.ticks.max(1) as f64
        );
        let time = text::duration(logs.clock().nanoseconds(run.ticks));
        runs.push([
            label.into(),
            text::count(run.calls),
            time,
            outliers,
            log.name().into(),
        ]);
    }
    runs.write(out)?;
    if (diff.runs.iter()).any(|run| run.recorder_ticks > run.ticks / 100) {
        let [before, after] =
            (diff.runs).map(|run| text::duration(logs.clock().nanoseconds(run.recorder_ticks)));
        writeln!(
            out,
            "The recorder took {before} of the time before, and {after} after. No function is charged with that."
        )?;
    }

    let sections = [
        ("Where the time went, by function", &diff.functions, false),
        ("Where the time went, by path", &diff.paths, false),
        (
            "Where it shows, in time with callees",
            &diff.functions,
            true,
        ),
    ];
    for (title, changes, is_total) in sections {
        let changes = changes
            .iter()
            .filter(|change| (change.measure == Measure::TotalTime) == is_total);
        write_section(title, changes.collect(), flags.top, logs, out)?;
    }

    writeln!(out)?;
    if diff.compared == 0 {
        writeln!(
            out,
            "No function has enough calls in both runs to compare its time."
        )?;
    } else if diff.functions.is_empty() && diff.paths.is_empty() {
        writeln!(
            out,
            "No change beyond noise in {}.",
            text::counted(diff.compared as u64, "function")
        )?;
    } else {
        writeln!(
            out,
            "Compared {}.",
            text::counted(diff.compared as u64, "function")
        )?;
    }
    if let Some(ratio) = diff
        .common_ratio
        .filter(|ratio| (ratio - 1.0).abs() >= 0.01)
    {
        writeln!(
            out,
            "Most functions moved by {} together. --relative discounts that as the machine's doing.",
            percent(ratio)
        )?;
    }
    write_names("Too noisy to tell", &diff.noisy, logs, out)?;
    write_names("Too few calls to tell", &diff.too_few_calls, logs, out)
}

fn write_section(
    title: &str,
    changes: Vec<&Change>,
    top: usize,
    logs: &LogSet,
    out: &mut impl Write,
) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let shown = if top == 0 {
        changes.len()
    } else {
        top.min(changes.len())
    };
    let time = |ticks: f64| text::duration(nanoseconds(logs, ticks.abs()).round() as u64);
    let mut table = Table::new([
        Right("cost"),
        Left("change"),
        Right("before"),
        Right("after"),
        Left("of"),
        Right("by"),
        Left("interval"),
        Left("function"),
    ]);
    for change in &changes[..shown] {
        let ([before, after], unit) = match change.measure {
            Measure::SelfTime => (change.values.map(time), "self time"),
            Measure::TotalTime => (change.values.map(time), "total time"),
            Measure::CallsPerCaller => (change.values.map(rate), "calls each"),
            _ => (change.calls.map(text::count), "calls"),
        };
        let (by, interval) = match change.ratio.map(percent) {
            _ if change.values.contains(&0.0) => Default::default(),
            [low, high] => (
                percent(change.values[1] / change.values[0]),
                format!("{low} to {high}"),
            ),
        };
        let cost = format!(
            "{}{}",
            if change.extra_ticks < 0.0 { '-' } else { '+' },
            time(change.extra_ticks)
        );
        table.push([
            cost,
            kind_in_words(change.kind).into(),
            before,
            after,
            unit.into(),
            by,
            interval,
            subject(logs, change),
        ]);
    }
    writeln!(out, "\n{title}")?;
    table.write(out)?;
    if shown < changes.len() {
        writeln!(
            out,
            "and {} more, which --top 0 shows",
            text::count((changes.len() - shown) as u64)
        )?;
    }
    Ok(())
}

/// Three significant digits, or a whole number.
fn rate(calls: f64) -> String {
    if calls.fract() == 0.0 || calls >= 100.0 {
        return text::count(calls.round() as u64);
    }
    format!("{calls:.*}", (2.0 - calls.log10().floor()) as usize)
}

fn write_names(
    title: &str,
    functions: &[u32],
    logs: &LogSet,
    out: &mut impl Write,
) -> io::Result<()> {
    const NAMED: usize = 5;
    let names: Vec<_> = functions
        .iter()
        .take(NAMED)
        .map(|&function| logs.symbols().name(function))
        .collect();
    let names = names.join(", ");
    match functions.len() {
        0 => Ok(()),
        1..=NAMED => writeln!(out, "{title}: {}", Printable(names.as_bytes())),
        all => writeln!(
            out,
            "{title}: {} and {} more",
            Printable(names.as_bytes()),
            text::count((all - NAMED) as u64)
        ),
    }
}
