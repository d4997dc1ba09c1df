//! The program's cycles, their trees of phases, and how long its pauses were.

#![allow(missing_docs, reason = "the fields are those of the JSON")]

use std::cmp::Reverse;

use fdr_analysis::phases::{Cycle, PauseStatistics, Phase, Phases};
use fdr_indexer::{Clock, Log, LogSet};
use serde::Serialize;

use crate::Diagnostics;
use crate::input::{Reads, other_commands};

/// What the log has to be opened for.
pub const READS: Reads = Reads::SideRecords;

/// The cycles of one log, which a [`Report`] borrows.
pub fn find<'a>(logs: &'a LogSet, diagnostics: &mut Diagnostics) -> Phases<'a> {
    let log = &logs.logs()[0];
    let phases = Phases::of(log);
    diagnostics.warn_of(logs);
    if phases.cycles.is_empty() {
        let message = "there are no phases in this log, or in the chosen part; a program marks them with \
                           fdr_writer::phases or fdr_phase_begin";
        diagnostics.note(log.name(), &format!("{message}{}", other_commands(log)));
    }
    phases
}

/// Cycles and pauses in nanoseconds. It serializes as the JSON of `fdr phases`.
#[derive(Serialize)]
pub struct Report<'a> {
    pub cycle_count: u64,
    pub sum_of_pauses_ns: u64,
    pub longest_pause_ns: u64,
    pub unfinished_pauses: u64,
    pub overwritten: u64,
    pub dropped: u64,
    pub pauses: Percentiles,
    pub pauses_by_name: Vec<NamedPercentiles<'a>>,
    pub cycles: Vec<ListedCycle<'a>>,
}

#[derive(Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub sum_ns: u64,
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

#[derive(Serialize)]
pub struct NamedPercentiles<'a> {
    pub cycle: &'a str,
    pub name: &'a str,
    #[serde(flatten)]
    pub percentiles: Percentiles,
}

#[derive(Serialize)]
pub struct ListedCycle<'a> {
    pub name: &'a str,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<&'a str>,
    pub start_ns: i64,
    pub end_ns: i64,
    pub unfinished: bool,
    pub implicit: bool,
    pub missing_phases: u64,
    pub sum_of_pauses_ns: u64,
    pub longest_pause_ns: u64,
    pub phases: Vec<ListedPhase<'a>>,
}

#[derive(Serialize)]
pub struct ListedPhase<'a> {
    pub name: &'a str,
    pub level: u16,
    pub kind: &'static str,
    pub start_ns: i64,
    pub end_ns: i64,
    pub unfinished: bool,
    pub counted: bool,
}

impl<'a> Report<'a> {
    /// Lists the `top` cycles with the longest pauses. The totals are of all.
    pub fn new(log: &'a Log, phases: &'a Phases<'a>, top: usize) -> Self {
        let pauses = Percentiles::new(log.clock(), &phases.pauses());
        let by_name = phases
            .pauses_by_name()
            .into_iter()
            .map(|named| NamedPercentiles {
                cycle: named.cycle,
                name: named.name,
                percentiles: Percentiles::new(log.clock(), &named.statistics),
            });
        let mut listed: Vec<_> = phases.cycles.iter().collect();
        if top < listed.len() {
            // An unfinished one is what the program was doing when it crashed or hung.
            listed.sort_by_cached_key(|cycle| {
                Reverse((
                    cycle.unfinished,
                    cycle.longest_pause(),
                    cycle.elapsed_ticks(),
                ))
            });
            listed.truncate(top);
            listed.sort_by_key(|cycle| (cycle.start_tick, cycle.id));
        }
        Self {
            cycle_count: phases.cycles.len() as u64,
            sum_of_pauses_ns: pauses.sum_ns,
            longest_pause_ns: pauses.max_ns,
            unfinished_pauses: phases.unfinished_pauses(),
            overwritten: log.losses().overwritten_phases,
            dropped: log.losses().dropped_phases,
            pauses,
            pauses_by_name: by_name.collect(),
            cycles: listed
                .into_iter()
                .map(|cycle| ListedCycle::new(log, cycle))
                .collect(),
        }
    }
}

impl Percentiles {
    fn new(clock: &Clock, pauses: &PauseStatistics) -> Self {
        let [min_ns, p50_ns, p90_ns, p99_ns, max_ns] = [0.0, 0.5, 0.9, 0.99, 1.0]
            .map(|fraction| clock.nanoseconds(pauses.percentile(fraction)));
        Self {
            count: pauses.count(),
            sum_ns: clock.nanoseconds(pauses.sum()),
            min_ns,
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns,
        }
    }
}

impl<'a> ListedCycle<'a> {
    fn new(log: &'a Log, cycle: &'a Cycle<'a>) -> Self {
        let clock = log.clock();
        let listed = |phase: &'a Phase<'a>| ListedPhase {
            name: &phase.name,
            level: phase.level,
            kind: phase.kind.name(),
            start_ns: clock.since_start(phase.start_tick),
            end_ns: clock.since_start(phase.end_tick),
            unfinished: phase.unfinished,
            counted: phase.counted_ticks().is_some(),
        };
        Self {
            name: &cycle.name,
            pid: cycle.pid,
            tid: cycle.tid,
            thread_name: log.thread_name(cycle.pid, cycle.tid, cycle.incarnation),
            start_ns: clock.since_start(cycle.start_tick),
            end_ns: clock.since_start(cycle.end_tick),
            unfinished: cycle.unfinished,
            implicit: cycle.implicit,
            missing_phases: cycle.missing_phases,
            sum_of_pauses_ns: clock.nanoseconds(cycle.sum_of_pauses()),
            longest_pause_ns: clock.nanoseconds(cycle.longest_pause()),
            phases: cycle.phases.iter().map(listed).collect(),
        }
    }
}
