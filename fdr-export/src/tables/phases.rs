//! A row for each cycle, and one for each of its phases.

use fdr_analysis::phases::{Cycle, Phase, Phases};
use fdr_indexer::Log;

use super::Type::{Bool, Int, Text};
use super::jobs::one_job;
use super::{Field, Jobs, Rows, Selection};

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("cycle_id", Int),
    Field::required("cycle", Text),
    Field::required("name", Text),
    Field::required("kind", Text),
    Field::optional("level", Int),
    Field::required("start_ns", Int),
    Field::optional("end_ns", Int),
    Field::optional("duration_ns", Int),
    Field::required("inside_pause", Bool),
    Field::optional("thread_name", Text),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    one_job(|rows| {
        let cycles = Phases::of(log).cycles;
        for cycle in cycles
            .iter()
            .filter(|cycle| selection.has_thread(cycle.tid))
        {
            if !cycle.implicit {
                add(log, selection, cycle, None, rows);
            }
            for phase in &cycle.phases {
                add(log, selection, cycle, Some(phase), rows);
            }
        }
        Ok(())
    })
}

/// The row of `phase`, or else of the cycle itself.
fn add(
    log: &Log,
    selection: &Selection,
    cycle: &Cycle<'_>,
    phase: Option<&Phase<'_>>,
    rows: &mut Rows<'_>,
) {
    let (name, start, end, unfinished) = match phase {
        Some(phase) => (
            &*phase.name,
            phase.start_tick,
            phase.end_tick,
            phase.unfinished,
        ),
        None => (
            &*cycle.name,
            cycle.start_tick,
            cycle.end_tick,
            cycle.unfinished,
        ),
    };
    let (clock, end) = (log.clock(), (!unfinished).then_some(end));
    rows.int(cycle.pid)
        .int(cycle.tid)
        .int(selection.id(cycle.id))
        .text(&*cycle.name)
        .text(name)
        .text(phase.map_or("cycle", |phase| phase.kind.name()))
        .optional(phase.map(|phase| phase.level.into()))
        .int(clock.since_start(start))
        .optional(end.map(|end| clock.since_start(end)))
        .amount(end.map(|end| clock.nanoseconds(end.saturating_sub(start))))
        .flag(phase.is_some_and(|phase| phase.inside_pause))
        .text(log.thread_name(cycle.pid, cycle.tid, cycle.incarnation))
        .end(log);
}
