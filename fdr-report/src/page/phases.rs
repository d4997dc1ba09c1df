//! The result of `fdr phases`, cut to size.

use std::cmp::Reverse;

use fdr_analysis::phases::Phases;
use serde_json::{Value, json};

use super::draft::Draft;
use crate::phases::Report;
use crate::text::{count, counted};

const MAX_CYCLES: usize = 50;
const MAX_PHASES: usize = 60;
const MAX_NAMES: usize = 100;

pub fn to_json(draft: &mut Draft<'_>, phases: &Phases<'_>) -> Value {
    let mut report = Report::new(draft.log, phases, MAX_CYCLES);
    let mut left_out = Vec::new();
    if phases.cycles.len() > MAX_CYCLES {
        left_out.push(format!(
            "of {} cycles, the {MAX_CYCLES} that are unfinished or have the longest pauses are drawn",
            count(report.cycle_count)
        ));
    }
    let names = &mut report.pauses_by_name;
    if names.len() > MAX_NAMES {
        left_out.push(format!(
            "of {} kinds of pause, the {MAX_NAMES} longest are listed",
            count(names.len() as u64)
        ));
        names.sort_by_key(|named| Reverse(named.percentiles.max_ns));
        names.truncate(MAX_NAMES);
    }
    let mut short_phases = 0;
    for phases in report.cycles.iter_mut().map(|cycle| &mut cycle.phases) {
        if let Some(more @ 1..) = phases.len().checked_sub(MAX_PHASES) {
            short_phases += more as u64;
            phases.sort_by_key(|phase| Reverse(phase.end_ns.abs_diff(phase.start_ns)));
            phases.truncate(MAX_PHASES);
            phases.sort_by_key(|phase| (phase.start_ns, phase.level));
        }
    }
    if short_phases > 0 {
        left_out.push(format!(
            "a cycle is drawn with its {MAX_PHASES} longest phases, which leaves out {}",
            counted(short_phases, "phase")
        ));
    }
    let mut json = json!(draft.diagnostics.appended_to(&report));
    if !left_out.is_empty() {
        let sentence = format!("Phases: {}. `fdr phases` has all.", left_out.join("; "));
        json["left_out"] = sentence.as_str().into();
        draft.left_out.push(sentence);
    }
    json
}
