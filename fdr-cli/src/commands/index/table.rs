//! The index as tables for people.

use std::io::{self, Write};

use fdr_report::index::{OffReport, Report, ThreadReport, Totals};
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::text::{self, Printable, count, counted};

pub fn write(report: &Report<'_>, by_block: bool, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new([
        Right("pid"),
        Right("tid"),
        Left("name"),
        Right(if by_block { "offset" } else { "blocks" }),
        Right("records"),
        Right("samples"),
        Right("waits"),
        Right("bytes"),
        Right("start"),
        Right("span"),
        Right("overwritten"),
        Right("dropped"),
    ]);
    for thread in &report.threads {
        if by_block {
            for block in &thread.blocks {
                let name = if block.tables {
                    Some("(tables)")
                } else {
                    thread.name.as_deref()
                };
                table.push(row(thread, name, block.offset.to_string(), &block.totals));
            }
        } else {
            table.push(row(
                thread,
                thread
                    .name
                    .as_deref()
                    .or((!thread.is_real()).then_some("(tables)")),
                count(thread.blocks.len() as u64),
                &thread.totals,
            ));
        }
    }
    write_summary(report, out)?;
    if !report.threads.is_empty() {
        writeln!(out)?;
    }
    table.write(out)?;
    write_off(&report.switched_off, out)
}

fn write_summary(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let Report {
        format,
        version,
        totals,
        ..
    } = report;
    write!(
        out,
        "{format} log, version {version}, clock {}",
        text::rate(report.ticks_per_second)
    )?;
    if let Some(reason) = report.reason {
        write!(out, ", reason: {}", Printable(reason.as_bytes()))?;
    }
    let blocks = report
        .threads
        .iter()
        .map(|thread| thread.blocks.len() as u64)
        .sum();
    let mut parts = vec![
        counted(
            report
                .threads
                .iter()
                .filter(|thread| thread.is_real())
                .count() as u64,
            "thread",
        ),
        counted(blocks, "block"),
        counted(totals.function_records, "function record"),
    ];
    let rare = [
        (totals.user_events, "user event"),
        (totals.samples, "sample"),
        (totals.phases, "phase"),
        (totals.waits, "wait"),
        (totals.wakes, "wake-up"),
        (totals.overwritten_events, "overwritten event"),
        (totals.dropped_events, "dropped event"),
        (report.dropped_names, "dropped name"),
        (report.overwritten_samples, "overwritten sample"),
        (report.dropped_samples, "dropped sample"),
        (report.overwritten_phases, "overwritten phase"),
        (report.dropped_phases, "dropped phase"),
        (report.overwritten_waits, "overwritten wait"),
        (report.dropped_waits, "dropped wait"),
    ];
    parts.extend(
        rare.iter()
            .filter(|(number, _)| *number > 0)
            .map(|&(number, noun)| counted(number, noun)),
    );
    parts.extend(span(totals));
    writeln!(out, "\n{}", parts.join(", "))
}

fn row(thread: &ThreadReport, name: Option<&str>, place: String, totals: &Totals) -> [String; 12] {
    let unless_zero = |number| {
        if number == 0 {
            String::new()
        } else {
            count(number)
        }
    };
    [
        thread.pid.to_string(),
        thread.tid.to_string(),
        name.unwrap_or_default().to_owned(),
        place,
        count(totals.records),
        unless_zero(totals.samples),
        unless_zero(totals.waits),
        text::bytes(totals.bytes),
        totals
            .start_ns
            .map(|start| text::duration(start.unsigned_abs()))
            .unwrap_or_default(),
        span(totals).unwrap_or_default(),
        unless_zero(totals.overwritten_events),
        unless_zero(totals.dropped_events),
    ]
}

fn write_off(intervals: &[OffReport<'_>], out: &mut impl Write) -> io::Result<()> {
    const MAX_LISTED: usize = 20;
    if intervals.is_empty() {
        return Ok(());
    }
    let mut table = Table::new([
        Right("off from"),
        Right("to"),
        Left("reason"),
        Left("function"),
    ]);
    for interval in intervals.iter().take(MAX_LISTED) {
        table.push([
            text::moment(interval.start_ns),
            interval.end_ns.map_or("the end".into(), text::moment),
            interval.reason.to_owned(),
            interval.name.as_deref().unwrap_or("(all)").to_owned(),
        ]);
    }
    writeln!(out)?;
    table.write(out)?;
    match intervals.len().saturating_sub(MAX_LISTED) as u64 {
        0 => Ok(()),
        more => writeln!(out, "and {} more, which -f json lists", text::count(more)),
    }
}

fn span(totals: &Totals) -> Option<String> {
    Some(text::duration(totals.end_ns?.abs_diff(totals.start_ns?)))
}
