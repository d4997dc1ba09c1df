//! Ticks to nanoseconds, and the check of the header's tick rate.

use std::ops::RangeInclusive;

use fdr_format::Preamble;

const BILLION: u128 = 1_000_000_000;

/// Turns a log's ticks into nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    ticks_per_second: u64,
    /// Nanoseconds per tick, as a whole part and a fraction of 2^64, which spares a division.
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

    /// The first tick of the log's earliest block.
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

/// The tick rate that the blocks' wallclock records show, if they prove `claimed` wrong by more than 1%.
///
/// A thread can be preempted between reading the two clocks, and the time of day can be set. So a
/// proof needs readings well apart, and three in four of them in agreement. Where all rests on one
/// reading, the difference must also be more than a preemption explains.
pub(crate) fn disprove_rate(
    claimed: u64,
    preambles: impl Iterator<Item = Preamble>,
) -> Option<u64> {
    const SHORTEST_SPAN_MICROSECONDS: i128 = 10_000;
    /// One tick of a 250 Hz scheduler.
    const PREEMPTION_MICROSECONDS: f64 = 4_000.0;
    /// Anything else means that the wallclock records were made up.
    const REAL_RATES: RangeInclusive<f64> = 1e6..=2e10;

    let mut readings: Vec<(i128, i128)> = preambles
        .map(|block| {
            let time = i128::from(block.wallclock.seconds) * 1_000_000
                + i128::from(block.wallclock.microseconds);
            (time, i128::from(block.tick))
        })
        .collect();
    readings.sort_unstable();
    let (earlier, later) = readings.split_at(readings.len() / 2);
    let (first, last) = (earlier.first()?, later.last()?);
    // Each reading meets the far end of the log, so that a lone late block still gives long spans.
    let spans = earlier
        .iter()
        .map(|reading| (reading, last))
        .chain(later.iter().map(|reading| (first, reading)));
    let apart = |(a, b): &(&(i128, i128), &(i128, i128))| b.0 - a.0 >= SHORTEST_SPAN_MICROSECONDS;
    let halves: Vec<_> = earlier.iter().zip(later).filter(apart).collect();
    let is_corroborated = halves.len() > 1;
    let pairs = if halves.is_empty() {
        spans.filter(apart).collect()
    } else {
        halves
    };
    let mut rates: Vec<f64> = pairs
        .iter()
        .map(|(a, b)| (b.1 - a.1) as f64 * 1e6 / (b.0 - a.0) as f64)
        .collect();
    rates.sort_unstable_by(f64::total_cmp);

    let median = *rates.get(rates.len() / 2)?;
    let agreeing = rates
        .iter()
        .filter(|&&rate| (rate - median).abs() <= median * 0.005)
        .count();
    let is_proof = REAL_RATES.contains(&median) && agreeing * 4 >= rates.len() * 3;
    let tolerance = if is_corroborated {
        0.01
    } else {
        let span = pairs.iter().map(|(a, b)| b.0 - a.0).min()?;
        (PREEMPTION_MICROSECONDS / span as f64).max(0.01)
    };
    // The share of the time that the claimed rate leaves unexplained; infinite if there is no claim.
    let error = (median / claimed as f64 - 1.0).abs();
    (is_proof && error > tolerance).then(|| median.round() as u64)
}

#[cfg(test)]
mod tests {
    use fdr_format::Wallclock;

    use super::*;

    fn measured(claimed: u64, readings: &[(u64, u64)]) -> Option<u64> {
        let preamble = |&(milliseconds, tick): &(u64, u64)| Preamble {
            tick,
            wallclock: Wallclock::from_nanoseconds(milliseconds * 1_000_000),
            ..Preamble::default()
        };
        disprove_rate(claimed, readings.iter().map(preamble))
    }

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

    #[test]
    fn only_a_proof_overrules_the_header() {
        let steady: Vec<_> = (0..20).map(|i| (i * 10, i * 20_000_000)).collect();
        assert_eq!(measured(3_000_000_000, &steady), Some(2_000_000_000));
        assert_eq!(measured(0, &steady), Some(2_000_000_000));
        assert_eq!(measured(2_015_000_000, &steady), None);

        let mut preempted = steady.clone();
        preempted[19].0 += 30;
        assert_eq!(measured(2_000_000_000, &preempted), None);
        assert_eq!(measured(3_000_000_000, &preempted), Some(2_000_000_000));

        assert_eq!(
            measured(1_000_000_000, &[(0, 0), (2, 4_000_000)]),
            None,
            "too short a span"
        );
        assert_eq!(
            measured(1_000_000_000, &[(1000, 10), (2000, 20)]),
            None,
            "no real clock"
        );
    }

    #[test]
    fn one_late_reading_is_no_proof() {
        let preempted = [(0, 0), (13, 11_000_000)];
        assert_eq!(measured(1_000_000_000, &preempted), None);
        let after_a_burst = [(0, 0), (0, 1000), (0, 2000), (13, 11_000_000)];
        assert_eq!(measured(1_000_000_000, &after_a_burst), None);

        let wrong_header = [(0, 0), (20, 40_000_000)];
        assert_eq!(measured(3_000_000_000, &wrong_header), Some(2_000_000_000));
        assert_eq!(measured(0, &wrong_header), Some(2_000_000_000));
    }
}
