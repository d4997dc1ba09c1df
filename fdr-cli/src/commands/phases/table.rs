//! The report of `fdr phases`, for people.

use std::io::{self, Write};

use fdr_report::phases::{ListedCycle, Percentiles, Report};
use fdr_report::table::Column::{Left, Right};
use fdr_report::table::Table;
use fdr_report::text::{Printable, count, counted, duration, moment};

/// No recorder nests deeper, so a damaged log gets no wider.
const MAX_INDENTS: u16 = 32;

pub fn write(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        "{}, {}",
        counted(report.cycle_count, "cycle"),
        counted(report.pauses.count, "pause")
    )?;
    if report.unfinished_pauses > 0 {
        write!(out, ", and {} unfinished", count(report.unfinished_pauses))?;
    }
    writeln!(out, ".")?;
    if report.overwritten > 0 {
        writeln!(
            out,
            "Older cycles and phases that were overwritten: {}.",
            count(report.overwritten)
        )?;
    }
    if report.pauses.count > 0 {
        writeln!(out)?;
        write_percentiles(report, out)?;
    }
    for cycle in &report.cycles {
        writeln!(out)?;
        write_cycle(cycle, out)?;
    }
    if let more @ 1.. = report.cycle_count - report.cycles.len() as u64 {
        writeln!(
            out,
            "\nNot listed: {}; -n lists more.",
            counted(more, "cycle")
        )?;
    }
    Ok(())
}

fn write_percentiles(report: &Report<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new([
        Right("pauses"),
        Right("sum"),
        Right("min"),
        Right("p50"),
        Right("p90"),
        Right("p99"),
        Right("longest"),
        Left("cycle"),
        Left("pause"),
    ]);
    let mut push = |pauses: &Percentiles, cycle: &str, name: &str| {
        table.push([
            count(pauses.count),
            duration(pauses.sum_ns),
            duration(pauses.min_ns),
            duration(pauses.p50_ns),
            duration(pauses.p90_ns),
            duration(pauses.p99_ns),
            duration(pauses.max_ns),
            cycle.to_owned(),
            name.to_owned(),
        ]);
    };
    for named in &report.pauses_by_name {
        push(&named.percentiles, named.cycle, named.name);
    }
    if report.pauses_by_name.len() > 1 {
        push(&report.pauses, "(all)", "");
    }
    table.write(out)
}

fn took(start_ns: i64, end_ns: i64, unfinished: bool) -> String {
    let bound = if unfinished { "at least " } else { "" };
    format!("{bound}{}", duration(end_ns.abs_diff(start_ns)))
}

fn write_cycle(cycle: &ListedCycle<'_>, out: &mut impl Write) -> io::Result<()> {
    let name = if cycle.name.is_empty() {
        "(no name)"
    } else {
        cycle.name
    };
    let took_in_all = took(cycle.start_ns, cycle.end_ns, cycle.unfinished);
    write!(
        out,
        "{}: {took_in_all} at {} on thread {}",
        Printable(name.as_bytes()),
        moment(cycle.start_ns),
        cycle.tid
    )?;
    if let Some(name) = cycle.thread_name {
        write!(out, " ({})", Printable(name.as_bytes()))?;
    }
    if cycle.phases.iter().any(|phase| phase.counted) {
        let (sum, longest) = (
            duration(cycle.sum_of_pauses_ns),
            duration(cycle.longest_pause_ns),
        );
        write!(out, "; sum of pauses {sum}, longest {longest}")?;
    }
    if cycle.missing_phases > 0 {
        write!(
            out,
            "; without {}",
            counted(cycle.missing_phases, "missing phase")
        )?;
    }
    writeln!(out)?;
    let mut table = Table::new([
        Right("start"),
        Right("duration"),
        Left("kind"),
        Left("phase"),
        Left("note"),
    ]);
    for phase in &cycle.phases {
        table.push([
            moment(phase.start_ns),
            took(phase.start_ns, phase.end_ns, phase.unfinished),
            phase.kind.to_owned(),
            "  ".repeat(phase.level.min(MAX_INDENTS).into()) + phase.name,
            if phase.unfinished { "unfinished" } else { "" }.to_owned(),
        ]);
    }
    table.write(out)
}
