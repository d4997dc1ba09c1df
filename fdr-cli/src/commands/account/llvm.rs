//! `llvm-xray`'s two layouts. Under `--per-thread`, each line starts with a pid and a tid.

use std::fmt;
use std::io::{self, Write};

use fdr_analysis::Stat;
use fdr_analysis::account::Row;
use fdr_export::{Scientific, escape_csv_formula};
use fdr_report::account::Report;
use fdr_report::partial;
use fdr_report::text::Printable;

pub(super) fn write_text(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "Functions with latencies: {}",
        report.measured_functions
    )?;
    if report.options.per_thread {
        write!(out, "{:>9} {:>9} ", "pid", "tid")?;
    }
    writeln!(
        out,
        "   funcid      count [      min,       med,       90p,       99p,       max]       sum  function    "
    )?;
    for row in &report.rows {
        if let Some(thread) = row.thread {
            write!(out, "{:9} {:9} ", thread.pid(), thread.tid())?;
        }
        let (count, [min, median, p90, p99, max, sum]) = figures(report, row);
        let label = format!(
            "{}: {}{}",
            location(report, row),
            report.logs.symbols().name(row.function),
            partial::suffix(row.partial)
        );
        writeln!(
            out,
            "{:9} {count:10} [{min:9.6}, {median:9.6}, {p90:9.6}, {p99:9.6}, {max:9.6}] {sum:9.6}  {}",
            row.function,
            Printable(label.as_bytes())
        )?;
    }
    Ok(())
}

pub(super) fn write_csv(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    if report.options.per_thread {
        write!(out, "pid,tid,")?;
    }
    let has_marks = report.logs.switched_off().any();
    write!(
        out,
        "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function"
    )?;
    writeln!(out, "{}", if has_marks { ",partial" } else { "" })?;
    for row in &report.rows {
        if let Some(thread) = row.thread {
            write!(out, "{},{},", thread.pid(), thread.tid())?;
        }
        let (count, seconds) = figures(report, row);
        write!(out, "{},{count},", row.function)?;
        seconds
            .into_iter()
            .try_for_each(|seconds| write!(out, "{},", Scientific(seconds)))?;
        let name = report.logs.symbols().name(row.function);
        write!(out, "{},{}", Quoted(&location(report, row)), Quoted(&name))?;
        if has_marks {
            write!(out, ",{}", row.partial)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// The count, and the six times in seconds.
fn figures(report: &Report<'_>, row: &Row<'_>) -> (u64, [f64; 6]) {
    let statistics = row.statistics.unwrap_or_default();
    let rate = report.logs.clock().ticks_per_second().max(1) as f64;
    let times = [
        Stat::Min,
        Stat::Median,
        Stat::P90,
        Stat::P99,
        Stat::Max,
        Stat::Sum,
    ];
    (
        statistics.count,
        times.map(|stat| statistics.get(stat) as f64 / rate),
    )
}

fn location(report: &Report<'_>, row: &Row<'_>) -> String {
    match report
        .logs
        .symbols()
        .get(row.function)
        .map(|symbol| symbol.location())
    {
        None => "(unknown)".to_owned(),
        Some(None) => "<invalid>:0:0".to_owned(),
        Some(Some(location)) => location.to_string(),
    }
}

/// A field of text.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", escape_csv_formula(self.0).replace('"', "\"\""))
    }
}
