//! Which calls count as slow.

use std::num::NonZeroUsize;
use std::time::Duration;

use fdr_analysis::Slow;
use fdr_indexer::Clock;
use fdr_units::parse_duration;

/// The calls to explain.
#[derive(Clone, Copy, Default)]
pub enum Choice {
    /// Those that stand out, or the call that a snapshot was taken for.
    #[default]
    Outliers,
    /// Those that take longer than this.
    Above(Duration),
    /// Those that take longer than this fraction of all calls.
    AbovePercentile(f64),
    /// One call: 1 is the slowest.
    Rank(NonZeroUsize),
    /// One call: the slowest with this argument.
    Argument(u64),
    /// One call: the slowest that runs at this time from the log's start.
    At(Duration),
}

impl Choice {
    /// Reads a limit: a duration such as `1ms`, or a percentile such as `p99`.
    pub fn above(text: &str) -> Result<Self, &'static str> {
        let Some(percent) = text.strip_prefix(['p', 'P']) else {
            return parse_duration(text)
                .map(Self::Above)
                .map_err(|_| "give a duration, as in 1ms, or a percentile, as in p99");
        };
        let percent = percent
            .parse()
            .ok()
            .filter(|percent: &f64| (0.0..100.0).contains(percent));
        percent
            .map(|percent| Self::AbovePercentile(percent / 100.0))
            .ok_or("a percentile lies from p0 to under p100, as in p99.9")
    }

    pub(super) fn in_ticks(self, clock: &Clock) -> Slow {
        let ticks =
            |time: Duration| clock.ticks(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX));
        match self {
            Self::Outliers => Slow::Outliers,
            Self::Above(time) => Slow::AboveTicks(ticks(time)),
            Self::AbovePercentile(fraction) => Slow::AbovePercentile(fraction),
            Self::Rank(rank) => Slow::Ranked(rank.get()),
            Self::Argument(value) => Slow::WithArgument(value),
            Self::At(time) => Slow::At {
                tick: clock.start_tick().saturating_add(ticks(time)),
                tid: None,
            },
        }
    }
}
