//! What the threads' states add to an explanation.

use std::io;

use fdr_analysis::off_cpu::Split;
use fdr_analysis::{Explanation, Sampled, Splits};
use fdr_indexer::{Clock, ThreadState};
use serde::Serialize;

use super::sink::TextSink;
use crate::call_list::ListedSplit;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::duration;

/// Fewer samples may fall into a call by chance.
const MIN_SAMPLES: u64 = 3;

/// The state that most of some calls' extra time was spent in.
#[derive(Clone, Copy)]
pub struct Diagnosis {
    pub state: ThreadState,
    /// How much of a mean call's extra time may have been spent otherwise.
    other_ticks: f64,
}

impl Diagnosis {
    fn of(slow: &Split, typical: &Split, extra_ticks: u64) -> Option<Self> {
        let (state, share) = slow.excess_over(typical)?;
        let other_ticks = (1.0 - share) * extra_ticks as f64;
        Some(Self { state, other_ticks })
    }

    /// Of all slow calls, or of the group with this index. Samples can show only that they were running.
    pub fn find(
        found: &Explanation,
        group: Option<usize>,
        samples: Option<&Sampled>,
        clock: &Clock,
    ) -> Option<Self> {
        let (calls, mean_ticks) = group.map_or((found.slow_calls, found.slow_ticks), |index| {
            (found.groups[index].calls, found.groups[index].mean_ticks)
        });
        let extra_ticks = mean_ticks.saturating_sub(found.typical_ticks);
        let by_states = found.splits.as_ref().and_then(|splits| {
            let mut slow = group.map_or(splits.slow, |_| Split::default());
            for &split in group.iter().flat_map(|&index| &splits.groups[index]) {
                slow += split;
            }
            Self::of(&slow, &splits.typical, extra_ticks)
        });
        by_states.or_else(|| {
            let samples =
                samples.filter(|it| it.slow.stacks >= MIN_SAMPLES && it.uncovered_calls == 0)?;
            let ticks = |nanoseconds: f64| clock.ticks(nanoseconds as u64) as f64;
            // Typical calls are often too short to be sampled, and may have been running throughout.
            let extra = found.slow_ticks as f64 - ticks(samples.slow.mean_value());
            // All that the samples leave open may lie in this one group.
            let other_ticks = extra.max(0.0) * found.slow_calls as f64 / calls.max(1) as f64;
            let state = ThreadState::Running;
            (other_ticks * 2.0 < extra_ticks as f64).then_some(Self { state, other_ticks })
        })
    }

    /// Whether it must hold for most of any part of the extra time that is this long.
    pub fn covers(&self, ticks: u64) -> bool {
        self.other_ticks * 2.0 < ticks as f64
    }
}

/// The name in JSON, and what follows "the thread was".
pub fn describe(state: ThreadState) -> (&'static str, &'static str) {
    match state {
        ThreadState::Running => ("running", "running"),
        ThreadState::Preempted => ("preempted", "preempted: it could have run, and had no CPU"),
        ThreadState::Sleeping => ("sleep", "blocked in a sleep"),
        ThreadState::Locked => ("lock", "blocked on a lock or a condition variable"),
        ThreadState::Io => ("io", "blocked in I/O"),
        _ => ("blocked", "blocked in a wait"),
    }
}

/// The field `off_cpu` of the JSON.
#[derive(Serialize)]
pub struct OffCpuReport {
    diagnosis: &'static str,
    summary: String,
    slow: ListedSplit,
    typical: Option<ListedSplit>,
}

impl OffCpuReport {
    pub fn new(Splits { slow, typical, .. }: &Splits, clock: &Clock) -> Option<Self> {
        let time = if typical.calls > 0 {
            "extra time"
        } else {
            "time"
        };
        let (diagnosis, summary) = match slow.excess_over(typical) {
            Some((state, share)) => {
                let ((name, doing), percent) = (describe(state), share * 100.0);
                (name, format!("For {percent:.0}% of the {time}, the thread was {doing}."))
            }
            None if slow.unknown > slow.total() / 3 => (
                "unknown",
                "The log does not say whether the thread was running in much of the slow calls' time.".into(),
            ),
            None => ("mixed", format!("No one state of the thread accounts for the {time}.")),
        };
        (slow.calls > 0).then(|| Self {
            diagnosis,
            summary,
            slow: ListedSplit::mean(slow, clock),
            typical: (typical.calls > 0).then(|| ListedSplit::mean(typical, clock)),
        })
    }

    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        let mut table = Table::new([
            Left("per call"),
            Right("running"),
            Right("blocked"),
            Right("preempted"),
            Right("unknown"),
        ]);
        for (name, split) in [
            ("slow", Some(&self.slow)),
            ("typical", self.typical.as_ref()),
        ] {
            if let Some(split) = split {
                let [running, blocked, preempted, unknown] = split.parts().map(duration);
                table.push([name.into(), running, blocked, preempted, unknown]);
            }
        }
        writeln!(out)?;
        out.paragraph(&self.summary, "")?;
        writeln!(out)?;
        out.table(&table)
    }
}
