//! The slowest calls and their histogram, as tables.

use std::io::{self, Write};

use fdr_report::slowest::Report;
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::text::{self, Printable, count, counted};

pub fn write(report: &Report, names_logs: bool, out: &mut impl Write) -> io::Result<()> {
    let subject = report.function.as_deref().unwrap_or("All functions");
    let are_spans =
        report.function.is_some() && report.calls.iter().any(|call| call.polls.is_some());
    let noun = if are_spans {
        "closed span"
    } else {
        "complete call"
    };
    write!(
        out,
        "{}: {}",
        Printable(subject.as_bytes()),
        counted(report.complete, noun)
    )?;
    if report.incomplete > 0 {
        write!(out, ", and {} incomplete", count(report.incomplete))?;
    }
    if report.partial {
        write!(
            out,
            " (partial: calls that were switched off are missing, and may have been slower)"
        )?;
    }
    writeln!(out)?;
    if !report.calls.is_empty() {
        writeln!(out)?;
        write_calls(report, names_logs, out)?;
    }
    if !report.histogram.is_empty() {
        writeln!(out)?;
        write_histogram(report, out)?;
    }
    Ok(())
}

fn write_calls(report: &Report, names_logs: bool, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new([
        Right("#"),
        Right("duration"),
        Right("running"),
        Right("blocked"),
        Right("preempted"),
        Right("unknown"),
        Right("polls"),
        Right("start"),
        Right("tid"),
        Left("thread"),
        Right("arguments"),
        Left("function"),
        Left("log"),
        Left("note"),
    ]);
    for (index, call) in report.calls.iter().enumerate() {
        let only_if = |is_shown: bool, text: &str| {
            if is_shown {
                text.to_owned()
            } else {
                String::new()
            }
        };
        let [running, blocked, preempted, unknown] = match &call.off_cpu {
            Some(split) => split.parts().map(Some),
            None => [call.running_ns, None, None, None],
        }
        .map(|time| time.map(text::duration).unwrap_or_default());
        table.push([
            (index + 1).to_string(),
            text::duration(call.duration_ns),
            running,
            blocked,
            preempted,
            unknown,
            call.polls.map(count).unwrap_or_default(),
            call.start(),
            call.tid.to_string(),
            call.thread_name.clone().unwrap_or_default(),
            call.arguments(),
            only_if(report.function.is_none(), &call.function),
            only_if(names_logs, &call.log),
            only_if(call.cut_short, "its first records are gone"),
        ]);
    }
    table.write(out)
}

/// The bars grow with the logarithm, since the few slow calls are the point.
fn write_histogram(report: &Report, out: &mut impl Write) -> io::Result<()> {
    const WIDEST: f64 = 40.0;
    let size = |count: u64| (count as f64).ln_1p();
    let largest = report
        .histogram
        .iter()
        .map(|bucket| size(bucket.count))
        .fold(0.0, f64::max);
    let mut table = Table::new([Right("at least"), Right("calls"), Left("(log scale)")]);
    for bucket in &report.histogram {
        let bar = "#".repeat((size(bucket.count) / largest * WIDEST).ceil() as usize);
        table.push([text::duration(bucket.from_ns), count(bucket.count), bar]);
    }
    table.write(out)
}
