//! Ticks to nanoseconds, and back.

const BILLION: u128 = 1_000_000_000;

/// Ranges of time, in order. Each is its first and last tick.
pub(crate) type TickRanges = Vec<(u64, u64)>;

/// Turns a log's ticks into nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    ticks_per_second: u64,
    /// Nanoseconds per tick, as a whole part and a fraction of 2^64, which avoids a division.
    whole: u64,
    fraction: u64,
    start_tick: u64,
}

impl Clock {
    pub(crate) fn new(ticks_per_second: u64, start_tick: u64) -> Self {
        let per_tick = (BILLION << 64).div_ceil(ticks_per_second.max(1).into());
        Self {
            ticks_per_second,
            whole: (per_tick >> 64) as u64,
            fraction: per_tick as u64,
            start_tick,
        }
    }

    /// The rate in use: the header's, unless it was proved wrong or overridden.
    /// If it is 0, a tick counts as a second.
    pub fn ticks_per_second(&self) -> u64 {
        self.ticks_per_second
    }

    /// The tick of the log's earliest record. A wait counts by its end.
    pub fn start_tick(&self) -> u64 {
        self.start_tick
    }

    /// A duration, to the nearest nanosecond.
    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let rest = (u128::from(ticks) * u128::from(self.fraction) + (1 << 63)) >> 64;
        ticks.saturating_mul(self.whole).saturating_add(rest as u64)
    }

    /// [`Self::nanoseconds`] for a sum of durations, which may need more than 64 bits.
    pub fn total_nanoseconds(&self, ticks: u128) -> u128 {
        let rate = u128::from(self.ticks_per_second.max(1));
        let rest = (ticks % rate * BILLION + rate / 2) / rate;
        (ticks / rate).saturating_mul(BILLION).saturating_add(rest)
    }

    /// Nanoseconds from the log's start to `tick`. Negative for a call that began before the oldest record.
    #[inline]
    pub fn since_start(&self, tick: u64) -> i64 {
        let distance =
            i64::try_from(self.nanoseconds(tick.abs_diff(self.start_tick))).unwrap_or(i64::MAX);
        if tick < self.start_tick {
            -distance
        } else {
            distance
        }
    }

    /// The number of ticks in a duration, to the nearest.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        let ticks = (u128::from(nanoseconds) * u128::from(self.ticks_per_second.max(1))
            + BILLION / 2)
            / BILLION;
        u64::try_from(ticks).unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nanoseconds_equal_exact_division() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..10_000 {
            let (rate, ticks) = (random.u64(1000..6_000_000_000), random.u64(..1 << 30));
            let exact =
                (u128::from(ticks) * BILLION * 2 + u128::from(rate)) / (u128::from(rate) * 2);
            assert_eq!(
                u128::from(Clock::new(rate, 0).nanoseconds(ticks)),
                exact,
                "{ticks} at {rate}"
            );
        }
        assert_eq!(Clock::new(1_000_000_000, 0).nanoseconds(u64::MAX), u64::MAX);
        assert_eq!(Clock::new(0, 5).since_start(3), -2_000_000_000);
    }
}
