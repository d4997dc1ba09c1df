//! What recording an entry or an exit cost the program.

use fdr_format::Extension;

use crate::log::Log;
use crate::log_set::LogSet;

/// The recorder's time in each step from one entry or exit to the next. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCost {
    pub(crate) milliticks: u64,
}

impl EventCost {
    /// Whether the log tells it.
    pub fn is_known(self) -> bool {
        self.milliticks > 0
    }

    /// The ticks of one step.
    pub fn ticks(self) -> f64 {
        self.milliticks as f64 / 1000.0
    }

    /// How much of `ticks`, which were measured over so many `steps`, is the recorder's.
    /// The cost is an estimate and no call is free, so a twentieth always stays the program's.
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

impl Log {
    /// What the recorder measured as the cost of an event.
    pub fn event_cost(&self) -> EventCost {
        self.tables.event_cost
    }
}

impl LogSet {
    /// The least cost among the logs, so that no time of a program's is taken for the recorder's.
    pub fn event_cost(&self) -> EventCost {
        let costs = (0..self.logs().len()).map(|index| self.event_cost_in(index));
        costs.min().unwrap_or_default()
    }

    /// The cost in the log at `index`, on the common clock.
    pub fn event_cost_in(&self, index: usize) -> EventCost {
        let log = &self.logs()[index];
        let rate = u128::from(self.clock().ticks_per_second());
        let own_rate = u128::from(log.clock().ticks_per_second().max(1));
        let scaled = u128::from(log.event_cost().milliticks) * rate / own_rate;
        EventCost {
            milliticks: u64::try_from(scaled).unwrap_or(u64::MAX),
        }
    }
}
