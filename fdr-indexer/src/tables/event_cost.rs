//! What recording an entry or an exit cost the program.

use fdr_format::Extension;

/// The recorder's overhead between one entry or exit and the next. The default is zero, for unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCost {
    pub(crate) milliticks: u64,
}

impl EventCost {
    /// Whether the log tells it.
    pub fn is_known(self) -> bool {
        self.milliticks > 0
    }

    /// The cost of one event, in ticks.
    pub fn ticks(self) -> f64 {
        self.milliticks as f64 / 1000.0
    }

    /// How much of `ticks`, which were measured across `steps` events, is overhead.
    /// The cost is an estimate and no call is free, so the result is at most 95% of `ticks`.
    #[inline]
    pub fn part_of(self, ticks: u64, steps: u64) -> u64 {
        (steps.saturating_mul(self.milliticks) / 1000).min(ticks - ticks.div_ceil(20))
    }

    pub(crate) fn extension(self) -> Option<Extension<'static>> {
        let milliticks = self.milliticks;
        self.is_known()
            .then_some(Extension::EventCost { milliticks })
    }
}
