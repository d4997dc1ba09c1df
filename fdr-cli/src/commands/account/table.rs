//! The table for people.

use std::io::{self, Write};

use fdr_analysis::Stat;
use fdr_report::account::{Report, describe_incomplete};
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::{partial, text};

pub(super) fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new([
        Right("id"),
        Right("pid"),
        Right("tid"),
        Left("thread"),
        Right("calls"),
        Left("count"),
        Right("min"),
        Right("median"),
        Right("p90"),
        Right("p99"),
        Right("max"),
        Right("sum"),
        Right("recorder"),
        Right("self"),
        Right("incomplete"),
        Left("function"),
    ]);
    let duration = |ticks| text::total_duration(report.logs.clock().total_nanoseconds(ticks));
    for row in &report.rows {
        let time = |stat| {
            row.statistics
                .map(|statistics| duration(statistics.get(stat)))
        };
        let incomplete = row.incomplete.total();
        let cells = [
            Some(row.function.to_string()),
            row.thread.map(|thread| thread.pid().to_string()),
            row.thread.map(|thread| thread.tid().to_string()),
            row.thread
                .and_then(|thread| thread.name())
                .map(String::from),
            Some(text::count(
                row.statistics.map_or(0, |statistics| statistics.count),
            )),
            row.partial.then(|| "partial".into()),
            time(Stat::Min),
            time(Stat::Median),
            time(Stat::P90),
            time(Stat::P99),
            time(Stat::Max),
            time(Stat::Sum),
            row.recorder_ticks
                .zip(row.statistics)
                .and_then(|((ticks, _), all)| {
                    let percent = (u128::from(ticks) * 100).checked_div(all.sum)?;
                    (percent > 0).then(|| format!("{percent}%"))
                }),
            row.statistics
                .filter(|_| !report.options.self_time)
                .map(|_| duration(row.self_ticks)),
            (incomplete > 0).then(|| text::count(incomplete)),
            Some(report.logs.symbols().name(row.function).into()),
        ];
        table.push(cells.map(Option::unwrap_or_default));
    }
    table.write(out)?;
    partial::write_legend(report.logs, out)?;
    match describe_incomplete(&report.incomplete) {
        Some(incomplete) => writeln!(out, "\n{incomplete}"),
        None => Ok(()),
    }
}
