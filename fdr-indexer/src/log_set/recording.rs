//! How the logs of a set were recorded: what an event cost, and which calls are missing.

use std::time::Duration;

use super::LogSet;
use crate::log::{Log, SwitchedOff};
use crate::tables::EventCost;

impl LogSet {
    /// The least cost among the logs, so that none of the program's own time is counted as overhead.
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

    /// Whether any of the logs has a [`Log::record_filter`].
    pub fn is_filtered(&self) -> bool {
        (self.logs().iter()).any(|log| !log.record_filter().is_empty())
    }

    /// The longest of the logs' [`RecordFilter::min_duration`](crate::RecordFilter::min_duration).
    pub fn min_duration(&self) -> Duration {
        let filters = self.logs().iter().map(Log::record_filter);
        filters.map(|it| it.min_duration).max().unwrap_or_default()
    }

    /// Whether the filters may have left out some of a function's calls and kept others. Then neither
    /// the number of its calls nor their absence tells anything.
    pub fn has_partial_counts(&self) -> bool {
        let first = self.logs()[0].record_filter();
        !first.min_duration.is_zero() || self.logs().iter().any(|log| log.record_filter() != first)
    }

    /// What was off in any of the logs, in the common ids.
    pub fn switched_off(&self) -> SwitchedOff {
        let mut common = SwitchedOff::default();
        for (index, log) in self.logs().iter().enumerate() {
            let SwitchedOff { functions, all } = log.switched_off();
            let ids = functions.into_iter().map(|id| self.common_id(index, id));
            common.functions.extend(ids);
            common.all |= all;
        }
        common
    }
}
