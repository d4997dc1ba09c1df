//! The result of `fdr phases`, cut to size.

use std::cmp::Reverse;

use anyhow::Result;
use fdr_analysis::phases::Phases;
use serde_json::Value;

use super::Draft;
use crate::commands::phases::Report;
use crate::text::{count, counted};

const MOST_CYCLES: usize = 50;
const MOST_PHASES: usize = 60;
const MOST_NAMES: usize = 100;

pub fn to_json(draft: &mut Draft<'_>, phases: &Phases<'_>) -> Result<Value> {
    let mut report = Report::new(draft.log, phases, MOST_CYCLES, draft.diagnostics);
    let mut left_out = Vec::new();
    if phases.cycles.len() > MOST_CYCLES {
        left_out.push(format!(
            "of {} cycles, the {MOST_CYCLES} that are unfinished or have the longest pauses are drawn",
            count(report.cycle_count)
        ));
    }
    let names = &mut report.pauses_by_name;
    if names.len() > MOST_NAMES {
        left_out.push(format!(
            "of {} kinds of pause, the {MOST_NAMES} longest are listed",
            count(names.len() as u64)
        ));
        names.sort_by_key(|named| Reverse(named.percentiles.max_ns));
        names.truncate(MOST_NAMES);
    }
    let mut short_phases = 0;
    for phases in report.cycles.iter_mut().map(|cycle| &mut cycle.phases) {
        if let Some(more @ 1..) = phases.len().checked_sub(MOST_PHASES) {
            short_phases += more as u64;
            phases.sort_by_key(|phase| Reverse(phase.end_ns.abs_diff(phase.start_ns)));
            phases.truncate(MOST_PHASES);
            phases.sort_by_key(|phase| (phase.start_ns, phase.level));
        }
    }
    if short_phases > 0 {
        left_out.push(format!(
            "a cycle is drawn with its {MOST_PHASES} longest phases, which leaves out {}",
            counted(short_phases, "phase")
        ));
    }
    let mut json = serde_json::to_value(report)?;
    if !left_out.is_empty() {
        let sentence = format!("Phases: {}. `fdr phases` has all.", left_out.join("; "));
        json["left_out"] = sentence.as_str().into();
        draft.left_out.push(sentence);
    }
    Ok(json)
}
