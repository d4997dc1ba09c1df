//! The counts of what the recorder lost.

use std::collections::BTreeSet;

use fdr_format::Extension;
use fdr_format::extension::SideKind;

/// What a recorder counted but does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Losses {
    /// Events that newer ones replaced, as is normal in a ring.
    pub overwritten_events: u64,
    /// Events that could not be kept.
    pub dropped_events: u64,
    /// Names that did not fit.
    pub dropped_names: u64,
    /// Samples that newer ones replaced.
    pub overwritten_samples: u64,
    /// Samples that could not be kept.
    pub dropped_samples: u64,
    /// Cycles and phases that newer ones replaced.
    pub overwritten_phases: u64,
    /// Cycles and phases that could not be kept.
    pub dropped_phases: u64,
    /// Context switches that newer ones replaced.
    pub overwritten_switches: u64,
    /// Context switches that could not be kept.
    pub dropped_switches: u64,
    /// Waits and wake-ups that newer ones replaced.
    pub overwritten_waits: u64,
    /// Waits and wake-ups that could not be kept.
    pub dropped_waits: u64,
}

impl Losses {
    /// The extensions that close a log with these losses.
    pub(crate) fn to_extensions(
        self,
        for_rule: &BTreeSet<SideKind>,
    ) -> impl Iterator<Item = Extension<'static>> {
        let side = [
            (
                SideKind::Sample,
                self.overwritten_samples,
                self.dropped_samples,
            ),
            (
                SideKind::Phase,
                self.overwritten_phases,
                self.dropped_phases,
            ),
            (
                SideKind::Switch,
                self.overwritten_switches,
                self.dropped_switches,
            ),
            (SideKind::Wait, self.overwritten_waits, self.dropped_waits),
        ];
        let side = side
            .into_iter()
            .filter(|&(_, overwritten, dropped)| overwritten > 0 || dropped > 0);
        let lost = side.map(|(kind, overwritten, dropped)| Extension::Lost {
            kind,
            overwritten,
            dropped,
        });
        let for_rule = for_rule
            .iter()
            .map(|&kind| Extension::DroppedForRule { kind });
        for_rule.chain(lost).chain([Extension::LogEnd {
            overwritten_events: self.overwritten_events,
            dropped_events: self.dropped_events,
            dropped_names: self.dropped_names,
        }])
    }
}
