//! Waits as slices among their threads' calls, and wake-ups as flows.

use fdr_analysis::wakes::ended_waits;
use fdr_indexer::{Frames, Log, Wait, Wake};

use super::Timeline;

/// The mark at which a flow ends. Viewers draw a flow to the start of a slice, so it cannot be the wait itself.
pub(crate) const WOKEN: &str = "woken";

/// A wait in the times of a timeline.
pub(crate) struct DrawnWait<'a> {
    pub wait: Wait<'a>,
    /// Unique in the log, and never 0.
    pub id: u64,
    pub start: u64,
    /// Later than `start`.
    pub end: u64,
    /// The wake-up that ended it, and its time.
    pub wake: Option<(Wake<'a>, u64)>,
}

impl DrawnWait<'_> {
    pub(crate) fn name(&self) -> String {
        let mark = if self.wait.unfinished {
            " [unfinished]"
        } else {
            ""
        };
        format!("{}{mark}", String::from_utf8_lossy(self.wait.call))
    }

    /// Its annotations, some of which may be empty.
    pub(crate) fn texts(&self) -> [(&'static str, String); 4] {
        let Wait {
            kind,
            target,
            object,
            unfinished,
            timed_out,
            ..
        } = self.wait;
        let status = match (unfinished, timed_out) {
            (true, _) => "unfinished",
            (_, true) => "timed_out",
            _ => "",
        };
        let object = Some(object)
            .filter(|&key| key != 0)
            .map(|key| format!("{key:#x}"));
        [
            ("wait", kind.name().into()),
            ("target", String::from_utf8_lossy(target).into()),
            ("object", object.unwrap_or_default()),
            ("status", status.into()),
        ]
    }
}

/// The stacks of all waits and wake-ups.
pub(crate) fn stacks(log: &Log) -> impl Iterator<Item = Frames<'_>> {
    let waits = log.waits().map(|wait| wait.frames);
    waits.chain(log.wakes().map(|wake| wake.frames))
}

impl<'a> Timeline<'a> {
    /// In the order of the log. Without `has_wakes`, none has a wake-up.
    pub(crate) fn waits(&self, has_wakes: bool) -> impl Iterator<Item = DrawnWait<'a>> {
        let waits: Box<dyn Iterator<Item = _>> = match has_wakes {
            true => Box::new(ended_waits(self.log)),
            false => Box::new(self.log.waits().map(|wait| (wait, None))),
        };
        waits.zip(1..).map(move |((wait, wake), id)| {
            let start = self.time(wait.start_tick).min(self.max_time - 1);
            DrawnWait {
                wait,
                id,
                start,
                end: self.time(wait.end_tick).max(start + 1),
                wake: wake.map(|wake| (wake, self.time(wake.tick))),
            }
        })
    }

    /// Whether waits can be drawn among the calls. They cannot once calls have been shifted.
    pub(crate) fn nests_waits(&self) -> bool {
        self.prepass.longest_shift == 0
    }
}
